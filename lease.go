package weir

import (
	"context"
	"errors"

	"github.com/weir-go/weir/driver"
)

// This file is for places whose work runs in another process, which may die without a word.

// LeaseTime is how long places last on a shared store once nobody renews them.
const LeaseTime = driver.LeaseTime

// ErrLeaseLost is the error of a renewal that comes after the places were freed.
var ErrLeaseLost = errors.New("weir: the lease has lapsed or has been settled")

// heldLease is what a decision knows of the places that [LeaseEach] took for it.
type heldLease struct {
	id   uint64 // 0 if it took none
	cost int64
}

// LeaseEach is [AcquireEach] for work that runs in another process. The places of a claim last
// for [LeaseTime]. With that claim's own decision, or its [Limiter.Token], any process on the
// store can keep them with [Limiter.Renew], and free them with [Limiter.Settle].
func LeaseEach(ctx context.Context, claims []Claim, each []Decision) (Decision, error) {
	if len(each) < len(claims) {
		return Decision{}, tooLittleRoom(claims, each)
	}
	h := holder{lease: newLease(false)}
	d, err := h.decide(ctx, claims, each)
	if err != nil {
		return Decision{}, err
	}
	for i, c := range claims {
		own := &each[i]
		if c.takesPlaces() && c.Cost > 0 && own.Charged() {
			leased := *own.detail
			leased.lease = heldLease{id: h.lease.ID, cost: c.Cost}
			own.detail = &leased
		}
	}
	return d, nil
}

// Renew has the places that a decision from [LeaseEach] took for key last for [LeaseTime] from
// now. It does nothing for a decision that took none.
func (l *Limiter) Renew(ctx context.Context, d Decision, key string) error {
	hasEnded, err := l.amendLeaseOf(ctx, driver.OpRenew, d, key)
	if hasEnded {
		return ErrLeaseLost
	}
	return err
}

func (l *Limiter) amendLeaseOf(ctx context.Context, op driver.Op, d Decision, key string) (hasEnded bool, err error) {
	if !l.HoldsPlaces() || d.detail == nil || d.detail.lease.id == 0 {
		return false, nil
	}
	held := d.detail.lease
	places := []heldPlaces{{limiter: l, key: key, cost: held.cost}}
	return amendLease(ctx, op, driver.Lease{ID: held.id}, places, d.Degraded)
}
