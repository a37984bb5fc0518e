package weir

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/ban"
)

// This file resets what a key has used on the way to a ban.

// shortenBanWait is for a key that has been reset. Its ban stays, and no longer counts the limits
// into its wait.
func (l *Limiter) shortenBanWait(key string) error {
	r := l.bans.Find(key)
	if r == nil {
		return nil
	}
	_, err := l.bans.Update(r.ID, ban.ForgetUsage)
	return err
}

// finishLifting resets the strikes and the limits that were used up, if key has a ban that was
// lifted and nobody has done so yet. In an outage it leaves that to a later call.
//
// The record changes first. A request that overtakes the reset is then refused by the limit, and
// no second reset can wipe out what requests have used since the first.
func (l *Limiter) finishLifting(ctx context.Context, key string) error {
	lifted := l.bans.Find(key)
	if lifted == nil {
		return nil
	}
	now, _ := l.bans.Now()
	if !lifted.NeedsReset(now) {
		return nil
	}
	peek, err := l.askEach(ctx, l.strikes().limits, driver.Entry{Key: key, Op: driver.OpPeek})
	if err != nil || peek.Degraded {
		return err
	}
	isFirstHere, err := l.bans.Update(lifted.ID, func(old ban.Record, now int64) (ban.Record, bool) {
		if old.Version != lifted.Version {
			return ban.Record{}, false
		}
		return ban.ForgetUsage(old, now)
	})
	if !isFirstHere {
		return err
	}
	// Other nodes see the changed record only after a while, so the store says who is first of all.
	mark := fmt.Sprintf("lifted:%x:%d", lifted.ID, lifted.Version)
	_, err = l.once(ctx, mark, func(ctx context.Context) error { return l.resetUsedUp(ctx, key, lifted) })
	return err
}

func (l *Limiter) resetUsedUp(ctx context.Context, key string, lifted *ban.Record) error {
	var usedUp []*driver.Meter
	for _, m := range l.strikes().limits {
		if causedBan(m, lifted) {
			usedUp = append(usedUp, m)
		}
	}
	return l.reset(ctx, key, usedUp, l.strikes().strikes)
}

func causedBan(m *driver.Meter, r *ban.Record) bool {
	return slices.Contains(r.UsedUp, m.Identity().Lo)
}
