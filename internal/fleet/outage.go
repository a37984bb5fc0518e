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
	locations := f.views.appendLocations(make([]location, 0, 4), call.Entries)
	shards := make(shardSet, 0, 4).withLocations(locations)
	shards.lock()
	defer shards.trimAndUnlock(&f.clock)

	// A reset that only this node knew of would be a false promise.
	if IsOutage(err) && call.Entries[0].Op != driver.OpReset {
		f.decideByPolicy(call, locations, claims)
		err = nil
	}
	for _, c := range claims {
		if c != nil {
			c.request.abandon()
		}
	}
	return err
}

// policyCall is a call while the outage policy decides it.
type policyCall struct {
	fleet *Fleet
	nodes int64 // among which what is left is shared
	now   int64
}

// decideByPolicy needs the locks of the locations.
func (f *Fleet) decideByPolicy(call *driver.Call, locations []location, claims []*claim) {
	p := policyCall{fleet: f, nodes: 1, now: f.clock.now()}
	if f.config.Policy == Local {
		p.nodes = int64(f.Nodes())
	}
	views := make([]*view, 0, 4)
	for i := range call.Entries {
		views = append(views, locations[i].findOrAdd(&call.Entries[i]))
	}

	call.Degraded = true
	call.Time = p.now
	call.Run(func(i int, action driver.Action) driver.Verdict {
		e := &call.Entries[i]
		if e.Meter.HoldsPlaces() {
			return p.actOnPlaces(views[i], e, action, call.Lease)
		}
		switch action {
		case driver.Check:
			return p.check(views[i], e)
		case driver.Add:
			return p.add(views[i], e, claims[i])
		case driver.Refund:
			p.refund(views[i], e, claims[i])
		}
		return driver.Verdict{}
	})
	for i, v := range views {
		// A check alone can make a share. owe has counted the views of the admitted claims.
		if claims[i] == nil || !claims[i].isAdmitted() {
			v.recount()
		}
	}
	if f.config.Policy == Allow {
		allowAnyway(call)
	}
}

func (p *policyCall) check(v *view, e *driver.Entry) driver.Verdict {
	verdict := v.share(e, p.nodes, p.now).check(e, p.now)
	return p.fleet.verdictByPolicy(v, e, verdict, p.now)
}

func (p *policyCall) add(v *view, e *driver.Entry, c *claim) driver.Verdict {
	wasChecked := e.Op.Checks()
	if !changesUsage(e) {
		if wasChecked {
			return e.Verdict
		}
		return p.check(v, e)
	}
	verdict := v.share(e, p.nodes, p.now).spend(e, p.now)
	if !wasChecked { // a take has passed the policy's check, and that stands
		verdict = p.fleet.verdictByPolicy(v, e, verdict, p.now)
	}
	p.owe(v, e, c)
	return verdict
}

func (p *policyCall) refund(v *view, e *driver.Entry, c *claim) {
	if changesUsage(e) {
		v.share(e, p.nodes, p.now).refund(e, p.now)
		p.owe(v, e, c)
	}
}

// changesUsage is false for a cost of 0 and under a count of 0, for which no store records anything.
func changesUsage(e *driver.Entry) bool { return e.Cost > 0 && e.Meter.Params().Count > 0 }

// owe enters in the ledger an entry that the policy has applied. Its claim is nil if no
// request has taken the entry to the store.
func (p *policyCall) owe(v *view, e *driver.Entry, c *claim) {
	if c == nil {
		p.fleet.record(v, e, p.now)
		return
	}
	c.admit(v, p.now)
	v.recount()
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
	if v.hasLimitOf(e.Meter) && e.Op.Checks() {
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
		if e.Refuses() {
			call.Uncharged = true
		}
		e.Verdict = driver.Verdict{Remaining: e.Meter.Params().Capacity}
	}
}
