package weir

import (
	"context"
	"sync"

	"github.com/weir-go/weir/driver"
)

// This file turns claims into one call to their store. verdicts.go turns its results into decisions.

// call is a [driver.Call] with an entry for each limit of each claim, in order.
//
// Two claims may be about the same state, and their costs must then fit together. The first
// entry for that state takes the sum. Each later one becomes a peek at that sum, and is not
// dropped, because its limit may have another count. For example, claims of 3 and 4 on one key
// become a take of 7 and a peek of 7.
type call struct {
	driver.Call
	mergedInto []int // for each entry, the index of the one that takes its cost; often its own
}

// calls are pooled because one escapes through the Store interface.
var calls = sync.Pool{New: func() any { return new(call) }}

func newCall() *call { return calls.Get().(*call) }

func (c *call) release() {
	clear(c.Entries)
	c.Call = driver.Call{Entries: c.Entries[:0]}
	c.mergedInto = c.mergedInto[:0]
	calls.Put(c)
}

// decideClaims is [AllowEach] for any claims. The holder gets the places that they take.
func decideClaims(ctx context.Context, claims []Claim, each []Decision, h *holder) (Decision, error) {
	if err := checkClaims(claims); err != nil {
		return Decision{}, err
	}
	if len(claims) == 0 {
		return Decision{Allowed: true, Remaining: MaxCount}, nil
	}
	if err := checkOneQueue(claims); err != nil {
		return Decision{}, err
	}
	if mayMeetBans(claims) {
		return decideWithBans(ctx, claims, each, h)
	}
	return askStore(ctx, claims, each, h)
}

// askStore decides claims that have been checked, whether or not their keys are banned.
func askStore(ctx context.Context, claims []Claim, each []Decision, h *holder) (Decision, error) {
	c := newCall()
	defer c.release()
	if h != nil {
		c.Lease = h.lease
	}
	for i := range claims {
		if claims[i].Limiter.places != nil && claims[i].lacksHolder(h) {
			return Decision{}, needsPermit(claims[i].Limiter)
		}
		c.addClaim(&claims[i], i)
	}
	c.peekAtSums()
	shortened := c.shortenQueue(claims)
	if err := claims[0].Limiter.ask(ctx, &c.Call); err != nil {
		return Decision{}, err
	}
	shortened.undo()
	if h != nil {
		h.keep(c, claims)
	}
	return c.decisions(claims, each), nil
}

// addClaim puts a shadow claim in a group of its own, so that its verdict holds back no other.
func (c *call) addClaim(claim *Claim, index int) {
	earlierClaims := len(c.Entries)
	for _, m := range claim.Limiter.meters {
		c.Entries = append(c.Entries, driver.Entry{}) // filled in place, which saves a copy
		e := &c.Entries[len(c.Entries)-1]
		e.Meter = &m.Meter
		e.Key = claim.Key
		e.Cost = min(claim.Cost, driver.MaxCost)
		e.Op = claim.Mode.op()
		if claim.Mode == Charge && m.HoldsPlaces() {
			e.Cost = 0 // work that is done holds no place
		}
		if claim.Mode == Shadow {
			e.Group = index + 1
		}
		c.mergedInto = append(c.mergedInto, c.merge(earlierClaims))
	}
}

// merge adds the cost of the newest entry to the first of the earliest n that is like it, and
// returns that one's index. If there is none, it returns the newest's own.
func (c *call) merge(n int) int {
	newest := len(c.Entries) - 1
	e := &c.Entries[newest]
	if !e.Op.Checks() { // a charge cannot be refused, so it needs no sum
		return newest
	}
	for i := range n {
		earlier := &c.Entries[i]
		areBothShadowsOrNeither := (earlier.Group == 0) == (e.Group == 0)
		if earlier.SameState(e) && earlier.Op == e.Op && areBothShadowsOrNeither {
			earlier.Cost = min(earlier.Cost+e.Cost, driver.MaxCost)
			return i
		}
	}
	return newest
}

// peekAtSums changes the entries that were merged, once all sums are known.
func (c *call) peekAtSums() {
	for i, first := range c.mergedInto {
		if first != i {
			c.Entries[i].Cost = c.Entries[first].Cost
			c.Entries[i].Op = driver.OpPeek
		}
	}
}
