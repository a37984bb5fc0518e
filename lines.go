package weir

import (
	"container/list"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// waiting orders this process's waiters.
var waiting = lines{byName: map[lineName]*line{}, limitsInUse: map[lineName][]uint64{}}

// lines has a line, in arrival order, for each key of a limiter that someone is
// short of. A waiter may ask the store only when no earlier one stands in a line
// of any of its claims, so the earliest waiter is never blocked.
//
// Limiters of one name with other limits have lines of their own, so that a raised limit
// does not wait behind those who are still waiting under the old one.
//
// A waiter with several claims stands in the line that last held it up, and not
// in the others: one user's long wait must not stop the rest of their
// organisation. If a claim whose line it had left refuses it again, it keeps its
// place there for good, so that it cannot be passed forever. Waiters with the very
// same claims also share a lane, where all but the first sleep undisturbed.
//
// On a shared store, one waiter at a time would pass once in each round trip. So a waiter
// that passes clears as many behind it as there was room left for, and those ask at once.
type lines struct {
	waiters  atomic.Int64
	mu       sync.Mutex
	byName   map[lineName]*line
	arrivals uint64

	// limitsInUse lists the limits that have a line, by the name without its limits.
	limitsInUse map[lineName][]uint64
}

type lineName struct {
	store        Store
	limiter, key string
	limits       uint64 // tells one set of limits from another
	lane         bool
}

func (n lineName) withLimits(limits uint64) lineName {
	n.limits = limits
	return n
}

func (l *Limiter) lineOf(key string) lineName {
	const prime = 1099511628211
	var limits uint64
	for _, m := range l.meters {
		limits += ((m.Identity().Lo^uint64(m.limit.count))*prime ^ uint64(m.limit.burst)) * prime
	}
	return lineName{store: l.store, limiter: l.name, key: key, limits: limits}
}

type line struct {
	list.List         // of *waiter
	costs     []int64 // the sums of its waiters' costs: one, or in a lane one for each claim
}

// add adds a spot's costs to the line's, times a sign.
func (l *line) add(s *spot, sign int64) {
	for i, cost := range s.costs {
		l.costs[i] += sign * cost
	}
}

func (l *line) first() *waiter { return l.Front().Value.(*waiter) }

type waiter struct {
	arrival uint64
	wake    chan struct{}
	spots   []spot // the lane, if there is one, and then one for each claim that can refuse
}

// spot is a waiter's standing in one line.
type spot struct {
	name  lineName
	claim int
	costs []int64 // the claim's, or in a lane that of each claim that can refuse

	place         *list.Element // nil when not in the line
	refused, kept bool
	cleared       bool // it may ask once, even behind earlier waiters
}

func (w *waiter) spotAt(place *list.Element) *spot {
	return &w.spots[slices.IndexFunc(w.spots, func(s spot) bool { return s.place == place })]
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (ls *lines) anyOn(claims []Claim) bool {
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

func (ls *lines) arrive(claims []Claim) *waiter {
	w := &waiter{wake: make(chan struct{}, 1)}
	costs := make([]int64, 0, len(claims))
	for i, c := range claims {
		if c.Mode != Shadow {
			costs = append(costs, c.Cost)
			w.spots = append(w.spots, spot{name: c.Limiter.lineOf(c.Key), claim: i, costs: costs[len(costs)-1:]})
		}
	}
	if len(w.spots) > 1 {
		var key strings.Builder
		for _, s := range w.spots {
			fmt.Fprintf(&key, "%q%q%x", s.name.limiter, s.name.key, s.name.limits)
		}
		lane := w.spots[0]
		lane.name = lineName{store: lane.name.store, key: key.String(), lane: true}
		lane.costs = costs
		w.spots = append([]spot{lane}, w.spots...)
	}

	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.waiters.Add(1)
	ls.arrivals++
	w.arrival = ls.arrivals
	if len(w.spots) > 0 {
		w.spots[0].kept = true
		ls.enter(w, &w.spots[0])
	}
	return w
}

func (ls *lines) leave(w *waiter) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.waiters.Add(-1)
	for i := range w.spots {
		ls.exit(&w.spots[i])
	}
}

// anyClaim stands for the claim of a lane.
const anyClaim = -1

// blocker finds a line in which an earlier waiter stands, and puts w in it.
func (ls *lines) blocker(w *waiter) (claim int, blocked bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range w.spots {
		s := &w.spots[i]
		l := ls.byName[s.name]
		if l == nil || l.first().arrival >= w.arrival || s.cleared {
			continue
		}
		ls.move(w, s)
		if s.name.lane {
			return anyClaim, true
		}
		return s.claim, true
	}
	return 0, false
}

// costsAhead returns, for each claim of a waiter that has just arrived, a cost that is
// sure to pass before it. Those in its lane may also stand in the claim's own line, so it
// is the greater of the two costs and not their sum.
func (ls *lines) costsAhead(w *waiter, claims int) []int64 {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ahead := make([]int64, claims)
	own := w.spots
	if own[0].name.lane {
		lane := &own[0]
		own = own[1:]
		for i, s := range own {
			ahead[s.claim] = ls.costAhead(w, lane, i)
		}
	}
	for i := range own {
		s := &own[i]
		ahead[s.claim] = max(ahead[s.claim], ls.costAhead(w, s, 0))
	}
	return ahead
}

// costAhead is one of the costs of a spot's line, less that of w and of the few that have
// arrived since. It needs ls.mu.
func (ls *lines) costAhead(w *waiter, s *spot, which int) int64 {
	l := ls.byName[s.name]
	if l == nil {
		return 0
	}
	cost := l.costs[which]
	for place := l.Back(); place != nil; place = place.Prev() {
		other := place.Value.(*waiter)
		if other.arrival < w.arrival {
			break
		}
		cost -= other.spotAt(place).costs[which]
	}
	return cost
}

// maxCleared bounds how far down a line one waiter looks as it passes.
const maxCleared = 1024

// passed clears the waiters behind w for which its decisions, one for each claim, have
// shown room.
func (ls *lines) passed(w *waiter, each []Decision) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range w.spots {
		s := &w.spots[i]
		if l := ls.byName[s.name]; l != nil {
			l.clear(s.name, w, each[s.claim].Remaining)
		}
	}
}

// clear wakes the first waiters whose costs add up to no more than room. Those that
// are asking already count too, as the store may not have charged them yet.
func (l *line) clear(name lineName, passed *waiter, room int64) {
	place := l.Front()
	for range min(l.Len(), maxCleared) {
		w := place.Value.(*waiter)
		place = place.Next()
		if w == passed {
			continue
		}
		s := &w.spots[slices.IndexFunc(w.spots, func(s spot) bool { return s.name == name })]
		room -= s.costs[0]
		if room < 0 {
			return
		}
		if !s.cleared {
			s.cleared = true
			w.signal()
		}
	}
}

// refused puts w in the line of the claim that the store refused, and reports whether
// it is new there.
func (ls *lines) refused(w *waiter, claim int) (entered bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range w.spots {
		w.spots[i].cleared = false
		if s := &w.spots[i]; s.claim == claim && !s.name.lane {
			s.kept = s.kept || s.refused && s.place == nil
			s.refused, entered = true, s.place == nil
			ls.move(w, s)
		}
	}
	return entered
}

// nudge has the first waiter on a key ask again, under any limits, because quota came back.
func (ls *lines) nudge(name lineName) {
	if ls.waiters.Load() == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, limits := range ls.limitsInUse[name.withLimits(0)] {
		ls.byName[name.withLimits(limits)].first().signal()
	}
}

// The methods below need ls.mu.

func (ls *lines) open(s *spot) *line {
	l := &line{costs: make([]int64, len(s.costs))}
	ls.byName[s.name] = l
	key := s.name.withLimits(0)
	ls.limitsInUse[key] = append(ls.limitsInUse[key], s.name.limits)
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

func (ls *lines) move(w *waiter, to *spot) {
	ls.enter(w, to)
	for i := range w.spots {
		if s := &w.spots[i]; s != to && !s.kept {
			ls.exit(s)
		}
	}
}

func (ls *lines) enter(w *waiter, s *spot) {
	if s.place != nil {
		return
	}
	l := ls.byName[s.name]
	if l == nil {
		l = ls.open(s)
	}
	l.add(s, 1)
	if l.Len() == 0 || l.first().arrival >= w.arrival {
		s.place = l.PushFront(w)
		return
	}
	before := l.Back()
	for before.Value.(*waiter).arrival > w.arrival {
		before = before.Prev()
	}
	s.place = l.InsertAfter(w, before)
}

func (ls *lines) exit(s *spot) {
	if s.place == nil {
		return
	}
	l := ls.byName[s.name]
	wasFirst := l.Front() == s.place
	l.Remove(s.place)
	l.add(s, -1)
	s.place = nil
	if l.Len() == 0 {
		ls.close(s.name)
	} else if wasFirst {
		l.first().signal()
	}
}
