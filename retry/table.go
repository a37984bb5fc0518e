package retry

import (
	"slices"
	"time"
)

// tableSize is how many entries a table holds before it forgets half of them.
const tableSize = 4096

// usage is what a table needs to know of an entry.
type usage struct {
	users       int       // calls in progress
	neededUntil time.Time // its last use, or the end of a pause that it holds
}

func (u *usage) keep(until time.Time) { u.neededUntil = later(u.neededUntil, until) }

func (u *usage) tableUsage() *usage { return u }

// entry is a pointer to a struct that embeds usage.
type entry[T any] interface {
	*T
	tableUsage() *usage
}

// table is a map of bounded size. It never forgets an entry that has users. Of the
// others it forgets the least recently used first, and then the pauses that end soonest.
// The zero value is empty.
type table[T any, P entry[T]] struct {
	entries map[digest]P
	sweepAt int
}

func (t *table[T, P]) find(key digest) P { return t.entries[key] }

func (t *table[T, P]) findOrAdd(key digest, now time.Time) P {
	found := t.entries[key]
	if found == nil {
		if len(t.entries) >= t.sweepAt {
			t.sweep()
		}
		found = new(T)
		t.entries[key] = found
	}
	found.tableUsage().keep(now)
	return found
}

// use is findOrAdd for a caller that will take itself off the entry's users.
func (t *table[T, P]) use(key digest, now time.Time) P {
	found := t.findOrAdd(key, now)
	found.tableUsage().users++
	return found
}

// sweep builds a new map, so that the room of a past crowd of calls is freed too.
func (t *table[T, P]) sweep() {
	type idleEntry struct {
		key         digest
		neededUntil time.Time
	}
	var idle []idleEntry
	kept := map[digest]P{}
	for key, e := range t.entries {
		if e.tableUsage().users > 0 {
			kept[key] = e
		} else {
			idle = append(idle, idleEntry{key, e.tableUsage().neededUntil})
		}
	}
	slices.SortFunc(idle, func(a, b idleEntry) int { return b.neededUntil.Compare(a.neededUntil) })
	for _, e := range idle[:min(len(idle), tableSize/2)] {
		kept[e.key] = t.entries[e.key]
	}
	t.entries = kept
	t.sweepAt = max(tableSize, len(kept)+len(kept)/2)
}
