package weir

import (
	"container/list"
	"slices"
	"time"
)

// lineName says what the waiters of a line are waiting for.
type lineName struct {
	store        Store
	limiter, key string
	// limits tells apart limiters of one name with other limits. Each has its own line, so that a
	// raised limit does not wait behind those who are still waiting under the old one.
	limits uint64
	// isJoint marks the line of the waiters that have the very same several claims. Its key spells
	// out all of those claims.
	isJoint bool
}

func (n lineName) withLimits(limits uint64) lineName {
	n.limits = limits
	return n
}

func (l *Limiter) lineOf(key string) lineName {
	const prime = 1099511628211 // that of the FNV hash
	var limits uint64
	for _, m := range l.meters {
		hash := (m.Identity().Lo ^ uint64(m.limit.count)) * prime
		hash = (hash ^ uint64(m.limit.burst)) * prime
		limits += hash // a sum, so that the order of the limits does not matter
	}
	return lineName{store: l.store, limiter: l.name, key: key, limits: limits}
}

// line is the waiters for one thing, by priority and then in order of arrival. It is never empty.
type line struct {
	tiers [priorities]tier // the highest priority comes first

	// These two are used in the lines that are their waiters' first.
	roundTrip time.Duration // of the latest call to a shared store for a leaky bucket
	heldUpAt  int           // the index of the position that has last held up one of its waiters

	highest Priority // of all that have stood in it
}

// tier is the waiters of a line that have one priority, in order of arrival.
type tier struct {
	waiters list.List // of *waiter
	costs   []int64   // the sums of the costs of their positions; nil until it has had a waiter
}

func waiterAt(element *list.Element) *waiter { return element.Value.(*waiter) }

// first is nil once the last waiter has been removed.
func (l *line) first() *waiter {
	for i := range l.tiers {
		front := l.tiers[i].waiters.Front()
		if front != nil {
			return waiterAt(front)
		}
	}
	return nil
}

// insert puts a waiter where its arrival belongs in its tier. That is nearly always at one of the
// ends: it is either new, or the earliest of its priority and moving from another line.
func (l *line) insert(w *waiter, p *position) {
	l.highest = max(l.highest, w.priority)
	t := &l.tiers[w.priority.rank()]
	if t.costs == nil {
		t.costs = make([]int64, len(p.costs))
	}
	for i, cost := range p.costs {
		t.costs[i] += cost
	}
	if t.waiters.Len() == 0 || w.arrival <= waiterAt(t.waiters.Front()).arrival {
		p.element = t.waiters.PushFront(w)
		return
	}
	before := t.waiters.Back()
	for waiterAt(before).arrival > w.arrival {
		before = before.Prev()
	}
	p.element = t.waiters.InsertAfter(w, before)
}

func (l *line) remove(w *waiter, p *position) {
	t := &l.tiers[w.priority.rank()]
	for i, cost := range p.costs {
		t.costs[i] -= cost
	}
	t.waiters.Remove(p.element)
	p.element = nil
}

// costBefore is one of the line's costs, counting only those that are ahead of w. It is meant
// for a waiter that has just arrived, so it walks from the back of its tier.
func (l *line) costBefore(w *waiter, which int) int64 {
	own := w.priority.rank()
	var cost int64
	for i := range own + 1 {
		if l.tiers[i].costs != nil {
			cost += l.tiers[i].costs[which]
		}
	}
	for element := l.tiers[own].waiters.Back(); element != nil; element = element.Prev() {
		other := waiterAt(element)
		if other.arrival < w.arrival {
			break
		}
		cost -= other.positionAt(element).costs[which]
	}
	return cost
}

// all yields the waiters from first to last, each with its position in this line.
func (l *line) all(yield func(*waiter, *position) bool) {
	for i := range l.tiers {
		for element := l.tiers[i].waiters.Front(); element != nil; element = element.Next() {
			w := waiterAt(element)
			if !yield(w, w.positionAt(element)) {
				return
			}
		}
	}
}

// maxLetThrough bounds how far down a line one waiter looks as it passes.
const maxLetThrough = 1024

// letThrough wakes the first waiters, other than the one that has passed, whose costs add up to no
// more than the room. Those that are asking already count too, as the store may not have charged them yet.
func (l *line) letThrough(passed *waiter, left room) {
	var cost int64
	seen := 0
	for w, p := range l.all {
		seen++
		if seen > maxLetThrough {
			return
		}
		if w == passed {
			continue
		}
		cost += p.costs[0]
		if cost > left.at(w.priority) {
			return
		}
		if !p.mayAskEarly {
			p.mayAskEarly = true
			w.signal()
		}
	}
}

func (w *waiter) positionAt(element *list.Element) *position {
	i := slices.IndexFunc(w.positions, func(p position) bool { return p.element == element })
	return &w.positions[i]
}
