package retry

import (
	"math"
	"time"
)

// quotaTracker follows the quota that a server states in its headers. Answers come back
// in any order, and each is out of date by the requests that are still in flight.
//
// It is in one of three states:
//
//   - There is room: the next request's number is within the horizon, and it goes at once.
//   - The quota is spent: the server has said that nothing is left, so requests wait for
//     the reset. Then one goes first, and its answer brings a new horizon.
//   - It is in doubt: the horizon is reached, but no answer has said that nothing is
//     left. Requests wait for the answers in flight; if there are none, one asks.
//
// Invariant: if nobody else spends the quota, every request up to the horizon fits.
type quotaTracker struct {
	known   bool
	stale   bool  // the horizon is old, and the next answer replaces it
	horizon int64 // a request's number
	spent   bool

	newest     int64     // the last request sent of those whose answers stated the quota
	resetAt    time.Time // according to that answer
	doubtUntil time.Time // how long to wait for answers in flight
	lowest     int64     // the least remaining in any answer since the last request left

	probe earlyProbe
}

func (q *quotaTracker) hasRoom(t traffic) bool { return t.sent < q.horizon }

func (q *quotaTracker) nextSend(t traffic, hasBacklog bool) time.Time {
	if q.hasRoom(t) {
		return time.Time{}
	}
	var at time.Time
	switch {
	case q.spent:
		at = q.resetAt
	case t.inFlight() > 0:
		at = q.doubtUntil
	}
	if hasBacklog {
		at = q.probe.advance(at)
	}
	return later(at, t.nextProbe())
}

// spentUntil is the time before which there is certain to be no room.
func (q *quotaTracker) spentUntil(t traffic) time.Time {
	if !q.known || !q.spent || q.hasRoom(t) {
		return time.Time{}
	}
	return q.probe.advance(q.resetAt)
}

// send is called before the traffic counts the request.
func (q *quotaTracker) send(t traffic, now time.Time) {
	q.lowest = math.MaxInt64
	if !q.hasRoom(t) && now.Before(q.resetAt) {
		q.probe.send(t.sent+1, now)
	}
}

// answered takes in a request that the server has served.
func (q *quotaTracker) answered(f flight, statedQuota bool) {
	q.probe.passed(f)
	if !statedQuota && f.number > q.horizon {
		q.known = false // the server has stopped saying, and allows more than it had promised
	}
}

// observe takes in the quota that an answer states. The traffic counts that answer as done.
func (q *quotaTracker) observe(f flight, stated quota, t traffic, now time.Time, maxWait time.Duration) {
	q.known = true
	if q.stale {
		q.stale = false
		q.horizon = 0
	}
	q.lowest = min(q.lowest, stated.remaining)
	q.spent = q.lowest == 0

	// At worst, every request that was not done when this one left reached the server
	// after it. If 10 were done and this answer says that 5 are left, number 16 still fits.
	q.horizon = max(q.horizon, f.doneBefore+1+stated.remaining)
	if t.inFlight() == 0 {
		// The request that the server saw last is among the answers, and has the least left.
		q.horizon = max(q.horizon, t.sent+q.lowest)
	}
	if f.number <= q.newest {
		return
	}
	q.newest = f.number
	q.horizon = min(q.horizon, t.sent+stated.remaining) // others may be spending the quota
	q.resetAt = now.Add(stated.reset)
	q.doubtUntil = now.Add(min(stated.reset, maxWait))
	q.probe.plan(stated, now)
}

// refused drops what earlier answers promised. The refusal's own pause says how long to wait.
func (q *quotaTracker) refused(t traffic) {
	q.horizon = t.sent
	q.resetAt = time.Time{}
	q.doubtUntil = time.Time{}
	q.probe.cancel()
}
