package table

import (
	"sync/atomic"

	"github.com/weir-go/weir/internal/engine/algorithm"
)

// Places is the state of one key under an in-flight limit. It stands for work that is running,
// so it is never evicted or saved, and does not count towards the cap.
//
// It is in one of three states:
//
//	open    Places may be taken without the shard's lock.
//	leased  It has leases, so places are taken only under the lock.
//	closed  A call is acting on it under the lock, or the table has dropped it.
//
// Places are released without the lock in all three.
type Places struct {
	held atomic.Int64 // by this process, plus the marks of its state

	// Leases hold places for other processes. The shard's lock guards them.
	Leases algorithm.Leases
}

const (
	leasedMark = 1 << 61
	closedMark = 1 << 62
)

// TryTake takes places if they are free, and needs no lock. It reports false, and has decided
// nothing, unless the state is open and the cost can fit.
func (s *Places) TryTake(p *algorithm.Params, cost int64) (v algorithm.Verdict, isOpen bool) {
	if cost > p.Capacity { // a call finds out what remains
		return v, false
	}
	// The first try guesses that none are held. It gets the cache line for writing at once, where a
	// load would have to fetch it from another core twice.
	for held := int64(0); held < leasedMark; held = s.held.Load() {
		if held+cost > p.Capacity {
			return algorithm.PlacesVerdict(p, held, cost), true
		}
		taken := s.held.CompareAndSwap(held, held+cost)
		if taken {
			return algorithm.PlacesVerdict(p, held+cost, 0), true
		}
	}
	return v, false
}

// Add changes the places that this process holds. To raise them, the state must be closed.
func (s *Places) Add(cost int64) { s.held.Add(cost) }

// Close returns the places that this process holds, which can then only fall. The shard must be
// locked until [Places.Reopen].
func (s *Places) Close() (held int64) { return s.held.Or(closedMark) &^ (closedMark | leasedMark) }

// Reopen leaves the state open or leased.
func (s *Places) Reopen() {
	s.markLeases()
	s.held.And(^closedMark)
}

func (s *Places) markLeases() {
	if s.Leases.Used() > 0 {
		s.held.Or(leasedMark)
	} else {
		s.held.And(^leasedMark)
	}
}

// dropIfUnused reports whether it has closed the state for good. The shard must be locked.
func (s *Places) dropIfUnused(now int64) bool {
	s.Leases.Expire(now)
	s.markLeases()
	return s.held.CompareAndSwap(0, closedMark)
}
