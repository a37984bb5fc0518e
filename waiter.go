package weir

import (
	"container/list"
	"fmt"
	"strings"
)

// waiter is one blocked call of [WaitAll], as the lines see it.
type waiter struct {
	priority Priority
	arrival  uint64 // lower is earlier
	wake     chan struct{}

	// positions has one for each claim that can refuse. If there are several, the position in
	// their joint line comes before them. The waiter always stands in the line of the first.
	positions []position
}

// position is a waiter's standing with one line, in which it may or may not stand now.
type position struct {
	line  lineName
	claim int     // the claim's index; in a joint line, that of the first
	costs []int64 // the claim's cost; in a joint line, that of each claim

	element     *list.Element // nil while the waiter is not in the line
	wasRefused  bool          // the store has refused this claim at least once
	isPermanent bool          // the waiter stays in this line until it leaves them all
	mayAskEarly bool          // it may ask the store once, even behind other waiters
}

func (p *position) isInLine() bool { return p.element != nil }

// isAheadOf is the one order of all waiters: by priority, and then by arrival.
func (w *waiter) isAheadOf(other *waiter) bool {
	if w.priority != other.priority {
		return w.priority > other.priority
	}
	return w.arrival < other.arrival
}

func newWaiter(claims []Claim, priority Priority) *waiter {
	w := &waiter{priority: priority, wake: make(chan struct{}, 1)}
	costs := make([]int64, 0, len(claims))
	for i, c := range claims {
		if c.Mode == Shadow {
			continue
		}
		costs = append(costs, c.Cost)
		w.positions = append(w.positions, position{line: c.Limiter.lineOf(c.Key), claim: i, costs: costs[len(costs)-1:]})
	}
	if len(w.positions) > 1 {
		joint := position{line: jointLine(w.positions), claim: w.positions[0].claim, costs: costs}
		w.positions = append([]position{joint}, w.positions...)
	}
	return w
}

func jointLine(positions []position) lineName {
	var key strings.Builder
	for _, p := range positions {
		fmt.Fprintf(&key, "%q%q%x", p.line.limiter, p.line.key, p.line.limits)
	}
	return lineName{store: positions[0].line.store, key: key.String(), isJoint: true}
}

// signal wakes the waiter, or keeps it from its next sleep.
func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}
