package fleet

import "github.com/weir-go/weir/driver"

// The methods in this file need the locks of the request's shards.

// resolve lets go of the views, and tells them the outcome.
func (r *Request) resolve(outcome Outcome, err error) {
	r.resolved = true
	r.outcome = outcome
	r.err = err
	for i := range r.claims {
		c := &r.claims[i]
		v := c.view
		v.requests--
		if spends(c.entry.Op) {
			v.asking -= c.entry.Cost
		}
		switch outcome {
		case Ran:
			answer := r.answer(i)
			c.entry.Verdict = answer.Verdict
			v.learn(answer, c.replies, r.batch.overdue && !r.isRefresh)
		case Behind:
			v.contestedUntil = r.Time + contestedFor
		}
		if c.report != nil {
			v.ledger.endReport(c.report, outcome, c.known)
			v.ledger.dropCarrier(c)
			c.report = nil
		}
		if v.ledger != nil {
			r.fleet.ledgerChanged(v)
		}
	}
	if outcome == Ran {
		r.noticeLosses()
	}
	if r.abandoned {
		r.reconcile()
	}
}

// answer is the backend's entry for entry i of the call.
func (r *Request) answer(i int) *Entry { return &r.Entries[len(r.Entries)-len(r.claims)+i] }

func (r *Request) noticeLosses() {
	for i := range len(r.Entries) - len(r.claims) {
		if e := &r.Entries[i]; e.Lost {
			r.fleet.lost(e.Known.At, r.Time)
		}
	}
}

// admit notes that the outage policy has applied the claim's entry to a view. Until
// the request is resolved, nobody knows whether the store has applied it too.
func (c *claim) admit(v *view, now int64) {
	c.view = v // the same one, unless that was evicted after the request was resolved
	c.admittedAt = now
	l := v.openLedger()
	if spends(c.entry.Op) {
		l.unreported += c.entry.Cost
	}
	l.carriers = append(l.carriers, c)
}

// abandon notes that the caller does not act on the store's answer.
func (r *Request) abandon() {
	if r.abandoned {
		return
	}
	r.abandoned = true
	if r.resolved {
		r.reconcile()
	}
}

// reconcile makes the store agree with what the caller was told.
func (r *Request) reconcile() {
	i := 0
	for e, passes := range r.call.Passes {
		c := &r.claims[i]
		i++
		stored := r.outcome == Ran && isApplied(e, passes)
		if c.admittedAt != 0 {
			c.endAdmission(stored)
		} else if stored && e.Op == driver.OpTake {
			receipt := driver.Receipt{Time: r.Time, Remaining: e.Verdict.Remaining, RefillAfter: e.Verdict.RefillAfter}
			r.fleet.record(c.view, &driver.Entry{Meter: e.Meter, Op: driver.OpRefund, Cost: e.Cost, Earlier: receipt}, r.Time)
		}
	}
}

// endAdmission sees to it that the store gets, once, an entry that the policy applied.
func (c *claim) endAdmission(stored bool) {
	r, e, l := c.request, c.entry, c.view.ledger
	l.dropCarrier(c)
	mayHaveRun := r.outcome == Unknown
	if spends(e.Op) && mayHaveRun {
		l.doubt(runs{newRun(e.Meter.Params(), e.Cost, c.admittedAt)}, c.known)
		r.fleet.ledgerChanged(c.view)
		return
	}
	if spends(e.Op) {
		l.unreported -= e.Cost
	}
	if !stored && !mayHaveRun {
		r.fleet.record(c.view, e, c.admittedAt)
	}
}
