package table

import "github.com/weir-go/weir/internal/engine/algorithm"

// placesByID holds a shard's states of in-flight limits. They stand for work that is running, so
// they are never evicted or saved, and do not count towards the cap. A state with no place in use
// is dropped when its slot is needed, or in a sweep.
type placesByID struct{ hashTable[algorithm.Places] }

// Places returns the state of id under an in-flight limit. The pointer is good until the next
// call. The shard must be locked.
func (t *Table) Places(s *Shard, id ID, now int64) *algorithm.Places {
	state := s.places.find(id)
	if state != nil {
		return state
	}
	if s.places.count >= s.places.capacity() {
		t.makeRoomForPlaces(&s.places, now)
	}
	return s.places.insert(id)
}

// HeldPlaces is [Table.Places] for a state that has a place in use.
func (s *Shard) HeldPlaces(id ID) *algorithm.Places { return s.places.find(id) }

// makeRoomForPlaces leaves at least half of the slots free, so that it takes a constant time for each key.
func (t *Table) makeRoomForPlaces(p *placesByID, now int64) {
	p.dropUnused(now)
	if p.count >= p.capacity()/2 {
		p.resize(groupsFor(3 * p.count))
		t.sweepBy(now+sweepLatest, now)
	}
}

func (p *placesByID) dropUnused(now int64) {
	p.purge(func(s *slot[algorithm.Places]) bool {
		s.state.Expire(now)
		return s.state.Used() == 0
	})
}

// sweep gives back the memory of places that are no longer held, and returns when to sweep again.
func (p *placesByID) sweep(now int64) (due int64) {
	p.dropUnused(now)
	if p.count == 0 {
		p.resize(0)
		return noSweep
	}
	if p.count < p.capacity()/8 {
		p.resize(groupsFor(3 * p.count))
	}
	return now + sweepLatest
}
