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
	Append([]byte) []byte
}

const idBytes = 12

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

const groupSize = 8

// slots is a hash table with open addressing. A control word holds the tags of
// a group of eight slots; probing goes group by group and stops at one with a
// free slot. The control words are dense enough to stay in cache, so a look-up
// misses about once even when the table is nine-tenths full.
//
// Entries leave only in a purge, which closes the gaps, so there are no tombstones.
type slots[S state] struct {
	control []uint64
	groups  [][groupSize]slot[S]
	count   int
	due     int64 // when enough will have expired to be worth a sweep
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// zeroBytes marks the high bit of each zero byte. Marks above the lowest can be false.
func zeroBytes(word uint64) uint64 { return (word - lowBits) &^ word & highBits }

// usedBytes marks the high bit of exactly the bytes that are not zero.
func usedBytes(word uint64) uint64 { return (word&^highBits + ^uint64(highBits) | word) & highBits }

func lowestMark(marks uint64) int { return bits.TrailingZeros64(marks) / 8 % groupSize }

// home keeps the order of IDs at any size, so a resize writes almost in sequence.
func (t *slots[S]) home(id ID) int {
	g, _ := bits.Mul64(id.Lo, uint64(len(t.control)))
	return int(g)
}

func (t *slots[S]) find(id ID) *S {
	control, tags := t.control, id.tag()*lowBits
	for g := t.home(id); uint(g) < uint(len(control)); {
		for marks := zeroBytes(control[g] ^ tags); marks != 0; marks &= marks - 1 {
			if s := &t.groups[g][lowestMark(marks)]; s.key() == id {
				return &s.state
			}
		}
		if zeroBytes(control[g]) != 0 {
			break
		}
		if g++; g == len(control) {
			g = 0
		}
	}
	return nil
}

// adopt gives its owner to the state of id that has none, and returns it, or nil. The
// owner is no part of a slot's place or tag.
func (t *slots[S]) adopt(id ID) *S {
	ownerless := id.withoutOwner()
	for i := range t.control {
		g := (t.home(id) + i) % len(t.control)
		for marks := usedBytes(t.control[g]); marks != 0; marks &= marks - 1 {
			s := &t.groups[g][lowestMark(marks)]
			if s.key() == ownerless {
				s.setKey(id)
				return &s.state
			}
		}
		if zeroBytes(t.control[g]) != 0 {
			break
		}
	}
	return nil
}

// place takes the first free slot on the ID's probe path. There must be one.
func (t *slots[S]) place(id ID) *slot[S] {
	g := t.home(id)
	for zeroBytes(t.control[g]) == 0 {
		if g++; g == len(t.control) {
			g = 0
		}
	}
	i := lowestMark(zeroBytes(t.control[g]))
	t.control[g] |= id.tag() << (8 * i)
	return &t.groups[g][i]
}

// insert adds an ID that is absent to a table that is not full.
func (t *slots[S]) insert(id ID) *S {
	s := t.place(id)
	s.setKey(id)
	t.count++
	return &s.state
}

func (t *slots[S]) len() int { return t.count }

// limit is how many entries the table may hold: 15 in 16 slots.
func (t *slots[S]) limit() int { return len(t.control) * groupSize * 15 / 16 }

// fewestGroups is the inverse of limit.
func fewestGroups(count int) int { return (count*16 + groupSize*15 - 1) / (groupSize * 15) }

// groupsFor leaves room for one more entry.
func groupsFor(count int) int { return (count*16/15 + groupSize) / groupSize }

func groupBytes[S state]() int64 { return 8 + groupSize*int64(reflect.TypeFor[slot[S]]().Size()) }

func (t *slots[S]) bytes() int64 { return int64(len(t.control)) * groupBytes[S]() }

// all yields the entries. Their order is that of their hashes, so any run of
// them is a fair sample.
func (t *slots[S]) all(yield func(*slot[S]) bool) {
	for g, word := range t.control {
		for marks := usedBytes(word); marks != 0; marks &= marks - 1 {
			if !yield(&t.groups[g][lowestMark(marks)]) {
				return
			}
		}
	}
}

// resize moves the entries to at least the given number of groups, and returns
// the change in bytes.
func (t *slots[S]) resize(groups int) int64 {
	old := *t
	t.control, t.groups = nil, nil
	if groups > 0 {
		t.groups = slices.Grow(t.groups, groups)
		t.groups = t.groups[:cap(t.groups)] // use all that the allocator rounded up to
		t.control = make([]uint64, len(t.groups))
	}
	for s := range old.all {
		*t.place(s.key()) = *s
	}
	return t.bytes() - old.bytes()
}

// purge removes, in place, the entries that drop selects.
func (t *slots[S]) purge(drop func(*slot[S]) bool) {
	// No probe path crosses a group with a free slot. Starting after one, each
	// entry can only move back, into groups that are already settled.
	g := slices.IndexFunc(t.control, func(word uint64) bool { return zeroBytes(word) != 0 })
	for range t.control {
		if g++; g == len(t.control) {
			g = 0
		}
		for marks := usedBytes(t.control[g]); marks != 0; marks &= marks - 1 {
			i := lowestMark(marks)
			s := &t.groups[g][i]
			dropped := drop(s)
			if !dropped && t.home(s.key()) == g {
				continue
			}
			moved := *s
			*s = slot[S]{}
			t.control[g] &^= 0xff << (8 * i)
			if dropped {
				t.count--
			} else {
				*t.place(moved.key()) = moved
			}
		}
	}
}
