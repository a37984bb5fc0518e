package shed

import (
	"container/list"
	"context"
	"errors"
	"time"

	"github.com/weir-go/weir"
)

const (
	// A call without a deadline waits for at most the longer of these two. That lets a burst through.
	leastPatience     = 2 * time.Second
	patienceLatencies = 10

	// A flow that has lost a waiter is behind for the longer of these two.
	leastTimeBehind = time.Second
	callsBehind     = 16

	// A client that hangs up after this long has been lost to the queue, like one that is shed.
	longWait = 500 * time.Millisecond

	// Its waiters are then shed after the longer of these two, as to wait longer would not help them.
	leastWaitBehind = 5 * time.Millisecond
	latenciesWaited = 2

	tickEvery = 50 * time.Millisecond
)

// waiter is a call in the queue. The shedder's lock guards it until decided is closed.
type waiter struct {
	flow    *flow
	since   instant
	element *list.Element // nil once it has left the queue

	decided    chan struct{}
	isAdmitted bool
	call       call
}

// wait queues a call until it is admitted or shed. It is called with s.mu, and releases that.
func (s *Shedder) wait(ctx context.Context, t tenant, p *Permit) error {
	now := s.clock.now()
	w := s.enqueue(t, weir.PriorityOf(ctx), now)
	patience := s.patience(ctx, w.flow, now)
	s.dispatch(now)
	s.keepTicking()
	s.mu.Unlock()

	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-w.decided:
	case <-timer.C:
		s.giveUp(w, true)
	case <-ctx.Done():
		s.giveUp(w, errors.Is(ctx.Err(), context.DeadlineExceeded))
	}
	if w.isAdmitted {
		p.shedder = s
		p.call = w.call
		return nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return ErrOverloaded
}

// keepTicking has the controller brought up to date for as long as calls wait. After a burst of
// slow calls, none may come or end before the waiters are shed. It needs s.mu.
func (s *Shedder) keepTicking() {
	if s.queue.length > 0 && !s.isTicking {
		s.isTicking = true
		time.AfterFunc(tickEvery, s.tick)
	}
}

func (s *Shedder) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isTicking = false
	if s.queue.length > 0 {
		s.dispatch(s.clock.now())
	}
	s.keepTicking()
}

// enqueue needs s.mu.
func (s *Shedder) enqueue(t tenant, priority weir.Priority, now instant) *waiter {
	account, weight := s.tenants.accountOf(t, now)
	f := &account.flows[rankOf(priority)]
	f.rank = rankOf(priority)
	f.weight = weight
	w := &waiter{flow: f, since: now, decided: make(chan struct{})}
	s.queue.add(w, s.controller.typical)
	if oldest := s.queue.excess(f); oldest != nil {
		s.queue.drop(oldest, now)
		close(oldest.decided)
	}
	return w
}

// patience is how long a call may wait. It leaves a call that has a deadline the time to run. It needs s.mu.
func (s *Shedder) patience(ctx context.Context, f *flow, now instant) time.Duration {
	typical := s.controller.typical
	patience := max(leastPatience, patienceLatencies*typical)
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline {
		left := time.Until(deadline)
		patience = left - min(3*typical, left/2)
	}
	if s.queue.isBehind(f, now) && s.controller.isOverloaded() {
		patience = min(patience, max(leastWaitBehind, latenciesWaited*s.controller.mean))
	}
	return patience
}

// isBehind reports whether a flow has lost a waiter lately, and the service has not caught up since.
func (q *queue) isBehind(f *flow, now instant) bool {
	if f.shedAt <= q.idleAt {
		return false
	}
	return now.since(f.shedAt) < leastTimeBehind || f.callsSince <= callsBehind
}

// giveUp takes a waiter out of the queue, unless it has just been decided.
func (s *Shedder) giveUp(w *waiter, isShed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.now()
	s.dispatch(now) // There may be room by now.
	switch {
	case w.element == nil:
	case isShed:
		s.queue.drop(w, now)
	case now.since(w.since) >= longWait:
		s.queue.remove(w)
		s.queue.noteLoss(w.flow, now)
	default:
		s.queue.remove(w)
	}
}
