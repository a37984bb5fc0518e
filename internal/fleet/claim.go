package fleet

import (
	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

// claim ties one entry of a request to its view. The view's lock guards it, and all of
// its methods need that lock.
//
// Each attempt of the request takes the claim through these states:
//
//	held       hold counts the entry's cost as asked for, and keeps the view from eviction.
//	submitted  noteFigure notes what the view knew, and takeReport takes what its ledger owes.
//	released   release gives the view the store's answer, and the ledger what the store did not get.
//
// If the store does not answer, the outage policy can apply the entry in its place, before
// or after the release. The claim is then also admitted, from admit until endAdmission.
//
// The invariant is that the store gets each admitted cost at most once. While the claim has a
// report, and while it is admitted, it is among its ledger's carriers, and that cost is in
// none of the ledger's runs. It returns to them only if the store surely did not get it.
type claim struct {
	request *Request
	entry   *driver.Entry
	view    *view

	// These are as of the submission.
	replies uint32
	known   algorithm.Usage
	report  *report     // nil unless the claim carries one
	places  *placeClaim // nil unless its limit is an in-flight one

	admittedAt int64 // when the outage policy applied the entry, or 0
}

func (c *claim) hold() {
	c.view = c.view.current()
	c.view.requests++
	if spends(c.entry.Op) {
		c.view.asking += c.entry.Cost
	}
}

func (c *claim) noteFigure() {
	c.replies = c.view.replies
	c.known = c.view.usage
}

// takeReport makes the claim the carrier of what its view's ledger has not sent.
func (c *claim) takeReport(now int64) {
	l := c.view.ledger
	l.dropExpiredRuns(c.view.params(), now)
	c.report = l.takeReport()
	l.addCarrier(c)
}

// release ends the hold of a request that has been resolved. The claim is that of entry i
// of the call.
func (c *claim) release(i int) {
	r := c.request
	v := c.view
	v.requests--
	if spends(c.entry.Op) {
		v.asking -= c.entry.Cost
	}
	switch r.outcome {
	case Ran:
		answer := r.answer(i)
		c.entry.Verdict = answer.Verdict
		if c.places == nil {
			callerHasLeft := r.batch.overdue && !r.isRefresh
			v.update(answer, c.replies, callerHasLeft)
		}
	case Behind:
		v.contestedUntil = r.Time + contestedFor
	}
	if c.report != nil {
		v.ledger.endReport(c.report, r.outcome, c.known)
		v.ledger.dropCarrier(c)
		c.report = nil
	}
	if v.ledger != nil && v.ledger.places == nil { // resolvePlaces sees to the others
		r.fleet.ledgerChanged(v)
	}
}

// admit stands in for [Fleet.record] when the outage policy applies an entry that may be
// on its way to the store. Until the request is resolved, nobody knows whether the store
// has applied it too, so it counts as unreported, but is not sent.
//
// The view v is the claim's own, unless that was evicted after the release.
func (c *claim) admit(v *view, now int64) {
	c.view = v
	c.admittedAt = now
	l := v.openLedger()
	l.addCarrier(c)
	if spends(c.entry.Op) {
		l.unreported += c.entry.Cost
	} else {
		v.forgetRefusal()
	}
}

func (c *claim) isAdmitted() bool { return c.admittedAt != 0 }

// endAdmission sees to it that the store gets, once, an entry that the policy applied.
// stored says whether the store is known to have applied it.
func (c *claim) endAdmission(stored bool) {
	f := c.request.fleet
	e := c.entry
	l := c.view.ledger
	l.dropCarrier(c)

	if c.request.outcome == Unknown {
		// A refund that may have run is dropped, which leaves too much charged, never too little.
		if spends(e.Op) {
			l.addUncertain(runs{newRun(e.Meter.Params(), e.Cost, c.admittedAt)}, c.known)
			f.ledgerChanged(c.view)
		}
		return
	}
	if spends(e.Op) {
		l.unreported -= e.Cost
	}
	if !stored {
		f.record(c.view, e, c.admittedAt)
	}
}

// undoTake gives back a cost that the store has taken, although the caller was not allowed.
func (c *claim) undoTake() {
	r := c.request
	e := c.entry
	receipt := driver.Receipt{Time: r.Time, Remaining: e.Verdict.Remaining, RefillAfter: e.Verdict.RefillAfter}
	r.fleet.record(c.view, &driver.Entry{Meter: e.Meter, Op: driver.OpRefund, Cost: e.Cost, Earlier: receipt}, r.Time)
}
