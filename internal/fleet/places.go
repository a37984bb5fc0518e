package fleet

import (
	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

// This file is what a request does for its entries of in-flight limits. All of it needs the
// locks of their views.

// Places says whose places an [Entry] of an in-flight limit is about.
//
// A store keeps a record for each holder, with its epoch, its count and the time of its last
// change. A record counts for [driver.LeaseTime] from then. A node's counts beyond that, for as
// long as the node renews its lease, unless the record's epoch is below the lease's floor.
//
// For a node, OpRelease lowers the count by the entry's cost, which may be negative. A record
// that falls to 0 is kept for LeaseTime, so that an entry which comes late finds its epoch.
type Places struct {
	Holder

	// Base is the count from which a node's record starts if it is of an earlier epoch, or missing.
	Base int64
	// MustExist says that such a record has been lost. The entry is then Lost and its request
	// [Behind], as it is if the record has a later epoch.
	MustExist bool
	// MayRetake lets OpRenew take the places of a missing lease again, if they are free.
	MayRetake bool
}

// Holder is a node, or a lease that its client renews.
type Holder struct {
	ID    uint64
	Epoch int64 // 0 for a lease
	// Waits has the store remember a refusal, and tell [Backend.Watch] when places are next freed.
	Waits bool
}

// placeClaim is what one attempt of a request has entered in a view's holding.
type placeClaim struct {
	Places
	asked    int64
	released int64

	number  uint32 // among the holding's claims
	isFirst bool   // no other claim on the view was under way
}

// ranAlone reports whether the store's answer must show the count that the holding has declared.
func (p *placeClaim) ranAlone(h *holding) bool { return p.isFirst && p.number == h.claims }

// letGo is for a release that has just been asked for. From now on the node does not hold those
// places, whatever becomes of the request.
func (r *Request) letGo(c *claim) {
	if r.call.Lease.IsLocal {
		h := r.fleet.openHolding(c.view)
		h.held = max(h.held-c.entry.Cost, 0)
	}
}

// speaksForNode reports whether the request's places are the node's, and not a lease's. A peek
// has no lease.
func (r *Request) speaksForNode() bool { return r.call.Lease.IsLocal || r.call.Lease.ID == 0 }

// claimPlaces enters a claim in its view's holding. It adds a release for any surplus, unless
// the claim is one itself.
func (r *Request) claimPlaces(c *claim) {
	f := r.fleet
	waits := r.call.Lease.Freed != nil
	if !r.speaksForNode() {
		mayRetake := c.entry.Earlier.Degraded || f.lease.hadTroubleLately()
		c.places = &placeClaim{Places: Places{Holder: Holder{ID: r.call.Lease.ID, Waits: waits}, MayRetake: mayRetake}}
		return
	}

	h := f.openHolding(c.view)
	h.enter(f.lease.currentEpoch())
	p := &placeClaim{Places: Places{Holder: Holder{ID: f.lease.id, Epoch: h.epoch, Waits: waits}}}
	c.places = p
	h.claims++
	p.number = h.claims
	p.isFirst = c.view.requests == 1
	if h.isUnsure {
		p.Base = h.base
	} else {
		p.MustExist = h.declared > h.asked
	}

	isRelease := c.entry.Op == driver.OpRelease
	if isRelease || r.carriesAmendments() {
		p.released = h.surplus()
	}
	if !isRelease && p.released != 0 {
		release := r.addEntry(c, driver.OpRelease)
		release.Cost = p.released
		release.Places = &p.Places
	}
	if c.entry.Op == driver.OpTake {
		p.asked = c.entry.Cost
	}
	h.asked += p.asked
	h.declared += p.asked - p.released
}

// describePlaces completes the claim's own entry.
func (c *claim) describePlaces(e *Entry) {
	e.Places = &c.places.Places
	if e.Op == driver.OpRelease && e.Places.Epoch != 0 {
		e.Cost = c.places.released
	}
}

// resolvePlaces tells the holdings the outcome of an attempt.
func (r *Request) resolvePlaces() {
	i := 0
	for e, passes := range r.call.Passes {
		if e.Meter.HoldsPlaces() {
			r.claims[i].resolvePlaces(i, passes)
		}
		i++
	}
}

// resolvePlaces is for the claim of entry i of the call.
func (c *claim) resolvePlaces(i int, passes bool) {
	r := c.request
	h := r.fleet.openHolding(c.view)
	defer r.fleet.ledgerChanged(c.view)
	p := c.places
	if p == nil { // the request was never submitted
		return
	}
	c.places = nil
	isNode := p.Epoch != 0
	if r.outcome == Ran {
		h.see(r.answer(i).Usage, isNode)
	}
	if !isNode {
		return
	}

	var taken int64
	if r.outcome == Ran && passes {
		taken = p.asked
	}
	h.asked -= p.asked
	h.held += taken
	if r.outcome == Ran && taken != p.released {
		c.view.noteChangeOfPlaces(r.Time)
	}
	if p.Epoch != h.epoch { // the new epoch's base has replaced whatever this did
		return
	}
	var hasLostTrack bool
	switch {
	case r.outcome == Ran:
		h.declared -= p.asked - taken
		h.isUnsure = false
		hasLostTrack = p.ranAlone(h) && r.answer(i).Usage.Current != h.declared
	case r.outcome == Unknown:
		hasLostTrack = true
	case r.outcome == Behind && r.answer(i).Lost:
		hasLostTrack = true
	default:
		h.declared -= p.asked - p.released
	}
	if hasLostTrack {
		h.isUnsure = true
		r.fleet.lease.endEpoch(p.Epoch)
	}
}

// undoPlaces frees places that the store has given, although the caller was not allowed.
func (c *claim) undoPlaces() {
	r := c.request
	f := r.fleet
	if r.call.Lease.IsLocal {
		c.view = c.view.current()
		f.openHolding(c.view).held -= c.entry.Cost
		f.ledgerChanged(c.view)
		return
	}
	// The outage policy may have granted this very lease in the store's place.
	h := f.openHolding(c.view.current())
	wasLent := h.lent.Release(r.call.Lease.ID)
	if wasLent {
		return
	}
	entry := driver.Entry{Meter: c.entry.Meter, Key: c.entry.Key, Cost: c.entry.Cost, Op: driver.OpRelease}
	release := driver.Call{Lease: driver.Lease{ID: r.call.Lease.ID}, Entries: []driver.Entry{entry}}
	go func() { _ = f.Decide(f.alive, &release) }() // if this fails, the lease lapses
}

// actOnPlaces is the outage policy's answer to an entry of an in-flight limit.
func (p *policyCall) actOnPlaces(v *view, e *driver.Entry, action driver.Action, lease driver.Lease) driver.Verdict {
	h := p.fleet.openHolding(v)
	defer p.fleet.ledgerChanged(v)
	h.dropExpired(p.now)
	params := e.Meter.Params()
	pending := e.Cost
	switch action {
	case driver.Add:
		pending = 0
		if lease.IsLocal {
			h.held += e.Cost
		} else {
			h.lent.Add(p.now, e.Cost, lease.ID)
		}
	case driver.Release:
		if !lease.IsLocal {
			h.releaseLease(e.Cost, lease.ID)
		}
		return driver.Verdict{}
	case driver.Renew:
		h.lent.Renew(p.now, lease.ID) // of any other lease, the store alone knows
		return driver.Verdict{}
	}
	used := params.Capacity - h.share(params.Capacity, p.nodes, pending)
	if action == driver.Add {
		used = min(used, params.Capacity) // the check has passed, and that stands
	}
	return p.fleet.verdictByPolicy(v, e, driver.Verdict(algorithm.PlacesVerdict(params, used, pending)), p.now)
}

// releaseLease is for an outage. A lease that the policy did not grant is among the places of others.
func (h *holding) releaseLease(cost int64, id uint64) {
	wasLent := h.lent.Release(id)
	if !wasLent {
		h.seenOthers = max(h.seenOthers-cost, 0)
	}
}
