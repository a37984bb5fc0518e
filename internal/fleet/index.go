package fleet

import "math/bits"

// index finds a shard's views by their IDs. It is a hash table with open addressing, at
// most half full. Every decision looks a view up, with a cold cache, where each of a
// map's levels of tables would cost another miss.
//
// Views leave only when the table is rebuilt, so there are no tombstones.
type index struct {
	slots []*view // a power of two, or none
	count int
}

func (x *index) find(id viewID) *view {
	if len(x.slots) == 0 {
		return nil
	}
	mask := uint64(len(x.slots) - 1)
	for i := id[0]; ; i++ {
		if v := x.slots[i&mask]; v == nil || v.id == id {
			return v
		}
	}
}

// add takes a view that is not there yet.
func (x *index) add(v *view) {
	if 2*(x.count+1) > len(x.slots) {
		x.rebuild(x.count+1, func(*view) bool { return true })
	}
	mask := uint64(len(x.slots) - 1)
	i := v.id[0]
	for x.slots[i&mask] != nil {
		i++
	}
	x.slots[i&mask] = v
	x.count++
}

// rebuild moves the views that keep selects to a table with room for size.
func (x *index) rebuild(size int, keep func(*view) bool) {
	old := *x
	*x = index{}
	if size > 0 {
		x.slots = make([]*view, 1<<bits.Len(uint(2*size-1)))
	}
	for v := range old.all {
		if keep(v) {
			x.add(v)
		}
	}
}

func (x *index) all(yield func(*view) bool) { x.from(0)(yield) }

// from yields every view, starting at a slot. Any run of them is a fair sample.
func (x *index) from(start int) func(yield func(*view) bool) {
	return func(yield func(*view) bool) {
		for i := range x.slots {
			v := x.slots[(start+i)&(len(x.slots)-1)]
			if v != nil && !yield(v) {
				return
			}
		}
	}
}
