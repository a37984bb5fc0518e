package algorithm

// State holds the state of a limit of any kind. It is for code that keeps few
// states, or keeps them one at a time; package table has a denser form for each kind.
type State struct {
	bucket  Bucket
	window  Window
	counter Counter
	log     Log
}

// Step runs the step of the limit's kind. A cost of 0 records nothing.
func (s *State) Step(p *Params, now, cost int64, mode Mode) Verdict {
	if !p.Records(cost, Force) {
		mode = Peek
	}
	switch p.Kind {
	case KindBucket:
		return s.bucket.Step(p, now, cost, mode)
	case KindWindow:
		return s.window.Step(p, now, cost, mode)
	case KindCounter:
		return s.counter.Step(p, now, cost, mode)
	default:
		return s.log.Step(p, now, cost, mode)
	}
}

// Refund gives back up to amount of a cost that was recorded at a time when the
// step answered then.
func (s *State) Refund(p *Params, now, amount, at int64, then Verdict) {
	switch p.Kind {
	case KindBucket:
		s.bucket.Refund(p, now, amount, at, then)
	case KindWindow:
		s.window.Refund(p, amount, at)
	case KindCounter:
		s.counter.Refund(p, amount, at)
	default:
		s.log.Refund(p, now, amount, at)
	}
}

// Extra is the memory that the state holds outside itself.
func (s *State) Extra() int64 { return s.log.Extra() }

// ShrinkTo halves a log until its Extra is at most bytes, or it is too short to halve.
func (s *State) ShrinkTo(bytes int64) {
	const shortLogBytes = 1 << 10
	for s.log.Extra() > max(bytes, shortLogBytes) {
		s.log.Halve()
	}
}
