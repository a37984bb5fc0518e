package algorithm

import "math/bits"

// The heap sizes of a queue and of each entry that it has room for.
const (
	queueBytes = 48
	entryBytes = 16
)

// bytesFor is the heap size of a queue with room for n entries.
func bytesFor(n int64) int64 {
	if n == 0 {
		return 0
	}
	return queueBytes + entryBytes*n
}

// roomFor leaves enough spare room that sliding n entries down is rare. Short queues double,
// so as to allocate less often, and long ones grow by a quarter.
func roomFor(n int64) int64 { return n + max(n/4, min(n+1, 16)) + 1 }

// Extra is the memory that the state holds outside itself.
func (s Log) Extra() int64 { return bytesFor(int64(s.room)) }

// MostExtra is the Extra of a key that uses its whole limit one request at a time.
func (p *Params) MostExtra() int64 {
	if p.Kind != KindLog {
		return 0
	}
	olderEntries := min(p.Count-1, p.Period/p.Grain)
	if olderEntries <= 0 {
		return 0
	}
	return bytesFor(roomFor(olderEntries))
}

// Halve leaves the log with entries for no more than half of its room. All of its cost
// still counts. If n entries may stay, none of it returns more than about 2/n of a period late.
func (s *Log) Halve() {
	const fewestEntries = 4
	if s.older == nil {
		return
	}
	s.older.coarsen(max(int(s.room)/2, fewestEntries))
	s.room = uint32(cap(s.older.all))
	s.first = s.older.firstExpiry(s.last)
}

// coarsen merges neighbours until there are no more than most entries, which must be
// above 2, and gives back the spare room.
//
// It divides time into intervals of a power of two, and moves each cost to the last entry of
// its interval. The intervals of one size nest in those of the next, so however often a cost
// is moved, it is late by less than the largest interval.
func (q *queue) coarsen(most int) {
	live := q.live()
	kept := live
	if len(live) > most {
		span := live[len(live)-1].expiry - live[0].expiry
		shift := bits.Len64(uint64(span / int64(most-2)))
		kept = live[:0]
		for i, e := range live {
			endsInterval := i == len(live)-1 || live[i+1].expiry>>shift != e.expiry>>shift
			if endsInterval {
				kept = append(kept, e)
			}
		}
	}
	q.all = append(make([]entry, 0, roomFor(int64(len(kept)))), kept...)
	q.head = 0
}
