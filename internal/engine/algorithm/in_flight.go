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

	// NoLease stands for places that are held until they are released, however long that takes.
	NoLease uint64 = 0
)

// NewPlaces returns the parameters of an in-flight limit.
func NewPlaces(count int64) Params { return newParams(KindPlaces, count, count, 0) }

// Places is the state of an in-flight limit. The invariant is that used is the cost of all
// leases, plus that of the places which are held under [NoLease].
type Places struct {
	used   int64
	leases *leases // nil while there are none
}

// leases all last equally long, so the order of their renewals is that of their expiries.
type leases struct {
	byID     map[uint64]*list.Element
	byExpiry list.List // of *lease
}

type lease struct {
	id     uint64
	cost   int64
	expiry int64
}

func leaseAt(element *list.Element) *lease { return element.Value.(*lease) }

// Step passes a cost when, of the places that are held now,
//
//	used + cost ≤ count
//
// It records the cost under a lease, which then lasts for [LeaseTime].
func (s *Places) Step(p *Params, now, cost int64, mode Mode, id uint64) Verdict {
	s.Expire(now)
	pending := cost
	if p.Records(cost, mode) && mode.records(s.used+cost <= p.Capacity) {
		s.used += cost
		pending = 0
		if id != NoLease {
			s.addToLease(id, cost, now+int64(LeaseTime))
		}
	}
	return PlacesVerdict(p, s.used, pending)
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

// Release frees all places of a lease, or under NoLease as many as cost. It reports whether
// there were any.
func (s *Places) Release(cost int64, id uint64) bool {
	if id == NoLease {
		wasUsed := s.used > 0
		s.used = max(s.used-cost, 0)
		return wasUsed
	}
	element := s.find(id)
	if element != nil {
		s.remove(element)
	}
	return element != nil
}

// Renew has a lease last for [LeaseTime] from now. It reports false for one that has ended.
func (s *Places) Renew(now int64, id uint64) bool {
	s.Expire(now)
	if s.find(id) == nil {
		return false
	}
	s.addToLease(id, 0, now+int64(LeaseTime))
	return true
}

// Expire frees the places of the leases that have lapsed.
func (s *Places) Expire(now int64) {
	for s.leases != nil && leaseAt(s.leases.byExpiry.Front()).expiry <= now {
		s.remove(s.leases.byExpiry.Front())
	}
}

// Used is the cost of the places that were held at the last step.
func (s *Places) Used() int64 { return s.used }

// Expiry is when the last lease lapses, or 0 if there is none.
func (s *Places) Expiry() int64 {
	if s.leases == nil {
		return 0
	}
	return leaseAt(s.leases.byExpiry.Back()).expiry
}

func (s *Places) find(id uint64) *list.Element {
	if s.leases == nil {
		return nil
	}
	return s.leases.byID[id]
}

func (s *Places) addToLease(id uint64, cost, expiry int64) {
	if s.leases == nil {
		s.leases = &leases{byID: map[uint64]*list.Element{}}
	}
	element := s.leases.byID[id]
	if element == nil {
		element = s.leases.byExpiry.PushBack(&lease{id: id})
		s.leases.byID[id] = element
	}
	leaseAt(element).cost += cost
	leaseAt(element).expiry = expiry
	s.leases.byExpiry.MoveToBack(element)
}

func (s *Places) remove(element *list.Element) {
	ended := leaseAt(element)
	s.used -= ended.cost
	s.leases.byExpiry.Remove(element)
	delete(s.leases.byID, ended.id)
	if len(s.leases.byID) == 0 {
		s.leases = nil
	}
}
