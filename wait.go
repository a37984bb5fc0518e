package weir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

var (
	// ErrNeverFits is matched by the error of a wait for a cost above a limit's burst.
	ErrNeverFits = errors.New("weir: the cost can never fit")

	// ErrDeadline is matched by the error of a wait that gave up at once, because its
	// turn would come after the context's deadline or a claim's MaxDelay. It
	// matches [context.DeadlineExceeded].
	ErrDeadline = fmt.Errorf("weir: the wait would pass the deadline: %w", context.DeadlineExceeded)

	errOutwaited = fmt.Errorf("%w (the waiters ahead have taken all of the claim's MaxDelay)", ErrDeadline)
)

// Wait is [Limiter.WaitN] with a cost of 1.
func (l *Limiter) Wait(ctx context.Context, key string) error { return l.WaitN(ctx, key, 1) }

// WaitN blocks until cost is charged to key and, in a leaky bucket, until its turn
// has come. One process's waiters on a key go by their context's [Priority] and then in arrival
// order, and on a shared store those for which there is room go together. Callers of Allow do
// not queue behind them. A turn in a leaky bucket cannot be overtaken once it is booked, so a
// waiter of low priority books its turn only when that is near.
//
// It fails with [ErrNeverFits], [ErrDeadline], the context's error or the store's,
// and has then charged nothing, except for a place in a leaky bucket that others
// have already queued behind.
func (l *Limiter) WaitN(ctx context.Context, key string, cost int64) error {
	_, err := WaitAll(ctx, l.Claim(key, cost))
	return err
}

// WaitAll blocks until [AllowAll] allows the claims, as [Limiter.WaitN] does for one.
// It returns the decision, for [Limiter.Settle]; its Delay has already passed.
// A waiter blocks those behind it on the limit that it is waiting for, and on any limit that it
// has had to come back to, so that others cannot keep taking that one's quota.
//
// If a claim would hold the caller up for longer than its MaxDelay, in line and in a
// leaky bucket together, WaitAll fails at once with [ErrDeadline].
func WaitAll(ctx context.Context, claims ...Claim) (Decision, error) {
	return WaitEach(ctx, claims, nil)
}

// WaitEach is [WaitAll], and also stores each claim's own decision, as [AllowEach] does.
func WaitEach(ctx context.Context, claims []Claim, each []Decision) (Decision, error) {
	return waitFor(ctx, claims, each, nil)
}

// waitFor is [WaitEach]. The holder gets the places that the claims take, also if it fails.
func waitFor(ctx context.Context, claims []Claim, each []Decision, h *holder) (Decision, error) {
	if each != nil && len(each) < len(claims) {
		return Decision{}, tooLittleRoom(claims, each)
	}
	if err := checkWait(ctx, claims); err != nil {
		return Decision{}, err
	}
	asked := withinDeadline(ctx, claims)
	var d Decision
	var err error
	if !waiting.hasWaitersFor(claims) && !booksLate(ctx, claims) {
		d, err = h.decide(uninterrupted(ctx), asked, each)
	}
	if err == nil && !d.Allowed {
		w := newWait(claims, h)
		d, err = w.untilAllowed(ctx)
		asked = w.claims
		copy(each, w.each)
	}
	if err != nil {
		return Decision{}, err
	}
	if err := Hold(ctx, d, asked...); err != nil {
		return Decision{}, err
	}
	d.Delay = 0
	return d, nil
}

// withinDeadline returns claims for which a queue refuses a place beyond the deadline.
func withinDeadline(ctx context.Context, claims []Claim) []Claim {
	_, hasDeadline := ctx.Deadline()
	if !hasDeadline || !slices.ContainsFunc(claims, hasQueue) {
		return claims
	}
	limited := slices.Clone(claims)
	newPatience(claims).limitDelays(ctx, limited)
	return limited
}

func hasQueue(c Claim) bool { return c.Limiter.queue != nil }

// Hold waits for the Delay of a decision that allowed the claims. If the context ends
// first, or the Delay would pass its deadline or the queue's claim's MaxDelay, it gives
// back the cost of the claims that are enforced, and fails.
func Hold(ctx context.Context, d Decision, claims ...Claim) error {
	if d.Delay == 0 || len(claims) == 0 {
		return nil
	}
	if err := checkClaims(claims); err != nil {
		return err
	}
	err := inTime(ctx, d.Delay)
	for _, c := range claims {
		if hasQueue(c) && c.limitsDelay() && d.Delay > c.MaxDelay {
			err = tooLong(d.Delay)
		}
	}
	if err == nil {
		err = claims[0].Limiter.stopwatchAt(d).sleepUntil(ctx, d.Delay, nil)
	}
	if err != nil {
		for _, c := range claims {
			if c.Mode == Enforce {
				err = errors.Join(err, c.Limiter.Settle(uninterrupted(ctx), d, c.Key, c.Cost, 0))
			}
		}
	}
	return err
}

// uninterrupted is for calls that may charge: one that is given up half way may
// have done so. A store's own timeout still bounds them.
func uninterrupted(ctx context.Context) context.Context {
	if ctx.Done() == nil {
		return ctx
	}
	return context.WithoutCancel(ctx)
}

func checkWait(ctx context.Context, claims []Claim) error {
	if err := checkClaims(claims); err != nil {
		return err
	}
	for i := range claims {
		c := &claims[i]
		if c.Mode == Charge {
			return errors.New("weir: a Charge claim would be charged at every try; use AllowAll for it")
		}
		for _, m := range c.Limiter.meters {
			if c.Mode != Shadow && c.Cost > m.Params().Capacity {
				return neverFits(m)
			}
		}
	}
	return ctx.Err()
}

func neverFits(m *meter) error {
	return fmt.Errorf("%w: limit %q of %q allows at most %d at once", ErrNeverFits, m.limit, m.Name(), m.limit.Burst())
}

// wait is one caller's wait for the store to allow its claims. It asks whenever no
// other waiter is ahead. Nothing is reserved in advance, so a waiter that leaves has
// nothing to give back.
type wait struct {
	claims   []Claim
	each     []Decision // from the last time that it asked
	patience patience
	waiter   *waiter
	holder   *holder

	roundTrip time.Duration // of the last time that it asked a shared store for a turn
}

func newWait(claims []Claim, h *holder) *wait {
	return &wait{claims: slices.Clone(claims), each: make([]Decision, len(claims)), patience: newPatience(claims), holder: h}
}

func (w *wait) untilAllowed(ctx context.Context) (Decision, error) {
	w.waiter = waiting.arrive(w.claims, PriorityOf(ctx))
	defer waiting.leave(w.waiter)
	if w.holder != nil {
		w.holder.lease.Freed = w.waiter.wake
	}
	for isNew := true; ctx.Err() == nil; isNew = false {
		claim, blocked := waiting.joinIfBlocked(w.waiter)
		if blocked {
			if err := w.standBehind(ctx, claim, isNew); err != nil {
				return Decision{}, err
			}
			continue
		}
		d, err := w.ask(ctx)
		if err != nil {
			return Decision{}, err
		}
		if d.Allowed {
			if !w.isLocal() {
				waiting.letThroughBehind(w.waiter, w.roomOn)
			}
			return d, nil
		}
		if err := w.sleepAfter(ctx, d); err != nil {
			return Decision{}, err
		}
	}
	return Decision{}, ctx.Err()
}

// limiter is the one that speaks for the store of all claims.
func (w *wait) limiter() *Limiter { return w.claims[0].Limiter }

// isLocal is false for a wrapped [Memory] too, as the wrapper may add a round trip.
func (w *wait) isLocal() bool {
	_, isMemory := w.limiter().store.(*Memory)
	return isMemory
}

// ask fails for a refusal that waiting cannot mend in time.
func (w *wait) ask(ctx context.Context) (Decision, error) {
	w.patience.limitDelays(ctx, w.claims)
	asked := w.withinHorizon()
	d, err := w.decide(ctx, asked)
	if err != nil || d.Allowed {
		return d, err
	}
	if d.RetryAfter == Never {
		return Decision{}, neverFits(d.detail.deciding)
	}
	for i, own := range w.each {
		if err := w.patience.check(ctx, i, leastWait(asked, i, own)); err != nil {
			return Decision{}, err
		}
	}
	return d, nil
}

// sleepAfter waits until it is worth asking again after a refusal.
func (w *wait) sleepAfter(ctx context.Context, d Decision) error {
	claim := 0
	for w.claims[claim].Mode == Shadow || w.each[claim].RetryAfter != d.RetryAfter {
		claim++
	}
	if w.patience[claim] == 0 {
		return tooLong(d.RetryAfter)
	}
	isNewInLine := waiting.joinAfterRefusal(w.waiter, claim)
	if isNewInLine { // quota that came back before it stood there woke nobody
		return nil
	}

	pause := min(d.RetryAfter, w.patience[claim])
	if d.lacksPlaces() { // a release wakes the waiter, but a lease lapses in silence
		pause = min(renewEvery, w.patience[claim])
	}
	if d.Degraded || d.Banned() { // the store may be back, or another node lift the ban, long before then
		pause = min(pause, time.Second)
	} else if w.limiter().memory.Load() == nil { // the store's time goes on while this machine sleeps
		pause = min(pause, time.Minute)
	}
	watch := w.limiter().stopwatchAt(d)
	err := watch.sleepUntil(ctx, pause, w.waiter.wake)
	waited := watch.elapsed()
	for i, own := range w.each {
		if own.lacksPlaces() {
			w.patience.spend(i, waited)
		} else {
			w.patience.spend(i, min(waited, own.RetryAfter))
		}
	}
	return err
}

// lacksPlaces reports whether an in-flight limit refused, so that RetryAfter is a guess.
func (d *Decision) lacksPlaces() bool {
	return !d.Allowed && !d.Banned() && d.detail.deciding.HoldsPlaces()
}

// standBehind waits while a waiter that is ahead stands in the line of a claim, or in the joint line.
func (w *wait) standBehind(ctx context.Context, claim int, isNew bool) error {
	if isNew {
		if _, err := w.waitsBehind(ctx, waiting.costsAhead(w.waiter, len(w.claims))); err != nil {
			return err
		}
	}
	if claim == anyClaim {
		return w.standInJointLine(ctx)
	}
	if w.patience[claim] == 0 {
		return errOutwaited
	}
	watch := w.limiter().startStopwatch()
	err := watch.sleepUntil(ctx, w.patience[claim], w.waiter.wake)
	w.patience.spend(claim, watch.elapsed())
	return err
}

// standInJointLine waits behind a waiter with the very same claims. Any of them may be what
// that one is waiting for, so the time counts against those that would refuse this one. Higher
// priorities can keep arriving, so behind them all of it counts against the claim that is short.
func (w *wait) standInJointLine(ctx context.Context) error {
	const leastPause = 10 * time.Millisecond
	longest := slices.Min(w.patience)
	watch := w.limiter().startStopwatch()
	if longest == Never {
		return watch.sleepUntil(ctx, Never, w.waiter.wake)
	}
	short := waiting.overtakenOn(w.waiter)
	if short != anyClaim && w.patience[short] == 0 {
		return errOutwaited
	}
	waits, err := w.waitsBehind(ctx, make([]int64, len(w.claims)))
	if err != nil {
		return err
	}
	err = watch.sleepUntil(ctx, max(longest, leastPause), w.waiter.wake)
	waited := watch.elapsed()
	short = waiting.overtakenOn(w.waiter)
	if short != anyClaim {
		waits[short] = waited
	}
	for i, least := range waits {
		w.patience.spend(i, min(waited, least))
	}
	return err
}

// waitsBehind returns the least wait of each claim that has a bound, given the cost ahead
// of it. It fails if one is too long.
func (w *wait) waitsBehind(ctx context.Context, costsAhead []int64) ([]time.Duration, error) {
	_, hasDeadline := ctx.Deadline()
	waits := make([]time.Duration, len(w.claims))
	for i, c := range w.claims {
		isBounded := hasDeadline || w.patience[i] != Never
		if !isBounded || c.Mode == Shadow {
			continue
		}
		least, err := leastWaitBehind(ctx, c, costsAhead[i])
		if err != nil {
			return nil, err
		}
		if err := w.patience.check(ctx, i, least); err != nil {
			return nil, err
		}
		waits[i] = least
	}
	return waits, nil
}
