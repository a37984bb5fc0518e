package weir

import (
	"time"

	"github.com/weir-go/weir/internal/algorithm"
)

// Never is the RetryAfter of a cost that can never fit.
const Never time.Duration = algorithm.Never

// Decision is the answer to a request.
type Decision struct {
	// Allowed says whether the request may go ahead.
	Allowed bool
	// Degraded says that the store was out of reach, and its outage policy decided.
	Degraded bool

	charged bool

	// Remaining is the largest cost that would pass now. It is never negative.
	Remaining int64
	// RetryAfter is how long until a refused request would pass, given no other
	// traffic. It is 0 if the request was allowed, and [Never] if it cannot be.
	RetryAfter time.Duration
	// Delay is how long an allowed request must wait for its turn in a leaky bucket.
	Delay time.Duration
	// RefillAfter is how long until the deciding limit has more quota.
	RefillAfter time.Duration

	at    int64
	basis *basis
}

// basis is what a decision rests on. Most decisions share one of their limiter's.
type basis struct {
	meter    *Meter    // the deciding limit
	sole     bool      // it was the only one, so the decision is its receipt
	receipts []receipt // for buckets, when there were several limits
	token    string    // the bytes of the token that the decision was read from, if it was
}

// Limit is the deciding limit: the one with the longest wait if the request was
// refused, and otherwise the one with the least remaining.
func (d Decision) Limit() Limit {
	if d.basis == nil {
		return Limit{}
	}
	return d.basis.meter.limit
}

// Name is the name of the limiter that holds the deciding limit.
func (d Decision) Name() string {
	if d.basis == nil {
		return ""
	}
	return d.basis.meter.name
}

// Label tells the deciding limit from all others, for headers and logs: the
// limiter's name and, if that has several limits, the limit too.
func (d Decision) Label() string {
	if d.basis == nil {
		return ""
	}
	return d.basis.meter.label
}

// Charged reports whether the decision recorded its cost, and so can be settled.
func (d Decision) Charged() bool { return d.charged }

// Time is when the decision was made, on the store's clock.
func (d Decision) Time() time.Time { return time.Unix(0, d.at) }

// fold adds one limit's verdict to a decision.
func (d *Decision) fold(by *basis, v Verdict) {
	if d.basis == nil {
		d.Remaining, d.RetryAfter, d.RefillAfter, d.Delay, d.basis = v.Remaining, v.RetryAfter, v.RefillAfter, v.Delay, by
		return
	}
	// Among limits with equally little left, the last to refill holds Remaining down.
	tighter := v.Remaining < d.Remaining || v.Remaining == d.Remaining && v.RefillAfter > d.RefillAfter
	if v.RetryAfter > d.RetryAfter || d.RetryAfter == 0 && tighter {
		d.RetryAfter, d.RefillAfter, d.basis = v.RetryAfter, v.RefillAfter, by
	}
	d.Remaining = min(d.Remaining, v.Remaining)
	d.Delay = max(d.Delay, v.Delay)
}
