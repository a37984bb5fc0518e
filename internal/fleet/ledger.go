package fleet

import (
	"slices"

	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

const (
	// maxAmendments is the most entries that one view adds to a request: a restore, an
	// ensure, its runs, and some refunds. Further refunds go with the next request.
	maxAmendments = 2 + maxRuns + maxRefundsSent

	maxRefundsSent = 14
)

// ledger is what a node owes the store for one view.
//
// Each cost that the node admitted without asking is in exactly one place: in runs,
// until a request carries it; with a carrier, until its outcome is known; or in
// uncertain, if it never will be. unreported is the sum of all three.
type ledger struct {
	runs       runs
	refunds    []refund
	uncertain  runs
	baseline   algorithm.Usage // a figure that holds none of the uncertain cost
	unreported int64

	// A claim carries cost in its report, or as its own entry if the policy has admitted
	// that. It is listed once for each.
	carriers []*claim
	share    *share // nil unless an outage has spent from the view's figure
	listed   bool   // among its shard's views that are due
}

// refund is one that could not be made when it was asked for.
type refund struct {
	Cost    int64
	Earlier driver.Receipt
}

// isEmpty is true for a nil ledger too.
func (l *ledger) isEmpty() bool {
	if l == nil {
		return true
	}
	return !l.hasNews() && len(l.carriers) == 0 && l.share == nil
}

// hasNews reports whether there is anything to send. A nil ledger has nothing.
func (l *ledger) hasNews() bool {
	return l != nil && len(l.runs)+len(l.refunds)+len(l.uncertain) > 0
}

// dropExpired forgets what no longer counts.
func (l *ledger) dropExpired(p *algorithm.Params, now int64) {
	l.dropExpiredRuns(p, now)
	if l.share != nil && l.share.usage(p, now).Used == 0 {
		l.share = nil
	}
}

func (l *ledger) dropExpiredRuns(p *algorithm.Params, now int64) {
	l.unreported -= l.runs.dropExpired(p, now)
	l.unreported -= l.uncertain.dropExpired(p, now)
}

// spend notes a cost that the node has admitted.
func (l *ledger) spend(p *algorithm.Params, cost, now int64) {
	cost = min(cost, algorithm.MaxUsed-l.unreported)
	if last := len(l.runs) - 1; last >= 0 && l.runs[last].takes(now) {
		l.runs[last].Cost += cost
		l.runs[last].To = max(l.runs[last].To, now)
	} else {
		if len(l.runs) == maxRuns {
			l.dropExpiredRuns(p, now)
		}
		l.runs.add(newRun(p, cost, now))
	}
	l.unreported += cost
}

// unspend takes a refund out of the run that holds its cost, if that has not been sent.
func (l *ledger) unspend(e *driver.Entry) bool {
	i := l.runs.holding(e)
	if i < 0 {
		return false
	}
	l.runs[i].Cost -= e.Cost
	l.unreported -= e.Cost
	return true
}

// doubt keeps runs that the store may or may not have. They are not in the baseline.
func (l *ledger) doubt(doubted runs, baseline algorithm.Usage) {
	if len(doubted) == 0 {
		return
	}
	if len(l.uncertain) > 0 {
		baseline = earlier(baseline, l.baseline)
	}
	l.baseline = baseline
	l.uncertain.add(doubted...)
}

func earlier(a, b algorithm.Usage) algorithm.Usage {
	if b.At < a.At {
		return b
	}
	return a
}

// dropCarrier removes one mention of a claim.
func (l *ledger) dropCarrier(c *claim) {
	i := slices.Index(l.carriers, c)
	l.carriers = slices.Delete(l.carriers, i, i+1)
}

// report is the part of a ledger that one request carries.
type report struct {
	runs      runs
	refunds   []refund
	uncertain runs
	baseline  algorithm.Usage
}

// takeReport moves the ledger's news into a report.
func (l *ledger) takeReport() *report {
	sent := min(len(l.refunds), maxRefundsSent)
	r := &report{runs: l.runs, refunds: l.refunds[:sent:sent], uncertain: l.uncertain, baseline: l.baseline}
	l.runs = nil
	l.uncertain = nil
	l.refunds = l.refunds[sent:]
	if len(l.refunds) == 0 {
		l.refunds = nil
	}
	return r
}

// endReport takes back what the store did not get. The view's figure was known when
// the report left.
func (l *ledger) endReport(r *report, outcome Outcome, known algorithm.Usage) {
	switch outcome {
	case Ran:
		l.unreported -= r.runs.cost() + r.uncertain.cost()
	case Unknown:
		// A refund that may have run is dropped, which leaves too much charged, never too little.
		l.doubt(r.runs, known)
		l.doubt(r.uncertain, r.baseline)
	default:
		l.runs.add(r.runs...)
		l.refunds = append(l.refunds, r.refunds...)
		l.doubt(r.uncertain, r.baseline)
	}
}
