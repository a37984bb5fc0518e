package fleet

import (
	"github.com/weir-go/weir/internal/engine/algorithm"
)

// report is the part of a ledger that one request carries.
type report struct {
	runs      runs
	refunds   []refund
	uncertain runs
	baseline  algorithm.Usage
}

// takeReport moves what the ledger has to send into a report.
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

// endReport takes back what the store did not get. known is the figure that the view
// had when the report was taken.
func (l *ledger) endReport(r *report, outcome Outcome, known algorithm.Usage) {
	switch outcome {
	case Ran:
		l.unreported -= r.runs.cost() + r.uncertain.cost()
	case Unknown:
		// A refund that may have run is dropped, which leaves too much charged, never too little.
		l.addUncertain(r.runs, known)
		l.addUncertain(r.uncertain, r.baseline)
	case NotRun, Behind, Late:
		l.runs.add(r.runs...)
		l.refunds = append(l.refunds, r.refunds...)
		l.addUncertain(r.uncertain, r.baseline)
	}
}
