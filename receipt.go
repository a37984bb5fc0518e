package weir

import (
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
// A decision therefore keeps a receipt for each bucket that it charged, in one of three places:
//
//   - If it had one limit, its own Remaining and RefillAfter are the receipt.
//   - If it had several, and one of them was a bucket, its detail has a field for that.
//   - Otherwise its detail has a list.

// bucketLevel is how full a bucket was after a decision.
type bucketLevel struct {
	remaining   int64
	refillAfter time.Duration
}

func levelOf(v driver.Verdict) bucketLevel {
	return bucketLevel{remaining: v.Remaining, refillAfter: v.RefillAfter}
}

// receipt is the level of one of several buckets.
type receipt struct {
	state uint64 // see stateOf
	bucketLevel
}

// stateOf tells apart the few states of one decision, in any process.
func stateOf(m *driver.Meter, key string) uint64 { return xxh3.HashStringSeed(key, m.Identity().Lo) }

func isBucket(m *driver.Meter) bool { return m.Params().Kind == algorithm.KindBucket }

func needsReceipt(e *driver.Entry) bool { return isBucket(e.Meter) && e.Op != driver.OpPeek }

// receiptList is the receipts of a decision with several buckets, or of one read from a token.
type receiptList struct {
	receipts []receipt
	room     [2]receipt // so that the usual list is one allocation
	token    string
}

// keepReceipts is for a decision that charged several entries.
func (c *call) keepReceipts(d *Decision, entries []driver.Entry) {
	var level bucketLevel
	buckets := 0
	for i := range entries {
		if e := &entries[i]; needsReceipt(e) {
			level = levelOf(e.Verdict)
			buckets++
		}
	}
	if buckets == 0 {
		return
	}
	own := c.newDetail()
	own.deciding = d.detail.deciding
	d.detail = own
	if buckets == 1 {
		own.hasOneBucket = true
		own.oneBucket = level
		return
	}
	own.list = listReceipts(entries)
}

// newDetail allocates for many decisions at once, as one allocation for each would show in their time.
func (c *call) newDetail() *detail {
	if len(c.spareDetails) == 0 {
		c.spareDetails = make([]detail, 32)
	}
	d := &c.spareDetails[0]
	c.spareDetails = c.spareDetails[1:]
	return d
}

func listReceipts(entries []driver.Entry) *receiptList {
	list := new(receiptList)
	list.receipts = list.room[:0]
	for i := range entries {
		if e := &entries[i]; needsReceipt(e) {
			list.receipts = append(list.receipts, receipt{state: stateOf(e.Meter, e.Key), bucketLevel: levelOf(e.Verdict)})
		}
	}
	return list
}

// receiptFor is what the store answered for one limit and key of the decision.
func (d *Decision) receiptFor(m *driver.Meter, key string, estimate int64) driver.Receipt {
	r := driver.Receipt{Time: d.at, Degraded: d.Degraded}
	if isBucket(m) {
		level := d.levelOf(m, key, estimate)
		r.Remaining = level.remaining
		r.RefillAfter = level.refillAfter
	}
	return r
}

func (d *Decision) levelOf(m *driver.Meter, key string, estimate int64) bucketLevel {
	switch {
	case d.detail.hasOneBucket:
		return d.detail.oneBucket
	case d.detail.list != nil:
		for _, kept := range d.detail.list.receipts {
			if kept.state == stateOf(m, key) {
				return kept.bucketLevel
			}
		}
	case m.Identity() == d.detail.deciding.Identity():
		return bucketLevel{remaining: d.Remaining, refillAfter: d.RefillAfter}
	}
	// The bucket is new to the limiter since the decision. It holds this cost at the least.
	p := m.Params()
	return bucketLevel{remaining: max(p.Capacity-estimate, 0), refillAfter: time.Duration((p.Period + p.Count - 1) / max(p.Count, 1))}
}
