package weir

import (
	"time"

	"github.com/weir-go/weir/internal/engine/algorithm"
)

// Never is the RetryAfter of a cost that can never fit.
const Never time.Duration = algorithm.Never

// Decision is the answer to a request.
type Decision struct {
	// Allowed says whether the request may go ahead.
	Allowed bool
	// Degraded says that the store was out of reach, and its outage policy decided.
	Degraded bool

	// Remaining is the largest cost that would pass now. It is never negative.
	Remaining int64
	// RetryAfter is how long until a refused request would pass, given no other
	// traffic. It is 0 if the request was allowed, and [Never] if it cannot be.
	RetryAfter time.Duration
	// Delay is how long an allowed request must wait for its turn in a leaky bucket.
	Delay time.Duration
	// RefillAfter is how long until the deciding limit has more quota.
	RefillAfter time.Duration

	charge charge
	at     int64   // in Unix nanoseconds
	detail *detail // nil if no limit was enforced
}

// detail is the part of a decision that is too large to copy. A Decision has just as many fields
// as Go returns in registers, and one more makes the middleware a tenth slower. Most decisions
// share their deciding meter's detail, and so need no allocation.
type detail struct {
	deciding *meter
	receipts []receipt // see receipt.go
	token    string    // the bytes of the token that the decision was read from, if it was
	lease    heldLease
}

// Limit is the deciding limit: the one with the longest wait if the request was
// refused, and otherwise the one with the least remaining.
func (d Decision) Limit() Limit {
	if d.detail == nil {
		return Limit{}
	}
	return d.detail.deciding.limit
}

// Name is the name of the limiter that holds the deciding limit.
func (d Decision) Name() string {
	if d.detail == nil {
		return ""
	}
	return d.detail.deciding.Name()
}

// Label tells the deciding limit from all others, for headers and logs: the
// limiter's name and, if that has several limits, the limit too.
func (d Decision) Label() string {
	if d.detail == nil {
		return ""
	}
	return d.detail.deciding.label
}

// Charged reports whether the decision recorded its cost, and so can be settled.
func (d Decision) Charged() bool { return d.charge.isCharged() }

// Banned reports whether a ban on the key refused the request. See [Limiter.Strike].
func (d Decision) Banned() bool { return d.charge == banned }

// Time is when the decision was made, on the store's clock. A [Memory] reads no clock for one
// claim on one in-flight limit, and Time is then the present.
func (d Decision) Time() time.Time {
	if d.at == 0 && d.detail != nil && d.detail.deciding.HoldsPlaces() {
		return time.Now()
	}
	return time.Unix(0, d.at)
}
