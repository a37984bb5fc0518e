package weir

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// waiting orders this process's waiters.
var waiting = lines{byName: map[lineName]*line{}, limitsInUse: map[lineName][]uint64{}, jointClaims: map[lineName]int{}}

// lines decides which waiters may ask the store. It has a [line] for each key of a limiter that
// someone is waiting for.
//
// A waiter is in one of three states:
//
//   - Blocked: a waiter that is ahead of it stands in the line of one of its claims. It joins
//     that line, and sleeps until it is first there.
//   - Asking: nobody ahead of it stands in the line of any of its claims, so it calls the store.
//   - Refused: the store has refused one of its claims. It joins that claim's line, and sleeps
//     for the RetryAfter or until quota is given back.
//
// One waiter is ahead of another if it has a higher priority, or the same and arrived earlier.
// Neither changes during a wait. The invariant is that all lines are in this one order, and a
// waiter is blocked only by those ahead of it. The first of all is therefore never blocked, and
// there is no deadlock. A refused waiter that is overtaken finds itself blocked when it wakes.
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
	// jointClaims counts the joint lines that have a claim, by the name of that claim's own line.
	jointClaims map[lineName]int
}

// hasWaitersFor reports whether any of the claims has a line, or all together may have one.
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
	return ls.mayHaveJointLine(claims)
}

// arrive makes a waiter, which must [lines.leave] in the end.
func (ls *lines) arrive(claims []Claim, priority Priority) *waiter {
	w := newWaiter(claims, priority)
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
		ls.exit(w, &w.positions[i])
	}
}

// anyClaim stands for the claim of a joint line.
const anyClaim = -1

// joinIfBlocked finds a line in which a waiter ahead of w stands, puts w in it, and returns its claim.
func (ls *lines) joinIfBlocked(w *waiter) (claim int, blocked bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range w.positions {
		p := &w.positions[i]
		l := ls.byName[p.line]
		isBehind := l != nil && l.first().isAheadOf(w)
		if !isBehind || p.mayAskEarly {
			continue
		}
		ls.moveTo(w, p)
		if p.line.isJoint {
			return anyClaim, true
		}
		ls.firstLine(w).heldUpAt = i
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
		ls.firstLine(w).heldUpAt = i
	}
	return isNew
}

// overtakenOn returns the claim that w's joint line is waiting for, if a higher priority has stood
// in that line. Otherwise it returns anyClaim.
func (ls *lines) overtakenOn(w *waiter) int {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	joint := ls.firstLine(w)
	p := &w.positions[joint.heldUpAt]
	if joint.highest <= w.priority || p.line.isJoint {
		return anyClaim
	}
	return p.claim
}

// roundTrip is the latest that was noted for w's first line, or 0.
func (ls *lines) roundTrip(w *waiter) time.Duration {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.firstLine(w).roundTrip
}

func (ls *lines) noteRoundTrip(w *waiter, roundTrip time.Duration) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.firstLine(w).roundTrip = roundTrip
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

// letThroughBehind lets those waiters ask for which w's decision has left room on a claim.
func (ls *lines) letThroughBehind(w *waiter, roomOn func(claim int) room) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, p := range w.positions {
		if l := ls.byName[p.line]; l != nil {
			l.letThrough(w, roomOn(p.claim))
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

// mayHaveJointLine saves spelling out the joint line's name. While its first waiter is asking, no
// claim need have a line of its own, and a new caller must still not pass.
func (ls *lines) mayHaveJointLine(claims []Claim) bool {
	if len(claims) < 2 {
		return false
	}
	for i := range claims {
		c := &claims[i]
		if c.Mode != Shadow && ls.jointClaims[c.Limiter.lineOf(c.Key)] == 0 {
			return false
		}
	}
	return true
}

// countJointClaims is called as w opens or closes its joint line.
func (ls *lines) countJointClaims(w *waiter, change int) {
	for _, p := range w.positions[1:] {
		ls.jointClaims[p.line] += change
		if ls.jointClaims[p.line] == 0 {
			delete(ls.jointClaims, p.line)
		}
	}
}

// firstLine is the line in which w always stands.
func (ls *lines) firstLine(w *waiter) *line { return ls.byName[w.positions[0].line] }

// moveTo puts w in one line, and takes it out of the others in which it does not stay for good.
func (ls *lines) moveTo(w *waiter, to *position) {
	ls.enter(w, to)
	for i := range w.positions {
		if p := &w.positions[i]; p != to && !p.isPermanent {
			ls.exit(w, p)
		}
	}
}

func (ls *lines) enter(w *waiter, p *position) {
	if p.isInLine() {
		return
	}
	l := ls.byName[p.line]
	if l == nil {
		l = ls.open(p.line)
		if p.line.isJoint {
			ls.countJointClaims(w, 1)
		}
	}
	l.insert(w, p)
}

// exit wakes the waiter that becomes first, if there is one.
func (ls *lines) exit(w *waiter, p *position) {
	if !p.isInLine() {
		return
	}
	l := ls.byName[p.line]
	wasFirst := l.first() == w
	l.remove(w, p)
	next := l.first()
	if next == nil {
		ls.close(p.line)
		if p.line.isJoint {
			ls.countJointClaims(w, -1)
		}
	} else if wasFirst {
		next.signal()
	}
}

func (ls *lines) open(name lineName) *line {
	l := &line{highest: PriorityLow}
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
