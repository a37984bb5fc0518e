package table

import "sync/atomic"

// unusedPlacesKept is about how many keys without a place a shard keeps between sweeps, so that
// a key which comes again soon needs no lock and no allocation.
const unusedPlacesKept = 256

// placesIndex finds a shard's [Places] without its lock. It is a hash table with linear probing,
// at most half full. Under the lock, a free slot is filled, or all slots are replaced.
type placesIndex struct {
	slots atomic.Pointer[placeSlots]
	count int
}

// placeSlots has a length that is a power of two.
type placeSlots []placeSlot

// placeSlot has the ID, so that a search reads no cache line that another core writes. The ID is
// set before the state, and neither changes afterwards.
type placeSlot struct {
	id    ID
	state atomic.Pointer[Places]
}

// probe returns the slot that has id, or the free one where it belongs.
func (slots placeSlots) probe(id ID) (*placeSlot, *Places) {
	for i := id.Lo; ; i++ {
		slot := &slots[i&uint64(len(slots)-1)]
		state := slot.state.Load()
		if state == nil || slot.id == id {
			return slot, state
		}
	}
}

func (slots placeSlots) add(id ID, state *Places) {
	slot, _ := slots.probe(id)
	slot.id = id
	slot.state.Store(state)
}

// FindPlaces returns the state of id, or nil. It needs no lock.
func (t *Table) FindPlaces(shard uint8, id ID) *Places {
	slots := t.places[shard].slots.Load()
	if slots == nil {
		return nil
	}
	_, state := slots.probe(id)
	return state
}

// Places returns the state of id, and adds it if need be. The shard must be locked.
func (t *Table) Places(shard uint8, id ID, now int64) *Places {
	state := t.FindPlaces(shard, id)
	if state != nil {
		return state
	}
	index := &t.places[shard]
	if 2*index.count >= len(index.current()) {
		index.makeRoom(now)
		t.sweepBy(now+sweepLatest, now)
	}
	state = new(Places)
	index.current().add(id, state)
	index.count++
	return state
}

func (x *placesIndex) current() placeSlots {
	slots := x.slots.Load()
	if slots == nil {
		return nil
	}
	return *slots
}

func (x *placesIndex) makeRoom(now int64) {
	if x.count < unusedPlacesKept {
		x.rebuild(func(*Places) bool { return false })
		return
	}
	x.rebuild(func(state *Places) bool { return state.dropIfUnused(now) })
}

// rebuild replaces the slots with some that have room for as many states again as it keeps.
func (x *placesIndex) rebuild(drop func(*Places) bool) {
	old := x.current()
	var kept []*placeSlot
	for i := range old {
		state := old[i].state.Load()
		if state == nil {
			continue
		}
		isDropped := drop(state)
		if !isDropped {
			kept = append(kept, &old[i])
		}
	}
	size := 8
	for size < 4*len(kept) {
		size *= 2
	}
	slots := make(placeSlots, size)
	for _, slot := range kept {
		slots.add(slot.id, slot.state.Load())
	}
	x.slots.Store(&slots)
	x.count = len(kept)
}

// sweep drops the states that have no place in use, and returns when to sweep again.
func (x *placesIndex) sweep(now int64) (due int64) {
	if x.count > 0 {
		x.rebuild(func(state *Places) bool { return state.dropIfUnused(now) })
	}
	if x.count == 0 {
		x.slots.Store(nil)
		return noSweep
	}
	return now + sweepLatest
}
