package fleet

import (
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

const (
	// freshFor is how long hybrid mode acts on a reply.
	freshFor = int64(10 * time.Second)

	// contestedFor is how long a view that was found behind sends its whole figure
	// with each request. On a key with many refunds, that saves a round trip for each.
	contestedFor = int64(10 * time.Second)
)

// view is what a node knows of one key under one limit. Its shard's lock guards it.
//
// The cost that counts against the key is at least what usage says, and what the
// ledger has not reported yet, unless another node has given some back.
type view struct {
	// What each decision touches comes first, to spare the cache.
	id             viewID
	state          StateID
	meter          *driver.Meter // the limit of the latest reply or degraded decision, under no name
	ledger         *ledger       // nil until the node spends without asking
	asking         int64         // the cost of the open requests
	requests       int32         // open ones; they keep the view from being evicted
	replies        uint32
	contestedUntil int64

	// These are from the latest reply.
	usage        algorithm.Usage // its At is 0 if there has been none
	refillAt     int64
	refusedCost  int64 // this cost, or a higher one, is refused
	refusedUntil int64 // until this time

	resetAt int64 // when this node last reset the key
	shard   *shard
	bytes   int64 // as the shard has counted them; 0 once it is dropped
}

func (v *view) params() *algorithm.Params { return v.meter.Params() }

// unreported is the cost that the node has admitted, and the store may not have.
func (v *view) unreported() int64 {
	if v.ledger == nil {
		return 0
	}
	return v.ledger.unreported
}

// left is what the store said was left, less all that the node has admitted or asked
// for since. Time can only have added to it.
func (v *view) left(p *algorithm.Params) int64 {
	return p.Capacity - v.usage.Used - v.unreported() - v.asking
}

// knownWait is how much longer the store has said that a cost must wait, or 0.
func (v *view) knownWait(cost, now int64) time.Duration {
	if cost < v.refusedCost {
		return 0
	}
	return time.Duration(max(v.refusedUntil-now, 0))
}

// hasLimitOf reports whether two meters of one identity also have one count and burst.
func (v *view) hasLimitOf(m *driver.Meter) bool {
	own := v.params()
	other := m.Params()
	return own.Count == other.Count && own.Capacity == other.Capacity
}

// update takes in the store's answer to an entry, unless a later one has come first.
// The view had had repliesBefore replies when the entry was sent. An overdue answer is one
// whose caller the policy has answered already.
func (v *view) update(e *Entry, repliesBefore uint32, overdue bool) {
	if e.Op == driver.OpReset {
		v.resetAt = e.Usage.At
	}
	overtaken := v.replies != repliesBefore && !e.follows(v.usage)
	if overtaken || e.Meter.Params().Count == 0 {
		return
	}
	if !v.hasLimitOf(e.Meter) {
		v.meter = v.shard.meterOf(e.Meter.Limit())
	}
	if v.ledger != nil && v.ledger.share != nil {
		v.renewShare(e.Usage, overdue)
	}
	v.replies++
	v.usage = e.Usage
	v.refillAt = after(e.Usage.At, e.Verdict.RefillAfter)
	v.noteRefusal(e)
}

// noteRefusal remembers which cost the store's answer rules out, and until when.
func (v *view) noteRefusal(e *Entry) {
	refused := e.Verdict.RetryAfter > 0 && e.Verdict.RetryAfter != weir.Never
	switch {
	case refused && e.Op.Checks():
		v.refusedCost = e.Cost
		v.refusedUntil = after(e.Usage.At, e.Verdict.RetryAfter)
	case e.Verdict.Remaining == 0:
		v.refusedCost = 1
		v.refusedUntil = v.refillAt
	default:
		v.forgetRefusal()
	}
}

// forgetRefusal is for when the wait that the store named may have become too long.
func (v *view) forgetRefusal() { v.refusedUntil = 0 }

// follows reports whether the entry ran after the one that gave an earlier figure.
// Within one instant, usage grows unless something is given back.
func (e *Entry) follows(earlier algorithm.Usage) bool {
	if e.Usage.At != earlier.At {
		return e.Usage.At > earlier.At
	}
	return e.Op.GivesBack() || e.Usage.Used >= earlier.Used
}

// after is the time t + d, held to a century so that it cannot overflow.
func after(t int64, d time.Duration) int64 { return t + int64(min(d, 100*weir.MaxPeriod)) }

// remembersReset reports whether another node could still hold a figure from before
// this node's reset.
func (v *view) remembersReset(now int64) bool {
	return v.resetAt > 0 && now-v.resetAt < v.params().Memory()
}

// matters reports whether the view knows anything that a new one would not.
func (v *view) matters(now int64) bool {
	return v.usage.Most(v.params(), now) > 0 || v.remembersReset(now) || !v.ledger.isEmpty()
}
