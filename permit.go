package weir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// ErrNeedsPermit is matched by the error of a call such as [Limiter.Allow] on an [InFlight]
// limit. Nothing would ever give its place back.
var ErrNeedsPermit = errors.New("weir: an in-flight limit needs Acquire or AcquireWait, whose permit gives the place back")

// Permit is a decision on work that will end. It holds the work's places under [InFlight]
// limits until it is released, and knows its claims, so that their costs can be settled.
//
// It is safe for concurrent use, and must not be copied.
type Permit struct {
	Decision

	direct directPlaces // for one claim on one in-flight limit in a Memory
	grant  *grant       // for any other claims that were allowed
}

// grant is what a permit keeps of its claims.
type grant struct {
	holder

	mu     sync.Mutex
	claims []Claim    // each has the cost to which it was last settled
	each   []Decision // in step with claims

	// This is room for the usual claims, so that a grant is one allocation.
	claimRoom [2]Claim
	eachRoom  [2]Decision
}

// Acquire is [AllowAll] for work that will end. It charges rate limits and takes places under
// in-flight limits, all or nothing. A claim takes as many places as it costs.
//
// The permit is never nil. Defer its Release at once, whatever it says.
func Acquire(ctx context.Context, claims ...Claim) (p *Permit, err error) {
	p = new(Permit) // This function is inlined, so a permit that is not kept needs no allocation.
	err = p.acquire(ctx, claims, nil)
	return p, err
}

// AcquireEach is [Acquire], and also stores each claim's own decision, as [AllowEach] does.
func AcquireEach(ctx context.Context, claims []Claim, each []Decision) (p *Permit, err error) {
	p = new(Permit)
	err = p.acquire(ctx, claims, each)
	return p, err
}

// AcquireWait is [WaitAll] for work that will end. A waiter is woken when places are released,
// also by another process on the same store. After an error, it holds nothing.
func AcquireWait(ctx context.Context, claims ...Claim) (*Permit, error) {
	return AcquireWaitEach(ctx, claims, nil)
}

// AcquireWaitEach is [AcquireWait], and also stores each claim's own decision, as [AllowEach] does.
func AcquireWaitEach(ctx context.Context, claims []Claim, each []Decision) (*Permit, error) {
	if each != nil && len(each) < len(claims) {
		return new(Permit), tooLittleRoom(claims, each)
	}
	g := newGrant(claims)
	d, err := waitFor(ctx, claims, g.each, &g.holder)
	if err != nil {
		g.release()
		return new(Permit), err
	}
	copy(each, g.each)
	return &Permit{Decision: d, grant: g}, nil
}

func (p *Permit) acquire(ctx context.Context, claims []Claim, each []Decision) error {
	if each != nil && len(each) < len(claims) {
		return tooLittleRoom(claims, each)
	}
	if len(claims) == 1 {
		decided := p.direct.take(&claims[0], &p.Decision)
		if decided && each != nil {
			each[0] = p.Decision
		}
		if decided {
			return nil
		}
	}
	g := newGrant(claims)
	d, err := g.decide(ctx, claims, g.each)
	if err != nil {
		return err
	}
	copy(each, g.each)
	p.Decision = d
	p.grant = g
	return nil
}

func newGrant(claims []Claim) *grant {
	g := new(grant)
	g.lease = newLease(true)
	g.claims = append(g.claimRoom[:0], claims...)
	g.each = slices.Grow(g.eachRoom[:0], len(claims))[:len(claims)]
	return g
}

// Release frees the permit's places, and leaves what rate limits were charged. It does nothing
// after a refusal or an error, or a second time, and does not depend on any context. On a shared
// store it takes a round trip; if that fails, the places return once the store is back.
func (p *Permit) Release() {
	switch {
	case p == nil:
	case p.direct.limiter != nil:
		p.direct.release()
	case p.grant != nil:
		p.grant.release()
	}
}

// Lost is closed if the permit's places may have been given to others, because its lease on a
// shared store could not be renewed for [LeaseTime]. Work that must never exceed the limit should
// then stop. Work that goes on counts again once the store is back. For places that cannot be
// lost, as in a [Memory], the channel is nil.
func (p *Permit) Lost() <-chan struct{} {
	if p == nil || p.grant == nil {
		return nil
	}
	return p.grant.lost
}

// Settle corrects the cost of the permit's claims on a limiter, as [Limiter.Settle] does, and
// leaves its places alone. It may be called before or after Release, and after ctx has ended. To
// call it again with the same cost changes nothing.
func (p *Permit) Settle(ctx context.Context, limiter *Limiter, actual int64) error {
	switch {
	case actual < 0:
		return fmt.Errorf("%w: got an actual cost of %d", ErrNegativeCost, actual)
	case p == nil:
		return nil
	case p.grant != nil:
		return p.grant.settle(uninterrupted(ctx), limiter, actual)
	case p.direct.limiter != nil && p.direct.limiter.name != limiter.Name():
		return notClaimed(limiter)
	}
	return nil
}

func (g *grant) settle(ctx context.Context, limiter *Limiter, actual int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	isClaimed := false
	for i := range g.claims {
		c := &g.claims[i]
		if c.Limiter.name != limiter.Name() {
			continue
		}
		isClaimed = true
		if err := c.Limiter.Settle(ctx, g.each[i], c.Key, c.Cost, actual); err != nil {
			return err
		}
		c.Cost = actual
	}
	if !isClaimed {
		return notClaimed(limiter)
	}
	return nil
}

func notClaimed(limiter *Limiter) error {
	return fmt.Errorf("weir: the permit has no claim on limiter %q, so there is nothing to settle", limiter.Name())
}
