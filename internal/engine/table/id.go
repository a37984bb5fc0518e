package table

// ID identifies one key under one limit. It has 72 bits of a hash of both, in Lo and the
// low byte of Hi. The rest of Hi is its owner.
type ID struct {
	Lo uint64
	Hi uint32
}

// owner is 24 bits of a limit's digest. It tells eviction whose state an entry is.
type owner uint32

// noOwner is the owner of states that were saved without one. Each gets its true owner
// when its key is next asked about.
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
