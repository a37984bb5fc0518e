package shed

// Permit is one call's leave to run. It is safe for concurrent use, and must not be copied.
type Permit struct {
	shedder *Shedder // nil if the call was not admitted
	call    call     // the shedder's lock guards it
	isDone  bool     // likewise
}

// outcome is what a call says of its service.
type outcome uint8

const (
	succeeded outcome = iota
	failed
	neverRan
)

// Done ends the call. Pass the error of work that the service failed to do, such as a timeout or
// a 5xx, and nil for any other. A failure does not count as throughput, however fast it was.
//
// For a stream or another call that stays open by its client's choice, call Done when the service
// has begun to answer. Done does nothing a second time, or after Acquire has failed.
func (p *Permit) Done(err error) {
	if err != nil {
		p.end(failed)
		return
	}
	p.end(succeeded)
}

// Cancel is Done for a call that never reached the service, as when a rate limit has refused it.
func (p *Permit) Cancel() { p.end(neverRan) }

func (p *Permit) end(o outcome) {
	if p == nil || p.shedder == nil {
		return
	}
	s := p.shedder
	s.mu.Lock()
	if !p.isDone {
		p.isDone = true
		s.finish(&p.call, o)
	}
	s.mu.Unlock()
}
