package fleet

import (
	"slices"
	"time"

	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

// repeatRefusalFor is how long hybrid mode repeats a refusal without asking, and so
// how late a node can be to see another's refund or reset.
const repeatRefusalFor = int64(time.Second)

// slack is the cost that a node may hold unreported for one key while the store is
// well. A queue has none, because its delays come from the shared state, and nor have places.
func (f *Fleet) slack(p *algorithm.Params) int64 {
	if !f.config.Hybrid || p.Queue || p.Kind == algorithm.KindPlaces {
		return 0
	}
	return max(min(p.Count, p.Capacity), 0) / 50
}

// decideWithinSlack decides a call without the store, and reports whether it could.
func (f *Fleet) decideWithinSlack(call *driver.Call) bool {
	locations := f.views.appendLocations(make([]location, 0, 4), call.Entries)
	shards := make(shardSet, 0, 4).withLocations(locations)
	views := make([]*view, 0, 4)
	now := f.clock.now()
	lastFailure := f.checker.doubtBefore.Load()
	shards.lock()
	for i := range call.Entries {
		e := &call.Entries[i]
		v := locations[i].find()
		// After a failure, a figure is acted on only as the outage policy does.
		usable := v != nil && v.usage.At >= lastFailure && !slices.Contains(views, v)
		answered := false
		if usable {
			answered = v.answerWithin(f.slack(e.Meter.Params()), e, now)
		}
		if !answered {
			shards.unlock()
			return false
		}
		views = append(views, v)
	}

	call.Time = now
	i := 0
	for e, passes := range call.Passes {
		if movesCost(e, passes) {
			f.record(views[i], e, now)
			e.Verdict.Remaining -= e.Cost
		}
		i++
	}
	shards.trimAndUnlock(&f.clock)
	return true
}

// answerWithin fills in an entry's verdict, and reports whether the view could tell
// it. It runs no algorithm: it spends only what the store last said was left.
func (v *view) answerWithin(slack int64, e *driver.Entry, now int64) bool {
	switch {
	case slack == 0 || e.Op == driver.OpReset:
		return false
	case v.ledger != nil && v.ledger.share != nil:
		return false // an outage has spent from this figure
	case e.Op == driver.OpRefund:
		return v.ledger != nil && v.ledger.runs.holding(e) >= 0
	case now >= v.staleAt() || !v.hasLimitOf(e.Meter):
		return false
	}

	left := v.left(v.params())
	e.Verdict = driver.Verdict{Remaining: max(left, 0), RefillAfter: time.Duration(max(v.refillAt-now, 0))}
	// With nothing left, the store alone knows whether the key is overdrawn, and so
	// refuses even a cost of 0.
	fits := max(e.Cost, 1) <= left
	withinSlack := e.Op == driver.OpPeek || v.unreported()+e.Cost <= slack
	if fits && withinSlack {
		return true
	}
	if e.Op == driver.OpCharge || e.Cost != v.refusedCost || now-v.usage.At >= repeatRefusalFor {
		return false
	}
	e.Verdict.RetryAfter = v.knownWait(e.Cost, now)
	return e.Verdict.RetryAfter > 0
}

// staleAt is when hybrid mode stops acting on the view's figure: after freshFor, or
// when the figure's window ends.
func (v *view) staleAt() int64 {
	staleAt := v.usage.At + freshFor
	switch v.params().Kind {
	case algorithm.KindWindow:
		return min(staleAt, v.usage.Until)
	case algorithm.KindCounter:
		return min(staleAt, v.usage.Until-v.params().Period)
	}
	return staleAt
}
