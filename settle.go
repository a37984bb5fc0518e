package weir

import (
	"context"
	"fmt"

	"github.com/weir-go/weir/driver"
)

// Settle corrects the estimate that decision d charged to key, once the actual cost is known.
// Call it at most once for each claim of a decision, unless that decision comes from
// [Limiter.ParseToken]. It does nothing for a decision that charged nothing.
//
// If the actual cost is higher, the difference is charged now, and may overdraw the key. If it is
// lower, the difference is given back so far as it still counts against the key:
//
//   - A window that has ended gives back nothing.
//   - A token bucket gives back only what it would not have refilled anyway.
//   - A leaky bucket gives back a place only if nobody has queued behind it.
//
// It also frees the places of a decision from [LeaseEach]. Those of a [Permit] are left alone.
func (l *Limiter) Settle(ctx context.Context, d Decision, key string, estimate, actual int64) error {
	_, err := l.SettleOnce(ctx, d, key, estimate, actual)
	return err
}

// SettleOnce is [Limiter.Settle], and reports whether this call was the one to settle the
// decision. It was not if the decision charged nothing, or its token had been settled before.
func (l *Limiter) SettleOnce(ctx context.Context, d Decision, key string, estimate, actual int64) (first bool, err error) {
	switch {
	case estimate < 0 || actual < 0:
		return false, fmt.Errorf("%w: got an estimate of %d and an actual cost of %d", ErrNegativeCost, estimate, actual)
	case !d.Charged():
		return false, nil
	case l.isZero():
		return false, errZeroLimiter
	case d.detail.token != "":
		return l.once(ctx, d.detail.token, func(ctx context.Context) error { return l.correct(ctx, d, key, estimate, actual) })
	}
	return true, l.correct(ctx, d, key, estimate, actual)
}

func (l *Limiter) correct(ctx context.Context, d Decision, key string, estimate, actual int64) error {
	if _, err := l.amendLeaseOf(ctx, driver.OpRelease, d, key); err != nil {
		return err
	}
	if actual == estimate || !l.hasRateLimit() {
		return nil
	}
	if actual > estimate {
		_, err := l.Charge(ctx, key, actual-estimate)
		return err
	}
	return l.giveBack(ctx, key, func(e *driver.Entry) {
		e.Op = driver.OpRefund
		e.Cost = min(estimate-actual, driver.MaxCost)
		e.Earlier = d.receiptFor(e.Meter, key, estimate)
	})
}

// Reset forgets what key has used, and its strikes. Its places in flight stay with the work that
// holds them, and a ban stays until [Limiter.Unban].
func (l *Limiter) Reset(ctx context.Context, key string) error {
	if l.isZero() {
		return errZeroLimiter
	}
	meters := l.strikes()
	var strikes []*driver.Meter
	if l.bans.HasList() {
		strikes = meters.strikes
	}
	if err := l.reset(ctx, key, meters.limits, strikes); err != nil {
		return err
	}
	defer l.wakeWaiter(key)
	return l.shortenBanWait(key)
}

// reset makes a key's states fresh in one call.
func (l *Limiter) reset(ctx context.Context, key string, meters ...[]*driver.Meter) error {
	c := newCall()
	defer c.release()
	for _, some := range meters {
		for _, m := range some {
			c.Entries = append(c.Entries, driver.Entry{Meter: m, Key: key, Op: driver.OpReset})
		}
	}
	return l.store.Decide(ctx, &c.Call)
}

// giveBack sends the store one entry for each rate limit, and then lets the key's waiters try again.
func (l *Limiter) giveBack(ctx context.Context, key string, fill func(*driver.Entry)) error {
	c := newCall()
	defer c.release()
	for _, m := range l.meters {
		if !m.HoldsPlaces() {
			c.Entries = append(c.Entries, driver.Entry{Meter: &m.Meter, Key: key})
			fill(&c.Entries[len(c.Entries)-1])
		}
	}
	if err := l.store.Decide(ctx, &c.Call); err != nil {
		return err
	}
	l.wakeWaiter(key)
	return nil
}
