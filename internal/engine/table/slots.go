package table

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"slices"
)

// state is what the table needs to know of an algorithm's state.
type state interface {
	Expiry() int64          // from when it equals a fresh one
	Load(now int64) float32 // the part of its limit in use; 1 if throttled
	Extra() int64           // bytes held outside the slot
	Append(b []byte) []byte
}

// slot holds its ID as bytes, so that no padding follows it.
type slot[S state] struct {
	id    [idBytes]byte
	state S
}

func (s *slot[S]) key() ID {
	return ID{binary.LittleEndian.Uint64(s.id[:]), binary.LittleEndian.Uint32(s.id[8:])}
}

func (s *slot[S]) setKey(id ID) {
	binary.LittleEndian.PutUint64(s.id[:], id.Lo)
	binary.LittleEndian.PutUint32(s.id[8:], id.Hi)
}

// slots is a hash table with open addressing. A control word holds the tags of
// a group of eight slots; probing goes group by group and stops at one with a
// free slot. The control words are dense enough to stay in cache, so a look-up
// misses about once even when the table is nine-tenths full.
//
// The invariant is that every group from an entry's home up to, but not including, its own is
// full, and that some group is not. Entries leave only in a purge, which closes the gaps, so
// there are no tombstones.
type slots[S state] struct {
	control []uint64
	groups  [][groupSize]slot[S]
	count   int
	due     int64 // when enough will have expired to be worth a sweep
}

// home is the group at which the probe for an ID starts. It keeps the order of IDs at any
// size, so a resize writes almost in sequence.
func (h *slots[S]) home(id ID) int {
	g, _ := bits.Mul64(id.Lo, uint64(len(h.control)))
	return int(g)
}

// nextGroup is the group after g on a probe path, which wraps round at the end.
func nextGroup(g, groups int) int {
	g++
	if g == groups {
		return 0
	}
	return g
}

// find returns the state of id, or nil.
func (h *slots[S]) find(id ID) *S {
	control := h.control
	tagInEachByte := id.tag() * lowBits
	// The condition is false only for a table with no groups. It also spares the bounds checks.
	for g := h.home(id); uint(g) < uint(len(control)); g = nextGroup(g, len(control)) {
		for marks := zeroBytes(control[g] ^ tagInEachByte); marks != 0; marks &= marks - 1 {
			s := &h.groups[g][lowestMark(marks)]
			if s.key() == id {
				return &s.state
			}
		}
		if zeroBytes(control[g]) != 0 {
			break
		}
	}
	return nil
}

// place takes the first free slot on the ID's probe path. There must be one.
func (h *slots[S]) place(id ID) *slot[S] {
	g := h.home(id)
	for zeroBytes(h.control[g]) == 0 {
		g = nextGroup(g, len(h.control))
	}
	i := lowestMark(zeroBytes(h.control[g]))
	h.control[g] |= id.tag() << (8 * i)
	return &h.groups[g][i]
}

// insert adds an ID that is absent to a table that is not full.
func (h *slots[S]) insert(id ID) *S {
	s := h.place(id)
	s.setKey(id)
	h.count++
	return &s.state
}

// reset makes the state of id fresh, and leaves its slot for the next sweep.
func (h *slots[S]) reset(id ID) (freed int64) {
	s := h.find(id)
	if s == nil {
		return 0
	}
	freed = (*s).Extra()
	var fresh S
	*s = fresh
	h.due = 0
	return freed
}

func (h *slots[S]) len() int { return h.count }

// capacity is how many entries the table may hold: 15 in 16 slots.
func (h *slots[S]) capacity() int { return len(h.control) * groupSize * 15 / 16 }

// fewestGroups is the inverse of capacity.
func fewestGroups(count int) int { return (count*16 + groupSize*15 - 1) / (groupSize * 15) }

// groupsFor is the number of groups that hold count entries with room for one more.
func groupsFor(count int) int { return (count*16/15 + groupSize) / groupSize }

// groupBytes is the size of a group and its control word.
func groupBytes[S state]() int64 { return 8 + groupSize*int64(reflect.TypeFor[slot[S]]().Size()) }

func (*slots[S]) groupBytes() int64 { return groupBytes[S]() }

func (h *slots[S]) bytes() int64 { return int64(len(h.control)) * groupBytes[S]() }

// all yields the entries. Their order is that of their hashes, so any run of
// them is a fair sample.
func (h *slots[S]) all(yield func(*slot[S]) bool) {
	for g, word := range h.control {
		for marks := usedBytes(word); marks != 0; marks &= marks - 1 {
			if !yield(&h.groups[g][lowestMark(marks)]) {
				return
			}
		}
	}
}

// resize moves the entries to at least the given number of groups.
func (h *slots[S]) resize(groups int) (addedBytes int64) {
	old := *h
	h.control = nil
	h.groups = nil
	if groups > 0 {
		h.groups = slices.Grow(h.groups, groups)
		h.groups = h.groups[:cap(h.groups)] // This uses all that the allocator rounded up to.
		h.control = make([]uint64, len(h.groups))
	}
	for s := range old.all {
		*h.place(s.key()) = *s
	}
	return h.bytes() - old.bytes()
}

// purge removes, in place, the entries that drop selects.
func (h *slots[S]) purge(drop func(*slot[S]) bool) {
	// No probe path crosses a group with a free slot. Starting after one, each
	// entry can only move back, into groups that are already settled.
	g := slices.IndexFunc(h.control, func(word uint64) bool { return zeroBytes(word) != 0 })
	for range h.control {
		g = nextGroup(g, len(h.control))
		for marks := usedBytes(h.control[g]); marks != 0; marks &= marks - 1 {
			i := lowestMark(marks)
			s := &h.groups[g][i]
			dropped := drop(s)
			if !dropped && h.home(s.key()) == g {
				continue
			}
			moved := *s
			*s = slot[S]{}
			h.control[g] &^= 0xff << (8 * i)
			if dropped {
				h.count--
			} else {
				*h.place(moved.key()) = moved
			}
		}
	}
}
