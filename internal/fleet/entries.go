package fleet

import (
	"slices"
	"time"

	"github.com/weir-go/weir/driver"
)

// validFor is how long after it was made up a batch may still run. A batch that was
// held up in a paused server or a broken network then changes nothing, and what the
// views say must count is sure to count whenever it runs.
const validFor = 2 * time.Second

// addEntries turns the request's call into entries for the backend, behind the
// amendments of its views. It needs the shards' locks.
func (r *Request) addEntries() {
	var restored []*view
	for i := range r.claims {
		c := &r.claims[i]
		c.replies = c.view.replies
		c.known = c.view.usage
		if !r.carries() || slices.Contains(restored, c.view) {
			continue
		}
		if r.restores(c.view) {
			restore := c.amendment(OpRestore)
			restore.ResetAt = c.view.resetAt
			r.Entries = append(r.Entries, restore)
			restored = append(restored, c.view)
		}
		if c.view.ledger.hasNews() {
			c.view.ledger.dropExpiredRuns(c.view.params(), r.fleet.clock.now())
			c.report = c.view.ledger.takeReport()
			c.view.ledger.carriers = append(c.view.ledger.carriers, c)
			r.addReport(c)
		}
	}
	for i := range r.claims {
		c := &r.claims[i]
		e := c.entry
		entry := Entry{State: c.view.state, Meter: e.Meter, Op: e.Op, Group: e.Group, Cost: e.Cost, Earlier: e.Earlier}
		entry.WasReported = r.fleet.mayHaveReported(e.Earlier)
		entry.Observes = r.isRefresh
		if e.Op != driver.OpReset && !slices.Contains(restored, c.view) {
			entry.Known = c.known
		}
		r.Entries = append(r.Entries, entry)
	}
}

// restores reports whether the request sends a view's whole figure. Otherwise it sends
// only the least that must be in use, which costs the store next to nothing to check.
func (r *Request) restores(v *view) bool {
	isRoutineReport := v.ledger.hasNews() && v.ledger.share == nil
	if r.isRefresh && !isRoutineReport {
		return true
	}
	return r.fleet.doubts(v)
}

// doubts reports whether the store may have less than the view's figure.
func (f *Fleet) doubts(v *view) bool {
	at := v.usage.At
	return at > 0 && at < max(v.contestedUntil, f.checker.doubtBefore.Load())
}

// mayHaveReported reports whether a node may have made a decision on its own.
func (f *Fleet) mayHaveReported(decision driver.Receipt) bool {
	return decision.Degraded || f.config.Hybrid
}

func (c *claim) amendment(op driver.Op) Entry {
	e := Entry{State: c.view.state, Meter: c.entry.Meter, Op: op}
	if op == OpRestore {
		e.Known = c.known
	}
	return e
}

func (r *Request) addReport(c *claim) {
	if len(c.report.uncertain) > 0 {
		ensure := c.amendment(OpEnsure)
		ensure.Known = c.report.baseline
		ensure.uncertain = c.report.uncertain
		r.Entries = append(r.Entries, ensure)
	}
	for _, run := range c.report.runs {
		report := c.amendment(OpReport)
		report.Cost = run.Cost
		report.Earlier.Time = run.To
		r.Entries = append(r.Entries, report)
	}
	for _, pending := range c.report.refunds {
		refund := c.amendment(driver.OpRefund)
		refund.Cost = pending.Cost
		refund.Earlier = pending.Earlier
		refund.WasReported = r.fleet.mayHaveReported(pending.Earlier)
		r.Entries = append(r.Entries, refund)
	}
}

// age works out what counts of the known usage, for a batch that runs between now and
// its deadline.
func (e *Entry) age(now, deadline int64) {
	p := e.Meter.Params()
	e.Least = e.Known.Least(p, deadline)
	switch e.Op {
	case OpRestore:
		e.Cost = e.Known.Most(p, now)
		if deadline-e.ResetAt >= p.Memory() { // the store may rightly have forgotten it
			e.ResetAt = 0
		}
	case OpEnsure:
		if e.Least == 0 { // refunds and resets from before the runs do not matter then
			e.Known.At = e.uncertain[0].From
		}
		for _, r := range e.uncertain {
			alone := r.usage(p)
			e.Least += alone.Least(p, deadline)
			e.Known.Until = max(e.Known.Until, alone.Until)
		}
	}
}
