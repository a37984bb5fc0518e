package weir

import (
	"container/list"
	"slices"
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

// line is the waiters for one thing, in order of arrival. It is never empty.
type line struct {
	waiters list.List // of *waiter
	costs   []int64   // the sums of the costs of their positions
}

func waiterAt(element *list.Element) *waiter { return element.Value.(*waiter) }

func (l *line) first() *waiter { return waiterAt(l.waiters.Front()) }

// insert puts a waiter where its arrival belongs. That is nearly always at one of the ends: it is
// either new, or the earliest waiter of all and moving from another line.
func (l *line) insert(w *waiter, p *position) {
	for i, cost := range p.costs {
		l.costs[i] += cost
	}
	if l.waiters.Len() == 0 || w.arrival <= l.first().arrival {
		p.element = l.waiters.PushFront(w)
		return
	}
	before := l.waiters.Back()
	for waiterAt(before).arrival > w.arrival {
		before = before.Prev()
	}
	p.element = l.waiters.InsertAfter(w, before)
}

func (l *line) remove(p *position) {
	for i, cost := range p.costs {
		l.costs[i] -= cost
	}
	l.waiters.Remove(p.element)
	p.element = nil
}

// costBefore is one of the line's costs, counting only those that arrived before w. It is meant
// for a waiter that has just arrived, so it walks from the back.
func (l *line) costBefore(w *waiter, which int) int64 {
	cost := l.costs[which]
	for element := l.waiters.Back(); element != nil; element = element.Prev() {
		other := waiterAt(element)
		if other.arrival < w.arrival {
			break
		}
		cost -= other.positionAt(element).costs[which]
	}
	return cost
}

// maxLetThrough bounds how far down a line one waiter looks as it passes.
const maxLetThrough = 1024

// letThrough wakes the first waiters, other than the one that has passed, whose costs add up to no
// more than room. Those that are asking already count too, as the store may not have charged them yet.
func (l *line) letThrough(passed *waiter, room int64) {
	element := l.waiters.Front()
	for range min(l.waiters.Len(), maxLetThrough) {
		w := waiterAt(element)
		p := w.positionAt(element)
		element = element.Next()
		if w == passed {
			continue
		}
		room -= p.costs[0]
		if room < 0 {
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
