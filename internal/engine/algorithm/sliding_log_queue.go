package algorithm

import (
	"math/bits"
	"slices"
	"sort"
)

// entries is a queue of costs in order of expiry. Each holds the running total
// through itself, so that the wait for any cost is a binary search. Totals may
// wrap: only their differences are used. A nil queue is empty.
type entries struct {
	all  []entry
	head int   // all[:head] has expired
	base int64 // the running total before all[head]
}

type entry struct{ expiry, total int64 }

// entriesBytes is the heap size of a queue with room for n entries.
func entriesBytes(n int64) int64 {
	if n == 0 {
		return 0
	}
	return 48 + 16*n
}

// roomFor leaves enough spare room that sliding n entries down is rare. Short
// queues grow faster, to allocate less often.
func roomFor(n int64) int64 { return n + max(n/4, min(n+1, 16)) + 1 }

func (q *entries) live() []entry {
	if q == nil {
		return nil
	}
	return q.all[q.head:]
}

func (q *entries) len() int { return len(q.live()) }

// sumOf is the cost of the oldest n entries.
func (q *entries) sumOf(n int) int64 {
	if n == 0 {
		return 0
	}
	return q.live()[n-1].total - q.base
}

func (q *entries) sum() int64 { return q.sumOf(q.len()) }

// countThrough gallops: the answer is mostly near the head, and the rest is not in cache.
func (q *entries) countThrough(t int64) int {
	live, low, stride := q.live(), 0, 1
	for ; low+stride <= len(live) && live[low+stride-1].expiry <= t; stride *= 2 {
		low += stride
	}
	rest := live[low:min(low+stride-1, len(live))]
	return low + sort.Search(len(rest), func(i int) bool { return rest[i].expiry > t })
}

// sumThrough is the cost that has expired at t.
func (q *entries) sumThrough(t int64) int64 { return q.sumOf(q.countThrough(t)) }

// dropThrough removes what has expired at t, and returns its cost.
func (q *entries) dropThrough(t int64) int64 {
	n := q.countThrough(t)
	dropped := q.sumOf(n)
	q.head += n
	q.base += dropped
	return dropped
}

func (q *entries) firstExpiry(ifEmpty int64) int64 {
	if live := q.live(); len(live) > 0 {
		return live[0].expiry
	}
	return ifEmpty
}

// expiryOfSum is when entries that cost at least amount have expired.
func (q *entries) expiryOfSum(amount, ifShort int64) int64 {
	live := q.live()
	i := sort.Search(len(live), func(i int) bool { return live[i].total-q.base >= amount })
	if i == len(live) {
		return ifShort
	}
	return live[i].expiry
}

// push appends an entry that brings the cost of the queue to sum.
func (q *entries) push(expiry, sum int64) {
	live := q.live()
	room := int(roomFor(int64(len(live))))
	oversized := cap(q.all) > max(4*room, 64)
	if full := len(q.all) == cap(q.all); oversized || full && q.head <= len(live)/8 {
		q.all, q.head = append(slices.Grow([]entry(nil), room), live...), 0
	} else if full {
		q.all, q.head = append(q.all[:0], live...), 0
	}
	q.all = append(q.all, entry{expiry, q.base + sum})
}

// coarsen merges neighbours until there are no more than most entries, which must be
// above 2, and gives back the spare room. It divides time into steps of a power of two,
// and moves each cost to the last entry of its step. The steps of one size nest in those
// of the next, so however often a cost is moved, it is late by less than the largest step.
func (q *entries) coarsen(most int) {
	live := q.live()
	kept := live
	if len(live) > most {
		span := live[len(live)-1].expiry - live[0].expiry
		shift := bits.Len64(uint64(span / int64(most-2)))
		kept = live[:0]
		for i, e := range live {
			endsStep := i == len(live)-1 || live[i+1].expiry>>shift != e.expiry>>shift
			if endsStep {
				kept = append(kept, e)
			}
		}
	}
	q.all = append(make([]entry, 0, roomFor(int64(len(kept)))), kept...)
	q.head = 0
}

// pop removes the newest entry, and returns its expiry.
func (q *entries) pop() int64 {
	newest := q.all[len(q.all)-1]
	q.all = q.all[:len(q.all)-1]
	return newest.expiry
}

// mergeFirst adds the oldest entry's cost to the one after it.
func (q *entries) mergeFirst() { q.head++ }

// reduce takes up to amount from the first entry that expires at or after expiry.
func (q *entries) reduce(expiry, amount int64) (taken int64, found bool) {
	live, i := q.live(), q.countThrough(expiry-1)
	if i == len(live) {
		return 0, false
	}
	cost := q.sumOf(i+1) - q.sumOf(i)
	taken = min(amount, cost)
	for j := i; j < len(live); j++ {
		live[j].total -= taken
	}
	if taken == cost {
		q.all = slices.Delete(q.all, q.head+i, q.head+i+1)
	}
	return taken, true
}
