// Package shed keeps a service from collapsing under more work than it can do. It has no number
// to tune.
//
//	permit, err := s.Acquire(ctx, tenant)
//	if err != nil {
//		return err // it matches ErrOverloaded, or is the context's
//	}
//	err = work(ctx)
//	permit.Done(err)
//
// A [Shedder] finds out by itself how many calls the service can run at once, and lets no more
// through. The others wait briefly. Those of a higher [weir.Priority] go first, and within one
// priority each tenant gets an equal share of the service's time. A call that has waited for too
// long is shed.
//
// Use one Shedder for each service or dependency that can be overloaded on its own. It is local to
// the process, and needs no store and no closing. It is no rate limit: while the service keeps up,
// it lets everything through.
package shed

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir-go/weir"
)

// ErrOverloaded is the error of a call that was shed.
var ErrOverloaded = errors.New("shed: the service is overloaded")

// RetryAfter is how long a client whose call was shed should wait before it tries again.
const RetryAfter = time.Second

// Shedder admits calls to one service. It is safe for concurrent use. Make one with [New].
//
// The invariant is that nobody waits while fewer calls are running than the limit.
type Shedder struct {
	clock clock

	mu         sync.Mutex
	running    running
	controller controller
	tenants    tenants
	queue      queue
	isTicking  bool // a call of tick is due
}

// New returns a shedder that knows nothing of its service yet.
func New() *Shedder {
	s := &Shedder{clock: newClock()}
	s.controller.init()
	s.tenants.init()
	return s
}

// Acquire returns once the call may run, and the caller must then call [Permit.Done]. The tenant
// is whoever should get a fair share, such as a customer or an address; it may be empty. The
// context gives the priority, and its deadline bounds the wait.
//
// It fails with [ErrOverloaded], or with the context's error. The permit is never nil.
func (s *Shedder) Acquire(ctx context.Context, tenant string) (p *Permit, err error) {
	p = new(Permit) // This function is inlined, so a permit that is not kept needs no allocation.
	err = s.acquire(ctx, tenant, p)
	return p, err
}

func (s *Shedder) acquire(ctx context.Context, tenant string, p *Permit) error {
	hash := s.tenants.hash(tenant)
	s.mu.Lock()
	hasRoom := s.running.count < s.controller.limit
	isCalm := hasRoom && s.controller.phase == open
	t := s.tenants.see(hash, isCalm)
	if !hasRoom {
		return s.wait(ctx, t, p)
	}
	var now instant
	if s.controller.timesNextCall() {
		now = s.clock.now()
	}
	s.start(&p.call, now)
	p.shedder = s
	s.mu.Unlock()
	return nil
}

// The methods below need s.mu.

// start counts a call as running. It is timed unless now is 0.
func (s *Shedder) start(c *call, now instant) {
	c.startedAt = now
	s.running.add(c)
	if now != 0 {
		s.controller.started(c)
	}
}

// finish counts a call as ended, and gives its place to whoever is next.
func (s *Shedder) finish(c *call, outcome outcome) {
	endedAs := s.running.count
	isWrittenOff := s.running.remove(c)
	if outcome != neverRan {
		s.controller.noteOutcome(outcome, endedAs)
	}
	if c.startedAt == 0 && s.queue.length == 0 {
		return
	}
	now := s.clock.now()
	if c.startedAt != 0 {
		latency := max(now.since(c.startedAt), 1)
		concurrency := float64(c.startedAs+endedAs) / 2
		s.controller.finished(c, result{outcome: outcome, latency: latency, concurrency: concurrency, endedAs: endedAs, isWrittenOff: isWrittenOff})
		s.queue.settle(c, latency)
	}
	s.dispatch(now)
}

// dispatch starts waiters while there is room.
func (s *Shedder) dispatch(now instant) {
	c := &s.controller
	s.running.writeOffOld(now, c.longestCall())
	c.advance(now, s.running.count, &s.queue)
	for s.queue.length > 0 && s.running.count < c.limit {
		w := s.queue.next(now, c.typical)
		s.start(&w.call, now)
		s.queue.charge(&w.call, w.flow, c.typical)
		w.isAdmitted = true
		close(w.decided)
	}
	if s.running.count < c.limit {
		s.queue.idleAt = now
	}
}

// Stats describes a [Shedder] at one moment.
type Stats struct {
	Limit   int // how many calls may run at once
	Running int
	Queued  int
	// Overloaded says that the service has been found to be at its capacity.
	Overloaded bool

	shed [priorities]int64
}

// Shed is how many calls of a priority have been shed since the start.
func (s Stats) Shed(p weir.Priority) int64 { return s.shed[rankOf(p)] }

// Stats returns the current figures.
func (s *Shedder) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stats{
		Limit:      s.controller.limit,
		Running:    s.running.count,
		Queued:     s.queue.length,
		Overloaded: s.controller.isOverloaded() && s.queue.length > 0,
		shed:       s.queue.shed,
	}
}
