package fleet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weir-go/weir/internal/engine/fairshare"
)

// The methods in this file need the shard's lock.

// worth orders views for eviction.
type worth struct {
	class class
	stake float32 // the part of the limit in use, times the time for which it counts
}

// class is the first thing that orders views for eviction.
type class uint8

const (
	ordinary   class = iota
	unreported       // it has usage or a reset that the store may lack
	spent            // its key has nothing left
	spared           // its limit holds little of the shard
)

func (a worth) compare(b worth) int {
	return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.stake, b.stake))
}

func (v *view) worth(now int64) worth {
	p := v.params()
	used := v.usage.Most(p, now) + v.unreported()
	countsFor := v.usage.Until - now
	var w worth
	if !v.ledger.isEmpty() || v.remembersReset(now) {
		w.class = unreported
		countsFor = max(countsFor, p.Period)
	}
	if used > 0 && used >= p.Capacity {
		w.class = spent
	}
	w.stake = float32(used) / float32(max(p.Capacity, 1)) * float32(max(countsFor, 0))
	return w
}

// bytesByLimit is what the views that matter take, for each limit's identity.
func (s *shard) bytesByLimit(now int64) map[[9]byte]int64 {
	held := map[[9]byte]int64{}
	for v := range s.byID.all {
		if v.matters(now) {
			held[v.state.Meter] += v.bytes
		}
	}
	return held
}

// evict drops the views that are worth least, until a quarter of the shard is free. It
// takes them from the limits that fill the shard, and a view is worth less the more its
// limit holds.
func (s *shard) evict(now int64) {
	type ranked struct {
		worth
		view *view
	}
	ranking := make([]ranked, 0, s.byID.count)
	held := s.bytesByLimit(now)
	threshold := fairshare.Threshold(slices.Collect(maps.Values(held)))
	for v := range s.byID.all {
		if v.requests > 0 || v.holding().isInUse() {
			continue
		}
		w := v.worth(now)
		w.stake *= fairshare.Weight(held[v.state.Meter], s.bytes)
		if held[v.state.Meter] < threshold && v.matters(now) {
			w.class = spared
		}
		ranking = append(ranking, ranked{w, v})
	}
	slices.SortFunc(ranking, func(a, b ranked) int { return a.compare(b.worth) })
	kept := s.byID.count
	for _, r := range ranking {
		if s.bytes <= s.maxBytes-s.maxBytes/4 {
			break
		}
		if r.view.matters(now) {
			s.evicted++
		}
		r.view.drop()
		kept--
	}
	s.removeDropped(kept)
}

// tidy forgets the views and ledgers that say nothing any more, and gives their memory back.
func (s *shard) tidy(now int64) {
	kept := s.byID.count
	for v := range s.byID.all {
		if v.requests > 0 {
			continue
		}
		if v.ledger != nil {
			v.ledger.dropExpired(v.params(), now)
			if v.ledger.isEmpty() && !v.ledger.listed {
				v.ledger = nil
			}
			v.recount()
		}
		if !v.matters(now) && now-v.usage.At >= freshFor {
			v.drop()
			kept--
		}
	}
	if kept < s.byID.count {
		s.removeDropped(kept)
	}
}

// drop takes a view out of its shard's count of bytes. removeDropped must follow.
func (v *view) drop() {
	v.shard.bytes -= v.bytes
	v.bytes = 0
}

func (v *view) isDropped() bool { return v.bytes == 0 }

// current returns the view of the same key that is in the shard. One that has been
// dropped while nothing held it is put back, unless another has taken its place.
func (v *view) current() *view {
	if !v.isDropped() {
		return v
	}
	if successor := v.shard.byID.find(v.id); successor != nil {
		return successor
	}
	if v.ledger != nil {
		v.ledger.listed = false
	}
	v.shard.add(v)
	return v
}

func (s *shard) removeDropped(kept int) {
	s.byID.rebuild(kept, func(v *view) bool { return !v.isDropped() })
	s.due = slices.DeleteFunc(s.due, (*view).isDropped)
}
