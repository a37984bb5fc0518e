package weir

import (
	"context"
	"fmt"
	"time"

	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/ban"
	"github.com/weir-go/weir/internal/mask"
)

// BanPolicy says how long the bans last that [Limiter.Strike] starts.
type BanPolicy struct {
	// For is the length of a key's first ban.
	For time.Duration
	// UpTo, unless it is 0, has each repeat last twice as long as the ban before, up to this
	// length. A key that goes this long without a ban starts again from For.
	UpTo time.Duration
}

// Validate reports what is wrong with the policy, if anything.
func (p BanPolicy) Validate() error {
	if p.For <= 0 {
		return fmt.Errorf("a ban cannot last %v; give it a positive length", p.For)
	}
	if p.UpTo != 0 && p.UpTo < p.For {
		return fmt.Errorf("a ban of %v cannot grow up to %v; raise that, or leave it out for bans that do not grow", p.For, p.UpTo)
	}
	return nil
}

// Strike says that a cost which was charged to key has finished, and counts for good. Once such
// costs have left one of the limits no room for another like it, Strike starts a ban, and reports
// that it did. Costs that are still held by running requests start none, and a ban that is in
// force does not change. In-flight limits take no part.
//
// The ban is in force in this process when Strike returns. In an outage, strikes are counted and
// start no ban, because a node that has spent its share cannot tell whether the limit is used up.
func (l *Limiter) Strike(ctx context.Context, key string, cost int64, policy BanPolicy) (started bool, err error) {
	if err := l.checkStrike(cost, policy); err != nil {
		return false, err
	}
	if err := l.finishLifting(ctx, key); err != nil {
		return false, err
	}
	cause, err := l.countStrike(ctx, key, min(cost, driver.MaxCost))
	if err != nil || len(cause.UsedUp) == 0 {
		return false, err
	}
	cause.Label = mask.Key(key)
	return l.bans.Update(l.bans.ID(key), ban.Automatic(cause, policy.For, policy.UpTo))
}

func (l *Limiter) checkStrike(cost int64, policy BanPolicy) error {
	if err := l.checkKeepsBans(); err != nil {
		return err
	}
	if cost < 0 {
		return fmt.Errorf("%w: got %d", ErrNegativeCost, cost)
	}
	if err := policy.Validate(); err != nil {
		return fmt.Errorf("weir: %w", err)
	}
	return nil
}

// countStrike charges the strikes, and returns the limits that are used up both in their strikes
// and in themselves. The second can differ, as after a refund or at the turn of a window.
func (l *Limiter) countStrike(ctx context.Context, key string, cost int64) (ban.Cause, error) {
	meters := l.strikes()
	strikes, err := l.askEach(ctx, meters.strikes, driver.Entry{Key: key, Cost: cost, Op: driver.OpCharge})
	if err != nil || strikes.Degraded {
		return ban.Cause{}, err
	}
	nextCost := max(cost, 1)
	var struckOut []int
	for i := range strikes.Entries {
		if strikes.Entries[i].Verdict.Remaining < nextCost {
			struckOut = append(struckOut, i)
		}
	}
	if len(struckOut) == 0 {
		return ban.Cause{}, nil
	}

	limits, err := l.askEach(ctx, meters.limits, driver.Entry{Key: key, Cost: nextCost, Op: driver.OpPeek})
	if err != nil || limits.Degraded {
		return ban.Cause{}, err
	}
	cause := ban.Cause{PassAt: passAt(limits)}
	for _, i := range struckOut {
		e := &limits.Entries[i]
		if e.Refuses() && len(cause.UsedUp) < ban.MaxUsedUp {
			cause.UsedUp = append(cause.UsedUp, e.Meter.Identity().Lo)
		}
	}
	return cause, nil
}

// passAt is when all the peeks of a call would pass. It leaves out those that never will, since
// the key may come back with a smaller cost.
func passAt(peeks *driver.Call) int64 {
	var longest time.Duration
	for i := range peeks.Entries {
		wait := peeks.Entries[i].Verdict.RetryAfter
		if wait != Never {
			longest = max(longest, wait)
		}
	}
	return ban.Later(peeks.Time, longest)
}

// askEach has the store apply one operation under each of the meters. It does not look at bans.
func (l *Limiter) askEach(ctx context.Context, meters []*driver.Meter, entry driver.Entry) (*driver.Call, error) {
	call := &driver.Call{Entries: make([]driver.Entry, len(meters))}
	if len(meters) == 0 {
		return call, nil
	}
	for i, m := range meters {
		call.Entries[i] = entry
		call.Entries[i].Meter = m
	}
	return call, l.ask(ctx, call)
}

// strikesPrefix starts the name under which a limiter counts strikes. It is part of every
// stored format.
const strikesPrefix = "weir:strikes:"

// strikeMeters are the limits that have a period, and a meter for the strikes of each. A
// request holds its cost while it runs, so a limit cannot itself tell what has finished.
type strikeMeters struct {
	limits  []*driver.Meter
	strikes []*driver.Meter
}

// strikes makes the meters on first use, which keeps New cheap.
func (l *Limiter) strikes() *strikeMeters {
	meters := l.strikeMeters.Load()
	if meters != nil {
		return meters
	}
	meters = new(strikeMeters)
	for _, m := range l.meters {
		if m.HoldsPlaces() {
			continue
		}
		strikes, _ := driver.NewMeter(strikesPrefix+l.name, m.Limit()) // New has checked the limit
		meters.limits = append(meters.limits, &m.Meter)
		meters.strikes = append(meters.strikes, strikes)
	}
	l.strikeMeters.Store(meters)
	return meters
}
