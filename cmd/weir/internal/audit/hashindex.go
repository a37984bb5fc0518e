package audit

import "github.com/zeebo/xxh3"

// hashIndex maps 96 bits of a hash to a number, by linear probing. It is asked for every line,
// and with a Go map, which hashes the hash and misses the cache twice, that took a fifth of a run.
//
// The number of slots is a power of two, and at least a quarter of them are free, so a probe
// always ends. The zero value is empty and ready to use.
type hashIndex struct {
	slots []hashSlot
	len   int
}

type hashSlot struct {
	low          uint64
	high         uint32
	valuePlusOne uint32 // 0 if the slot is free
}

// hashIndexEntryBytes is the most that an entry takes, which is while the slots are doubled.
const hashIndexEntryBytes = 64

func (s *hashSlot) free() bool { return s.valuePlusOne == 0 }

// find returns the slot that has a hash, or else the free slot where the hash belongs.
func (x *hashIndex) find(low uint64, high uint32) *hashSlot {
	mask := uint64(len(x.slots) - 1)
	for i := low; ; i++ {
		slot := &x.slots[i&mask]
		if (slot.low == low && slot.high == high) || slot.free() {
			return slot
		}
	}
}

func (x *hashIndex) get(hash xxh3.Uint128) (value uint32, ok bool) {
	if x.len == 0 {
		return 0, false
	}
	slot := x.find(hash.Lo, uint32(hash.Hi))
	return slot.valuePlusOne - 1, !slot.free()
}

// put adds a hash, which must be absent.
func (x *hashIndex) put(hash xxh3.Uint128, value uint32) {
	if x.len >= len(x.slots)*3/4 {
		x.grow()
	}
	entry := hashSlot{low: hash.Lo, high: uint32(hash.Hi), valuePlusOne: value + 1}
	*x.find(entry.low, entry.high) = entry
	x.len++
}

func (x *hashIndex) grow() {
	const fewestSlots = 1024
	old := x.slots
	x.slots = make([]hashSlot, max(2*len(old), fewestSlots))
	// A fresh page of memory faults twice if it is read before it is written.
	clear(x.slots)
	for _, entry := range old {
		if !entry.free() {
			*x.find(entry.low, entry.high) = entry
		}
	}
}

func (x *hashIndex) clear() {
	clear(x.slots)
	x.len = 0
}
