package audit

import "github.com/zeebo/xxh3"

// memo maps 96 bits of a hash to a number. It is asked for every line, and a Go
// map, which hashes the hash and misses the cache twice, took a fifth of a run.
type memo struct {
	slots []memoSlot
	len   int
}

type memoSlot struct {
	low   uint64
	high  uint32
	value uint32 // one more than the number; 0 if the slot is free
}

// memoBytes is the most that an entry takes, while the slots are being doubled.
const memoBytes = 64

func (m *memo) slot(low uint64, high uint32) *memoSlot {
	for i := low; ; i++ {
		if s := &m.slots[i&uint64(len(m.slots)-1)]; s.low == low && s.high == high || s.value == 0 {
			return s
		}
	}
}

func (m *memo) get(hash xxh3.Uint128) (uint32, bool) {
	if m.len == 0 {
		return 0, false
	}
	s := m.slot(hash.Lo, uint32(hash.Hi))
	return s.value - 1, s.value != 0
}

// put is for a hash that is absent.
func (m *memo) put(hash xxh3.Uint128, value uint32) {
	if old := m.slots; m.len >= len(old)*3/4 {
		m.slots = make([]memoSlot, max(2*len(old), 1024))
		clear(m.slots) // a fresh page that is read first faults twice
		for _, s := range old {
			if s.value != 0 {
				*m.slot(s.low, s.high) = s
			}
		}
	}
	*m.slot(hash.Lo, uint32(hash.Hi)) = memoSlot{hash.Lo, uint32(hash.Hi), value + 1}
	m.len++
}

func (m *memo) clear() {
	clear(m.slots)
	m.len = 0
}
