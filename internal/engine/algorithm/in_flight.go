package algorithm

import (
	"container/list"
	"time"
)

const (
	// LeaseTime is how long a lease lasts unless it is renewed.
	LeaseTime = 10 * time.Second

	// PlaceWait is the RetryAfter of a cost that finds too few places free. Nobody can
	// know when the work that holds them will end.
	PlaceWait = time.Second
)

// NewPlaces returns the parameters of an in-flight limit.
func NewPlaces(count int64) Params { return newParams(KindPlaces, count, count, 0) }

// Leases are the places of one key that lapse unless they are renewed. The invariant is that
// used is the cost of them all.
type Leases struct {
	used int64
	all  *leaseList // nil while there are none
}

// leaseList has its leases in the order of their renewals. They all last equally long, so that is
// also the order of their expiries.
type leaseList struct {
	byID     map[uint64]*list.Element
	byExpiry list.List // of *lease
}

type lease struct {
	id     uint64
	cost   int64
	expiry int64
}

func leaseAt(element *list.Element) *lease { return element.Value.(*lease) }

// Check passes a cost when, with the places that are held under no lease,
//
//	held + leased + cost ≤ count
func (s *Leases) Check(p *Params, now, held, cost int64) Verdict {
	s.Expire(now)
	return PlacesVerdict(p, held+s.used, cost)
}

// Add records a cost under a lease, which then lasts for [LeaseTime].
func (s *Leases) Add(now, cost int64, id uint64) {
	if cost > 0 {
		s.used += cost
		s.addToLease(id, cost, now+int64(LeaseTime))
	}
}

// PlacesVerdict is the answer to a pending cost while some places are used.
func PlacesVerdict(p *Params, used, pending int64) (v Verdict) {
	v.Remaining = max(p.Capacity-used, 0)
	if used > 0 {
		v.RefillAfter = PlaceWait
	}
	switch {
	case pending > p.Capacity:
		v.RetryAfter = Never
	case used+pending > p.Capacity:
		v.RetryAfter = PlaceWait
	}
	return v
}

// Release frees the places of a lease, and reports whether there were any.
func (s *Leases) Release(id uint64) bool {
	element := s.find(id)
	if element != nil {
		s.remove(element)
	}
	return element != nil
}

// Renew has a lease last for [LeaseTime] from now. It reports false for one that has ended.
func (s *Leases) Renew(now int64, id uint64) bool {
	s.Expire(now)
	if s.find(id) == nil {
		return false
	}
	s.addToLease(id, 0, now+int64(LeaseTime))
	return true
}

// Expire frees the places of the leases that have lapsed.
func (s *Leases) Expire(now int64) {
	for s.all != nil && leaseAt(s.all.byExpiry.Front()).expiry <= now {
		s.remove(s.all.byExpiry.Front())
	}
}

// Used is the cost of the places that have not been seen to lapse.
func (s *Leases) Used() int64 { return s.used }

// Expiry is when the last lease lapses, or 0 if there is none.
func (s *Leases) Expiry() int64 {
	if s.all == nil {
		return 0
	}
	return leaseAt(s.all.byExpiry.Back()).expiry
}

func (s *Leases) find(id uint64) *list.Element {
	if s.all == nil {
		return nil
	}
	return s.all.byID[id]
}

func (s *Leases) addToLease(id uint64, cost, expiry int64) {
	if s.all == nil {
		s.all = &leaseList{byID: map[uint64]*list.Element{}}
	}
	element := s.all.byID[id]
	if element == nil {
		element = s.all.byExpiry.PushBack(&lease{id: id})
		s.all.byID[id] = element
	}
	leaseAt(element).cost += cost
	leaseAt(element).expiry = expiry
	s.all.byExpiry.MoveToBack(element)
}

func (s *Leases) remove(element *list.Element) {
	ended := leaseAt(element)
	s.used -= ended.cost
	s.all.byExpiry.Remove(element)
	delete(s.all.byID, ended.id)
	if len(s.all.byID) == 0 {
		s.all = nil
	}
}
