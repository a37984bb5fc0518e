package fleet

import "github.com/weir-go/weir/driver"

// The methods in this file need the locks of the request's shards.

// resolve ends an attempt, and tells the views its outcome.
func (r *Request) resolve(outcome Outcome, err error) {
	r.resolved = true
	r.outcome = outcome
	r.err = err
	for i := range r.claims {
		r.claims[i].release(i)
	}
	if r.hasPlaces {
		r.resolvePlaces()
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

// reconcile makes the store agree with what the caller was told. The request is both
// resolved and abandoned.
func (r *Request) reconcile() {
	i := 0
	for e, passes := range r.call.Passes {
		c := &r.claims[i]
		stored := r.outcome == Ran && movesCost(e, passes)
		switch {
		case c.isAdmitted():
			c.endAdmission(stored)
		case stored && e.Op == driver.OpTake && e.Meter.HoldsPlaces():
			c.undoPlaces()
		case stored && e.Op == driver.OpTake:
			c.undoTake()
		}
		i++
	}
}
