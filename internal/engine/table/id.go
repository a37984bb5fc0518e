package table

// ID identifies one key under one limit. It has 72 bits of a hash of both, and the limit's owner.
//
//	Lo  64 bits of the hash, which choose the home group
//	Hi  24 bits of owner, and below them 8 more bits of the hash, which are the tag
type ID struct {
	Lo uint64
	Hi uint32
}

// idBytes is the size of an ID in a slot and in a saved table: Lo and then Hi, little-endian.
const idBytes = 12

// owner is 24 bits of a limit's digest. It tells eviction whose state an entry is.
type owner uint32

// noOwner is the owner of states that were saved without one. No limit has it.
const noOwner owner = 0

const ownerShift = 8

// LimitID is the part of an ID that a limit gives, from the two halves of its digest.
func LimitID(lo, hi uint64) ID {
	id := ID{Lo: lo, Hi: uint32(hi)}
	if id.owner() == noOwner {
		id.Hi |= 1 << ownerShift
	}
	return id
}

// WithKey mixes the two halves of a key's hash into a limit's ID.
func (id ID) WithKey(lo, hi uint64) ID { return ID{Lo: id.Lo ^ lo, Hi: id.Hi ^ uint32(uint8(hi))} }

func (id ID) owner() owner { return owner(id.Hi >> ownerShift) }

func (id ID) withoutOwner() ID { return ID{Lo: id.Lo, Hi: uint32(uint8(id.Hi))} }

// tag is the byte that stands for the ID in a control word. 0 marks a free slot.
func (id ID) tag() uint64 { return max(uint64(uint8(id.Hi)), 1) }
