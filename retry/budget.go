package retry

import "time"

// A budget counts in tenths of a retry.
const (
	retryCost     = 10
	budgetSize    = 50 * retryCost
	earnedPerCall = 1
	timeToEarnOne = 100 * time.Millisecond
)

// budget keeps a dead host's traffic from multiplying. Failures may be retried 50 times
// in a burst; beyond that, once for every ten calls and once a second. Refusals need
// none of it, since a pacer lets one request at a time ask for all.
//
// Invariant: 0 ≤ spent ≤ budgetSize.
type budget struct {
	usage
	spent    int
	earnedAt time.Time
}

func (b *budget) countCall() { b.spent = max(b.spent-earnedPerCall, 0) }

// spendRetry reports whether there was room for a retry, and if so takes it.
func (b *budget) spendRetry(now time.Time) bool {
	earned := int(min(now.Sub(b.earnedAt)/timeToEarnOne, budgetSize))
	if earned > 0 {
		b.spent = max(b.spent-earned, 0)
		b.earnedAt = now
	}
	if b.spent+retryCost > budgetSize {
		return false
	}
	b.spent += retryCost
	return true
}
