package table

// The first version of the stored format names no owners. A state loaded from it has noOwner,
// so find misses it. It gets its true owner when its key is next asked about.

// adopt lets the state of id be found, if it was loaded without its owner.
func (t *Table) adopt(p part, id ID) {
	if t.hasOwnerless {
		p.giveOwner(id)
	}
}

func (h *slots[S]) giveOwner(id ID) { h.adopt(id) }

// adopt gives its owner to the state of id that has none, and returns it, or nil. The slot
// can stay where it is, because the owner is no part of its home or its tag.
func (h *slots[S]) adopt(id ID) *S {
	ownerless := id.withoutOwner()
	for i := range h.control {
		g := (h.home(id) + i) % len(h.control)
		for marks := usedBytes(h.control[g]); marks != 0; marks &= marks - 1 {
			s := &h.groups[g][lowestMark(marks)]
			if s.key() == ownerless {
				s.setKey(id)
				return &s.state
			}
		}
		if zeroBytes(h.control[g]) != 0 {
			break
		}
	}
	return nil
}
