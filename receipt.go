package weir

import (
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

// To refund a bucket, a store must know how full it was just after the cost was charged.
//
// Say that a bucket of 10 tokens refills at 1 a second, and a request takes 4 from it when it is
// full. Three seconds later the bucket has refilled 3 of those, so a refund can give back only 1,
// however much others have taken since. Had the bucket held just 5, all 4 would still be owed.
//
// A decision therefore keeps a receipt for each bucket that it charged. Keeping one takes an
// allocation, so it is left out where it can be derived: the decision's own fields describe the
// deciding limit, and a bucket that was full holds all but the cost.

// receipt is how full one bucket was after a decision.
type receipt struct {
	state       uint64 // see stateOf
	remaining   int64
	refillAfter time.Duration
}

// stateOf tells apart the few states of one decision, in any process.
func stateOf(m *driver.Meter, key string) uint64 { return xxh3.HashStringSeed(key, m.Identity().Lo) }

func isBucket(m *driver.Meter) bool { return m.Params().Kind == algorithm.KindBucket }

// detailWithRoom makes one allocation do for the usual number of receipts.
type detailWithRoom struct {
	detail
	room [2]receipt
}

// keepReceipts is for a decision that charged those entries.
func (d *Decision) keepReceipts(entries []driver.Entry) {
	var own *detailWithRoom
	for i := range entries {
		e := &entries[i]
		if !isBucket(e.Meter) || e.Op == driver.OpPeek || d.canDeriveReceipt(e, entries) {
			continue
		}
		if own == nil {
			own = &detailWithRoom{detail: detail{deciding: d.detail.deciding}}
			own.receipts = own.room[:0]
			d.detail = &own.detail
		}
		own.receipts = append(own.receipts, receipt{state: stateOf(e.Meter, e.Key), remaining: e.Verdict.Remaining, refillAfter: e.Verdict.RefillAfter})
	}
}

// canDeriveReceipt reports whether [Decision.receiptFor] will find an entry's verdict unaided.
func (d *Decision) canDeriveReceipt(e *driver.Entry, entries []driver.Entry) bool {
	if e.Meter.Identity() == d.detail.deciding.Identity() {
		return e.Verdict.Remaining == d.Remaining && e.Verdict.RefillAfter == d.RefillAfter
	}
	remaining, refillAfter := afterTakingFromFull(e.Meter, e.Cost)
	return e.Verdict.Remaining == remaining && e.Verdict.RefillAfter == refillAfter && !isSum(e, entries)
}

// isSum reports whether an entry's cost may be that of several claims, and so not the estimate
// that any one of them is settled with.
func isSum(e *driver.Entry, entries []driver.Entry) bool {
	for i := range entries {
		if other := &entries[i]; other != e && other.SameState(e) {
			return true
		}
	}
	return false
}

// receiptFor is what the store answered for one limit and key of the decision.
func (d Decision) receiptFor(m *driver.Meter, key string, estimate int64) driver.Receipt {
	r := driver.Receipt{Time: d.at, Degraded: d.Degraded}
	kept := slices.IndexFunc(d.detail.receipts, func(kept receipt) bool { return kept.state == stateOf(m, key) })
	isDeciding := d.detail.token == "" && m.Identity() == d.detail.deciding.Identity()
	switch {
	case kept >= 0:
		r.Remaining = d.detail.receipts[kept].remaining
		r.RefillAfter = d.detail.receipts[kept].refillAfter
	case isDeciding:
		r.Remaining = d.Remaining
		r.RefillAfter = d.RefillAfter
	default:
		r.Remaining, r.RefillAfter = afterTakingFromFull(m, estimate)
	}
	return r
}

// afterTakingFromFull describes a bucket that was full until it was charged the cost.
func afterTakingFromFull(m *driver.Meter, cost int64) (remaining int64, refillAfter time.Duration) {
	p := m.Params()
	if p.Count == 0 {
		return 0, 0
	}
	return max(p.Capacity-cost, 0), time.Duration((p.Period + p.Count - 1) / p.Count)
}
