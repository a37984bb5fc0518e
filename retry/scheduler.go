package retry

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/weir-go/weir"
)

// scheduler decides when each attempt of a transport is sent. A call goes through begin,
// then acquire and finish for each attempt, and then end.
//
// Its lock guards all that the transport remembers, and is never held during a wait.
// Invariant: nothing is sent before the pause of its pacer or its account has ended.
type scheduler struct {
	config *config

	mu       sync.Mutex
	router   router
	budgets  table[budget, *budget]   // by host
	accounts table[account, *account] // by host and credential
	pacers   table[pacer, *pacer]     // by scope
}

// spareCalls keeps a call that succeeds at once from allocating.
var spareCalls = sync.Pool{New: func() any { return new(call) }}

func (s *scheduler) begin(ctx context.Context, r route) *call {
	c := spareCalls.Get().(*call)
	c.route = r
	c.priority = weir.PriorityOf(ctx)
	c.deadline, _ = ctx.Deadline()
	now := time.Now()

	s.mu.Lock()
	defer s.mu.Unlock()
	c.budget = s.budgets.use(r.host, now)
	c.budget.countCall()
	c.account = s.accounts.use(r.account, now)
	c.account.calls.push(&c.inAccount, c)
	c.pacer = s.pacers.use(s.router.scopeOf(c.account, &c.route), now)
	c.stepsBefore = c.pacer.rounds.steps
	return c
}

func (s *scheduler) end(c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.state == inFlight { // its claims have failed, or the base transport has panicked
		c.pacer.withdraw(c)
	}
	c.account.calls.remove(&c.inAccount)
	if c.suspending {
		s.resume(c)
		s.wakeAffected(c.account, time.Now())
	}
	c.budget.users--
	c.account.users--
	c.pacer.users--
	*c = call{}
	spareCalls.Put(c)
}

// acquire waits for a call's turn, and counts it as in flight. It fails with
// [ErrPaused], a localRefusal or the context's error.
func (s *scheduler) acquire(ctx context.Context, c *call) error {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	c.pacer.expireIfIdle(now)
	if c.pacer.isClear(c, now) {
		c.pacer.send(c, now)
		return nil
	}

	c.woken = make(chan struct{}, 1)
	c.pacer.enqueue(c, now)
	for {
		if err := s.reasonToGiveUp(c, now); err != nil {
			c.pacer.dequeue(c)
			return err
		}
		turn, hasTurn := c.pacer.turnOf(c, now)
		if hasTurn && !turn.After(now) {
			c.pacer.sendQueued(c, now)
			return nil
		}
		var due <-chan time.Time
		if hasTurn {
			due = time.After(turn.Sub(now))
		}

		s.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-c.woken:
		case <-due:
		}
		s.mu.Lock()

		if err := ctx.Err(); err != nil {
			c.pacer.dequeue(c)
			return err
		}
		now = time.Now()
	}
}

// check fails as acquire would at once, without taking a turn.
func (s *scheduler) check(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reasonToGiveUp(c, time.Now())
}

// confirm reports whether a call that acquired its turn some time ago may still go.
// If a pause has begun since, it gives the turn up.
func (s *scheduler) confirm(c *call) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.pause().until.After(time.Now()) {
		c.pacer.withdraw(c)
		return false
	}
	return true
}

// reasonToGiveUp is nil if the call should wait for its turn. It needs s.mu.
func (s *scheduler) reasonToGiveUp(c *call, now time.Time) error {
	known := c.pause()
	wait := known.until.Sub(now)
	if wait <= 0 {
		return nil
	}
	if wait > s.config.maxWait {
		return localRefusal{known}
	}
	// The requests that were refused while it waited have made its attempts for it.
	if c.pacer.rounds.attemptsSince(c.stepsBefore) > s.config.attempts {
		return localRefusal{known}
	}
	if !c.deadline.IsZero() && !known.until.Before(c.deadline) {
		return ErrPaused
	}
	return nil
}

// suspend holds a call's account while the body of its refusal is read, until finish.
func (s *scheduler) suspend(c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.suspending = true
	c.account.suspended++
}

// resume needs s.mu.
func (s *scheduler) resume(c *call) {
	c.suspending = false
	c.account.suspended--
}

// finish takes in the outcome of a call's attempt. It returns the rest of the call's pause.
func (s *scheduler) finish(c *call, o *outcome) time.Duration {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	wasSuspending := c.suspending
	if wasSuspending {
		s.resume(c)
	}

	changed := s.router.learn(c.account, &c.route, o, now)
	s.reroute(c, changed, now)
	c.pacer.finish(c, o, now, s.config)
	if o.pausesOthers() && refusesAccount(c, o) {
		c.account.pause.extend(c.pacer.pause)
	}

	until := later(c.pause().until, now)
	c.pacer.keep(until)
	c.account.keep(until)
	s.router.keep(&c.route, until)
	if until.After(now) || wasSuspending {
		s.wakeAffected(c.account, now)
	}
	return until.Sub(now)
}

// refusesAccount reports whether a refusal holds for all of the account's quotas. One
// that names no quota may come from a firewall or a proxy in front of them all.
func refusesAccount(c *call, o *outcome) bool {
	if o.accountWide {
		return true
	}
	if c.account.limitsByModel(&c.route) {
		return false
	}
	return o.label.convention == undivided || o.status == http.StatusServiceUnavailable
}

// reroute moves calls to the pacers that they now belong to, so that a quota counts the
// requests that were queued or sent before its name was known. It needs s.mu.
func (s *scheduler) reroute(answered *call, changed reach, now time.Time) {
	if changed == noRequests {
		return
	}
	endpoint := answered.route.parsedShape().template
	for c := range answered.account.calls.all() {
		if changed == sameEndpoint && c.route.parsedShape().template != endpoint {
			continue
		}
		target := s.pacers.use(s.router.scopeOf(c.account, &c.route), now)
		c.pacer.users--
		if target != c.pacer {
			target.adopt(c, now)
		}
	}
}

// wakeAffected wakes the first call of each of an account's queues, and every call that
// should now give up. It needs s.mu.
func (s *scheduler) wakeAffected(a *account, now time.Time) {
	for c := range a.calls.all() {
		if c.state != queued {
			continue
		}
		if c == c.pacer.queue.first() || s.reasonToGiveUp(c, now) != nil {
			c.wake()
		}
	}
}

// spendRetry reports whether the budget of the call's host allows a retry after a failure.
func (s *scheduler) spendRetry(c *call) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return c.budget.spendRetry(time.Now())
}
