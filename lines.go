package weir

import (
	"slices"
	"sync"
	"sync/atomic"
)

// waiting orders this process's waiters.
var waiting = lines{byName: map[lineName]*line{}, limitsInUse: map[lineName][]uint64{}}

// lines decides which waiters may ask the store. It has a [line] for each key of a limiter that
// someone is waiting for.
//
// A waiter is in one of three states:
//
//   - Blocked: an earlier waiter stands in the line of one of its claims. It joins that line, and
//     sleeps until it is first there.
//   - Asking: nobody earlier stands in the line of any of its claims, so it calls the store.
//   - Refused: the store has refused one of its claims. It joins that claim's line, and sleeps
//     for the RetryAfter or until quota is given back.
//
// The invariant is that lines are in order of arrival, and a waiter is blocked only by earlier
// ones. The earliest of all is therefore never blocked, and there is no deadlock.
//
// A waiter with several claims stands only in the line that last held it up. Say that Ann waits
// an hour for her own limit, and also claims her organisation's. She stands in her own line
// alone, so her colleagues go on. If a claim refuses her a second time after she has left its
// line, she stays in that line for good, so that others cannot take its quota for ever.
//
// A waiter always stands in its first line. With one claim, that is the claim's line. With several,
// it is a joint line for the waiters that have the very same claims, in which all but the first
// sleep undisturbed.
//
// On a shared store, one waiter at a time would pass once in each round trip. So a waiter that
// passes lets as many behind it go from blocked to asking as there was room left for, all at
// once. Any of them that is refused then joins a line like any other.
type lines struct {
	waiters atomic.Int64 // so that callers need no lock while there are none

	mu       sync.Mutex
	byName   map[lineName]*line
	arrivals uint64
	// limitsInUse lists the limits that have a line, by the name without its limits.
	limitsInUse map[lineName][]uint64
}

// hasWaitersFor reports whether any of the claims has a line.
func (ls *lines) hasWaitersFor(claims []Claim) bool {
	if ls.waiters.Load() == 0 {
		return false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range claims {
		if ls.byName[claims[i].Limiter.lineOf(claims[i].Key)] != nil {
			return true
		}
	}
	return false
}

// arrive makes a waiter, which must [lines.leave] in the end.
func (ls *lines) arrive(claims []Claim) *waiter {
	w := newWaiter(claims)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.waiters.Add(1)
	ls.arrivals++
	w.arrival = ls.arrivals
	if len(w.positions) > 0 {
		w.positions[0].isPermanent = true
		ls.enter(w, &w.positions[0])
	}
	return w
}

func (ls *lines) leave(w *waiter) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.waiters.Add(-1)
	for i := range w.positions {
		ls.exit(&w.positions[i])
	}
}

// anyClaim stands for the claim of a joint line.
const anyClaim = -1

// joinIfBlocked finds a line in which an earlier waiter stands, puts w in it, and returns its claim.
func (ls *lines) joinIfBlocked(w *waiter) (claim int, blocked bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range w.positions {
		p := &w.positions[i]
		l := ls.byName[p.line]
		hasEarlier := l != nil && l.first().arrival < w.arrival
		if !hasEarlier || p.mayAskEarly {
			continue
		}
		ls.moveTo(w, p)
		if p.line.isJoint {
			return anyClaim, true
		}
		return p.claim, true
	}
	return 0, false
}

// joinAfterRefusal puts w in the line of the claim that the store refused, and reports whether it
// is new there.
func (ls *lines) joinAfterRefusal(w *waiter, claim int) (isNew bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range w.positions {
		p := &w.positions[i]
		p.mayAskEarly = false
		if p.claim != claim || p.line.isJoint {
			continue
		}
		isNew = !p.isInLine()
		if isNew && p.wasRefused {
			p.isPermanent = true
		}
		p.wasRefused = true
		ls.moveTo(w, p)
	}
	return isNew
}

// costsAhead returns, for each claim of a waiter that has just arrived, a cost that is sure to
// pass before it. Those in its joint line may also stand in the claim's own line, so it is the
// greater of the two costs and not their sum.
func (ls *lines) costsAhead(w *waiter, claims int) []int64 {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ahead := make([]int64, claims)
	own := w.positions
	if own[0].line.isJoint {
		joint := ls.byName[own[0].line]
		own = own[1:]
		for i, p := range own {
			ahead[p.claim] = joint.costBefore(w, i)
		}
	}
	for _, p := range own {
		if l := ls.byName[p.line]; l != nil {
			ahead[p.claim] = max(ahead[p.claim], l.costBefore(w, 0))
		}
	}
	return ahead
}

// letThroughBehind lets those waiters ask for which w's decisions, one for each claim, have shown room.
func (ls *lines) letThroughBehind(w *waiter, each []Decision) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, p := range w.positions {
		if l := ls.byName[p.line]; l != nil {
			l.letThrough(w, each[p.claim].Remaining)
		}
	}
}

// wakeFirst has the first waiter on a key ask again, under any limits, because quota came back.
func (ls *lines) wakeFirst(name lineName) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, limits := range ls.limitsInUse[name.withLimits(0)] {
		ls.byName[name.withLimits(limits)].first().signal()
	}
}

// The methods below need ls.mu.

// moveTo puts w in one line, and takes it out of the others in which it does not stay for good.
func (ls *lines) moveTo(w *waiter, to *position) {
	ls.enter(w, to)
	for i := range w.positions {
		if p := &w.positions[i]; p != to && !p.isPermanent {
			ls.exit(p)
		}
	}
}

func (ls *lines) enter(w *waiter, p *position) {
	if p.isInLine() {
		return
	}
	l := ls.byName[p.line]
	if l == nil {
		l = ls.open(p.line, len(p.costs))
	}
	l.insert(w, p)
}

// exit wakes the waiter that becomes first, if there is one.
func (ls *lines) exit(p *position) {
	if !p.isInLine() {
		return
	}
	l := ls.byName[p.line]
	wasFirst := l.waiters.Front() == p.element
	l.remove(p)
	if l.waiters.Len() == 0 {
		ls.close(p.line)
	} else if wasFirst {
		l.first().signal()
	}
}

func (ls *lines) open(name lineName, costs int) *line {
	l := &line{costs: make([]int64, costs)}
	ls.byName[name] = l
	key := name.withLimits(0)
	ls.limitsInUse[key] = append(ls.limitsInUse[key], name.limits)
	return l
}

func (ls *lines) close(name lineName) {
	delete(ls.byName, name)
	key := name.withLimits(0)
	ls.limitsInUse[key] = slices.DeleteFunc(ls.limitsInUse[key], func(limits uint64) bool { return limits == name.limits })
	if len(ls.limitsInUse[key]) == 0 {
		delete(ls.limitsInUse, key)
	}
}
