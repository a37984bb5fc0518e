package fleet

import "github.com/weir-go/weir/driver"

// These are the operations that the fleet adds to those of package driver. The methods
// below tell a backend how to treat each.
const (
	// OpReport records Cost as of Earlier.Time, if it would still count.
	OpReport = driver.OpRenew + 1 + iota

	// OpRestore raises a state that has lost usage. The state should have at least
	// Least of the usage that is Known, less what has been refunded since, unless it
	// has been reset since. If it has less, Lost is set, and it is raised to Cost.
	// The figures of several nodes raise it to the greatest, never to the sum.
	//
	// If the store has forgotten the reset that this node made at ResetAt, it drops
	// the usage from before that time, and takes no figure from then any more. It must
	// remember each reset for the limit's Memory.
	OpRestore

	// OpEnsure raises a state to Least, with the same regard for refunds and resets
	// since Known.At. It stands in for a report that may have run, which cannot be
	// sent again. Cost that it adds to a log expires at Known.Until.
	OpEnsure
)

// Raises reports whether the entry raises its state to a figure that the node knows.
func (e *Entry) Raises() bool { return e.Op == OpRestore || e.Op == OpEnsure }

// HasResults reports whether the backend fills in the entry's Verdict and Usage. It does
// for the operations of package driver.
func (e *Entry) HasResults() bool { return e.Op != OpReport && !e.Raises() }

// Amends reports whether the entry is applied ahead of every check of its request. All
// entries of rate limits are, but for takes, peeks and charges.
func (e *Entry) Amends() bool { return !e.Op.Checks() && !spends(e.Op) && e.Places == nil }

// UsesHistory reports whether the entry reads or changes what the store remembers of its
// state's refunds, resets and losses.
func (e *Entry) UsesHistory() bool { return e.Op.GivesBack() || e.Raises() }

// spends reports whether an operation records its cost if its group passes.
func spends(op driver.Op) bool { return op.Records(true) }

// amendsLease reports whether an operation is on places that have been taken.
func amendsLease(op driver.Op) bool { return op == driver.OpRelease || op == driver.OpRenew }

// movesCost reports whether an entry records or gives back some cost, given whether its
// group passes.
func movesCost(e *driver.Entry, passes bool) bool {
	return e.Cost > 0 && (e.Op.Records(passes) || e.Op.GivesBack())
}
