package weir

import (
	"github.com/weir-go/weir/driver"
)

// This file turns the verdicts of a call that has run into decisions.

// decisions returns the decision on all the claims together. Unless each is nil, it also stores
// there the decision on each claim alone.
//
// The claims that can refuse are the ones that decide. If there is none, the charges do, so that
// an overdraft shows. Shadows never do.
func (c *call) decisions(claims []Claim, each []Decision) Decision {
	passes := c.MainPasses()
	if passes {
		c.unmerge()
	}
	hasChecks := anyCanRefuse(claims)
	all := Decision{Remaining: MaxCount}
	first := 0 // the claim's first entry
	for i := range claims {
		claim := &claims[i]
		decides := claim.Mode.canRefuse() || (claim.Mode == Charge && !hasChecks)
		if decides {
			c.addVerdicts(&all, claim, first)
			all.charge |= chargedIf(claim.Mode.isCharged(passes))
		}
		end := first + len(claim.Limiter.meters)
		if each != nil {
			own := &each[i]
			*own = Decision{}
			c.addVerdicts(own, claim, first)
			own.charge = chargedIf(claim.Mode.isCharged(passes && own.RetryAfter == 0))
			c.complete(own, c.Entries[first:end], passes)
		}
		first = end
	}
	c.complete(&all, c.Entries, passes)
	return all
}

func anyCanRefuse(claims []Claim) bool {
	for i := range claims {
		if claims[i].Mode.canRefuse() {
			return true
		}
	}
	return false
}

// addVerdicts adds to a decision those of a claim's entries, which start at first.
func (c *call) addVerdicts(d *Decision, claim *Claim, first int) {
	for i, m := range claim.Limiter.meters {
		d.addVerdict(m, &c.Entries[first+i].Verdict)
	}
}

// unmerge turns the entries that were merged back into takes, if their sum was taken. Such an
// entry only peeked, before the first took the sum, so its own verdict shows too much left.
func (c *call) unmerge() {
	for i, first := range c.mergedInto {
		if first == i {
			continue
		}
		e := &c.Entries[i]
		taker := &c.Entries[first]
		if taker.Op != driver.OpTake || taker.Refuses() || e.Refuses() {
			continue
		}
		e.Op = driver.OpTake
		e.Verdict = driver.Verdict{Remaining: max(e.Verdict.Remaining-e.Cost, 0), RefillAfter: taker.Verdict.RefillAfter}
	}
}

// complete fills in the rest of a decision that has the verdicts of those entries.
func (c *call) complete(d *Decision, entries []driver.Entry, passes bool) {
	d.Allowed = d.RetryAfter == 0
	d.Degraded = c.Degraded
	d.at = c.Time
	if c.Uncharged {
		d.charge = 0
	}
	if !passes {
		d.Delay = 0 // it took no place in the queue
	}
	if d.Charged() && len(entries) > 1 {
		d.keepReceipts(entries)
	}
}

// addVerdict makes the decision cover one more limit. The deciding limit is the one with the
// longest wait or, if none has a wait, the one with the least remaining.
func (d *Decision) addVerdict(m *meter, v *driver.Verdict) {
	isFirst := d.detail == nil
	// Among limits with equally little left, the last to refill is what holds Remaining down.
	isTighter := v.Remaining < d.Remaining || (v.Remaining == d.Remaining && v.RefillAfter > d.RefillAfter)
	if isFirst || v.RetryAfter > d.RetryAfter || (d.RetryAfter == 0 && isTighter) {
		d.detail = &m.detail
		d.RetryAfter = v.RetryAfter
		d.RefillAfter = v.RefillAfter
	}
	if isFirst || v.Remaining < d.Remaining {
		d.Remaining = v.Remaining
	}
	d.Delay = max(d.Delay, v.Delay)
}
