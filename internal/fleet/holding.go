package fleet

import (
	"time"

	"github.com/weir-go/weir/internal/engine/algorithm"
)

// remembersOthersFor is how long a node keeps a figure of the places that others hold.
const remembersOthersFor = int64(time.Hour)

// holding is a node's account of its places under one in-flight limit and key. The view's lock
// guards it.
//
// The store has one count for each node, which takes raise and releases lower. Whenever the node
// may have lost track of that count, it starts a new epoch: the first entry of that epoch to
// reach the store replaces the count with the base, and entries of earlier epochs are [Behind].
//
// The invariant is that the count will be declared, if every entry of this epoch that is under
// way runs and passes. It should be held + asked. Any difference, as after a caller has left or
// the outage policy has decided, is sent with the next request on the view.
type holding struct {
	held  int64 // by callers who were allowed
	asked int64 // by takes that are under way

	epoch    int64
	base     int64
	declared int64
	isUnsure bool   // no entry that carried the base is known to have run
	claims   uint32 // how many have been entered

	// These are from the latest reply.
	seenAt     int64
	seenOwn    int64
	seenOthers int64

	// lent has the leases that the outage policy has granted, of which the store knows nothing.
	lent algorithm.Leases
}

// holding is nil unless the view is of an in-flight limit, and has an account.
func (v *view) holding() *holding {
	if v.ledger == nil {
		return nil
	}
	return v.ledger.places
}

func (f *Fleet) openHolding(v *view) *holding {
	l := v.openLedger()
	if l.places == nil {
		l.places = &holding{epoch: f.lease.currentEpoch()}
	}
	return l.places
}

// enter brings the account into an epoch. The base counts the takes that are under way, so the
// store has too much for a moment if they fail, and never too little.
func (h *holding) enter(epoch int64) {
	if h.epoch == epoch {
		return
	}
	h.epoch = epoch
	h.base = h.held + h.asked
	h.declared = h.base
	h.isUnsure = true
}

// surplus is how much more the store counts than it should. It can be negative.
func (h *holding) surplus() int64 { return h.declared - h.held - h.asked }

// hasUnsent is false for a nil account, and so are the next three.
func (h *holding) hasUnsent() bool { return h != nil && (h.isUnsure || h.surplus() != 0) }

// isInUse reports whether places would be lost or leaked without the account.
func (h *holding) isInUse() bool {
	return h != nil && (h.held+h.asked+h.lent.Used() > 0 || h.hasUnsent())
}

func (h *holding) matters() bool { return h.isInUse() || (h != nil && h.seenOthers > 0) }

// isUndeclaredIn reports whether the store may lack the account's places in an epoch.
func (h *holding) isUndeclaredIn(epoch int64) bool {
	return h.isInUse() && (h.epoch < epoch || h.isUnsure)
}

// see takes in the store's answer, unless a later one has come first.
func (h *holding) see(usage algorithm.Usage, isOwn bool) {
	if usage.At < h.seenAt {
		return
	}
	h.seenAt = usage.At
	if isOwn {
		h.seenOwn = max(usage.Current, 0)
	}
	h.seenOthers = max(usage.Used-h.seenOwn, 0)
}

func (h *holding) dropExpired(now int64) {
	h.lent.Expire(now)
	if now-h.seenAt >= remembersOthersFor {
		h.seenOthers = 0
	}
}

// share is how many more places the node may give out in an outage: those that it had, as they
// are released, and its share of those that were free. If 2 of 10 were its own and 2 were
// another's, then one of three nodes may hold 4.
//
// So that a large cost can pass at all, a node that has taken none of its share may give one
// request all that was free.
func (h *holding) share(capacity, nodes, cost int64) int64 {
	own := h.held + h.lent.Used()
	all := capacity - h.seenOthers - own
	free := max(capacity-h.seenOthers-h.seenOwn, 0)
	share := min(h.seenOwn+(free+nodes-1)/nodes-own, all)
	if own <= h.seenOwn && share < cost && cost <= all {
		return cost
	}
	return share
}
