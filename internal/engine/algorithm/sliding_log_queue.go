package algorithm

import (
	"slices"
	"sort"
)

// queue holds a log's older entries, in order of expiry. A nil queue is empty.
//
// Each entry holds the running total through itself, so that the wait for any cost is a
// binary search. With a base of 10, the totals 12, 13 and 18 are costs of 2, 1 and 5.
// Totals may wrap, as only their differences are used.
type queue struct {
	all  []entry
	head int   // all[:head] has expired
	base int64 // the running total before all[head]
}

type entry struct{ expiry, total int64 }

func (q *queue) live() []entry {
	if q == nil {
		return nil
	}
	return q.all[q.head:]
}

func (q *queue) len() int { return len(q.live()) }

// sumOf is the cost of the oldest n entries.
func (q *queue) sumOf(n int) int64 {
	if n == 0 {
		return 0
	}
	return q.live()[n-1].total - q.base
}

func (q *queue) sum() int64 { return q.sumOf(q.len()) }

// countThrough is the number of entries that have expired at t. It searches from the head in
// strides that double, because the answer is mostly near there and the rest is not in cache.
func (q *queue) countThrough(t int64) int {
	live := q.live()
	low := 0
	stride := 1
	for low+stride <= len(live) && live[low+stride-1].expiry <= t {
		low += stride
		stride *= 2
	}
	rest := live[low:min(low+stride-1, len(live))]
	return low + sort.Search(len(rest), func(i int) bool { return rest[i].expiry > t })
}

// sumThrough is the cost that has expired at t.
func (q *queue) sumThrough(t int64) int64 { return q.sumOf(q.countThrough(t)) }

// dropThrough removes what has expired at t, and returns its cost.
func (q *queue) dropThrough(t int64) int64 {
	n := q.countThrough(t)
	dropped := q.sumOf(n)
	q.head += n
	q.base += dropped
	return dropped
}

func (q *queue) firstExpiry(ifEmpty int64) int64 {
	if live := q.live(); len(live) > 0 {
		return live[0].expiry
	}
	return ifEmpty
}

// expiryOfSum is when entries that cost at least amount have expired.
func (q *queue) expiryOfSum(amount, ifShort int64) int64 {
	live := q.live()
	i := sort.Search(len(live), func(i int) bool { return live[i].total-q.base >= amount })
	if i == len(live) {
		return ifShort
	}
	return live[i].expiry
}

// push appends an entry that brings the cost of the queue to sum.
func (q *queue) push(expiry, sum int64) {
	live := q.live()
	room := int(roomFor(int64(len(live))))
	isFull := len(q.all) == cap(q.all)
	isOversized := cap(q.all) > max(4*room, 64)
	slidingFreesLittle := q.head <= len(live)/8
	switch {
	case isOversized, isFull && slidingFreesLittle:
		q.all = append(slices.Grow([]entry(nil), room), live...)
		q.head = 0
	case isFull:
		// Sliding the entries down over those that have expired needs no allocation.
		q.all = append(q.all[:0], live...)
		q.head = 0
	}
	q.all = append(q.all, entry{expiry, q.base + sum})
}

// pop removes the newest entry, and returns its expiry.
func (q *queue) pop() int64 {
	newest := q.all[len(q.all)-1]
	q.all = q.all[:len(q.all)-1]
	return newest.expiry
}

// mergeFirst adds the oldest entry's cost to the one after it, whose total includes it already.
func (q *queue) mergeFirst() { q.head++ }

// reduce takes up to amount from the first entry that expires at or after expiry, and
// removes that entry if nothing is left of it.
func (q *queue) reduce(expiry, amount int64) (taken int64, found bool) {
	live := q.live()
	i := q.countThrough(expiry - 1)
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
