package weir

import (
	"context"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weir-go/weir/internal/algorithm"
)

// Settle corrects the estimate that decision d charged to key, once the actual
// cost is known. Call it at most once for each claim of a decision, unless that decision
// comes from [Limiter.ParseToken].
//
// A higher cost is charged now, and may overdraw. A lower one gives back only what
// still counts: nothing from a window that has ended, nothing that a bucket has
// had the time to refill, and from a leaky bucket only the tail of the queue.
// Settle does nothing for a decision that charged nothing.
func (l *Limiter) Settle(ctx context.Context, d Decision, key string, estimate, actual int64) error {
	switch {
	case estimate < 0 || actual < 0:
		return fmt.Errorf("%w: got an estimate of %d and an actual cost of %d", ErrNegativeCost, estimate, actual)
	case !d.charged:
		return nil
	case d.basis != nil && d.basis.token != "":
		return l.once(ctx, d.basis.token, func(ctx context.Context) error { return l.correct(ctx, d, key, estimate, actual) })
	}
	return l.correct(ctx, d, key, estimate, actual)
}

func (l *Limiter) correct(ctx context.Context, d Decision, key string, estimate, actual int64) error {
	if actual == estimate {
		return nil
	}
	if actual > estimate {
		_, err := l.Charge(ctx, key, actual-estimate)
		return err
	}
	return l.giveBack(ctx, key, func(e *Entry) {
		e.Op, e.Cost, e.Earlier = OpRefund, min(estimate-actual, algorithm.MaxUsed), d.receipt(e.Meter, key, estimate)
	})
}

// giveBack sends the store one entry for each limit, and then lets the key's
// waiters try again.
func (l *Limiter) giveBack(ctx context.Context, key string, fill func(*Entry)) error {
	p := plans.Get().(*plan)
	defer p.release()
	for i, b := range l.limits {
		p.Entries = append(p.Entries, Entry{Meter: b.meter, Key: key})
		fill(&p.Entries[i])
	}
	if err := l.store.Decide(ctx, &p.Call); err != nil {
		return err
	}
	waiting.nudge(l.lineOf(key))
	return nil
}

// receipt is how full one bucket was after a decision, which bounds its refund.
type receipt struct {
	state       uint64 // see stateOf
	remaining   int64
	refillAfter time.Duration
}

// stateOf tells apart the few states of one decision, in any process.
func stateOf(m *Meter, key string) uint64 { return xxh3.HashStringSeed(key, m.digest.Lo) }

// keepReceipts allocates, so it leaves out a token bucket that was charged 1:
// without its receipt such a refund is short by less than one token.
func (d *Decision) keepReceipts(entries []Entry) {
	var kept *keptBasis
	for i := range entries {
		e := &entries[i]
		if p := &e.Meter.params; p.Kind != algorithm.KindBucket || e.Op == OpPeek || e.Cost <= 1 && !p.Queue {
			continue
		}
		if kept == nil {
			kept = new(keptBasis)
			kept.meter, kept.receipts = d.basis.meter, kept.room[:0]
			d.basis = &kept.basis
		}
		kept.receipts = append(kept.receipts, receipt{stateOf(e.Meter, e.Key), e.Verdict.Remaining, e.Verdict.RefillAfter})
	}
}

// keptBasis makes one allocation do for the usual number of receipts.
type keptBasis struct {
	basis
	room [2]receipt
}

// receipt is what the store answered for one limit and key of the decision.
func (d Decision) receipt(m *Meter, key string, estimate int64) Receipt {
	r := Receipt{Time: d.at, Degraded: d.Degraded}
	if d.basis.sole && d.basis.meter.digest == m.digest {
		r.Remaining, r.RefillAfter = d.Remaining, d.RefillAfter
		return r
	}
	for _, kept := range d.basis.receipts {
		if kept.state == stateOf(m, key) {
			r.Remaining, r.RefillAfter = kept.remaining, kept.refillAfter
			return r
		}
	}
	// At the least, the bucket held this cost.
	if count := time.Duration(m.limit.count); count > 0 {
		r.Remaining, r.RefillAfter = max(m.limit.Burst()-estimate, 0), (m.limit.period+count-1)/count
	}
	return r
}
