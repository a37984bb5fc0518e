package fleet

import (
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
)

// Policy is what decides while the store is out of reach.
type Policy string

// The policies. Under each, a cost that can never fit is refused.
const (
	Local  Policy = "local"  // each node spends its share of what was left
	Allow  Policy = "allow"  // everything passes
	Refuse Policy = "refuse" // nothing passes
)

// degradedWait is the longest wait that a policy names on its own. The store may well
// be back by then.
const degradedWait = time.Second

// giveUp ends a call that the store has not answered. In an outage the policy decides
// it, and otherwise it fails with err. claims has, for each entry, its claim in a
// request that may have reached the store, or nil.
func (f *Fleet) giveUp(call *driver.Call, claims []*claim, err error) error {
	places := f.views.appendPlaces(make([]place, 0, 4), call.Entries)
	shards := make(shardSet, 0, 4).withPlaces(places)
	shards.lock()
	defer shards.trimAndUnlock(&f.clock)

	// A reset that only this node knew of would be a false promise.
	if IsOutage(err) && call.Entries[0].Op != driver.OpReset {
		f.decideByPolicy(call, places, claims)
		err = nil
	}
	for _, c := range claims {
		if c != nil {
			c.request.abandon()
		}
	}
	return err
}

// decideByPolicy needs the locks of the places.
func (f *Fleet) decideByPolicy(call *driver.Call, places []place, claims []*claim) {
	now := f.clock.now()
	call.Degraded = true
	call.Time = now
	nodes := int64(f.Nodes())
	if f.config.Policy != Local {
		nodes = 1
	}

	views := make([]*view, 0, 4)
	for i := range call.Entries {
		e := &call.Entries[i]
		v := places[i].findOrAdd(e)
		views = append(views, v)
		if checks(e.Op) {
			e.Verdict = f.verdictByPolicy(v, e, v.share(e, nodes, now).check(e, now), now)
		}
	}

	i := 0
	for e, passes := range call.Passes {
		v, c := views[i], claims[i]
		i++
		if isApplied(e, passes) && e.Meter.Params().Count > 0 {
			f.spendByPolicy(v, e, nodes, now)
			if c != nil {
				c.admit(v, now)
			} else {
				f.record(v, e, now)
			}
		} else if e.Op == driver.OpCharge {
			e.Verdict = f.verdictByPolicy(v, e, v.share(e, nodes, now).check(e, now), now)
		}
		v.recount()
	}
	if f.config.Policy == Allow {
		allowAnyway(call)
	}
}

// spendByPolicy applies an entry to the view's share.
func (f *Fleet) spendByPolicy(v *view, e *driver.Entry, nodes, now int64) {
	s := v.share(e, nodes, now)
	if e.Op == driver.OpRefund {
		s.refund(e, now)
		v.refusedUntil = 0
		return
	}
	verdict := s.spend(e, now)
	if e.Op == driver.OpTake {
		verdict.RetryAfter = 0 // the check stands
	}
	e.Verdict = f.verdictByPolicy(v, e, verdict, now)
}

// verdictByPolicy is the answer to an entry to which the view's share says verdict.
func (f *Fleet) verdictByPolicy(v *view, e *driver.Entry, verdict driver.Verdict, now int64) driver.Verdict {
	switch {
	case verdict.RetryAfter == weir.Never:
		return verdict
	case f.config.Policy == Refuse:
		return driver.Verdict{RetryAfter: degradedWait, RefillAfter: degradedWait}
	case verdict.RetryAfter == 0:
		return verdict
	}
	verdict.RetryAfter = min(verdict.RetryAfter, degradedWait)
	if v.hasLimitOf(e.Meter) && checks(e.Op) {
		verdict.RetryAfter = max(verdict.RetryAfter, v.knownWait(e.Cost, now))
	}
	verdict.RefillAfter = min(verdict.RefillAfter, verdict.RetryAfter)
	return verdict
}

// allowAnyway lets a call pass that has been decided against the whole limit. What did
// not fit is not held against the key afterwards: a bucket could take hours to repay a
// minute's flood. Shadow claims keep their own verdicts.
func allowAnyway(call *driver.Call) {
	for i := range call.Entries {
		e := &call.Entries[i]
		if e.Group != 0 || e.Verdict.RetryAfter == weir.Never {
			continue
		}
		if checks(e.Op) && e.Verdict.RetryAfter != 0 {
			call.Uncharged = true
		}
		e.Verdict = driver.Verdict{Remaining: e.Meter.Params().Capacity}
	}
}
