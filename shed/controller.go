package shed

import (
	"math"
	"time"
)

// phase is what the controller is doing.
type phase uint8

const (
	open phase = iota
	climbing
	descending
	rising
	holding
)

const (
	leastLimit     = 2
	leastOpenLimit = 8

	// headroom is the open limit over the concurrency that the load would have if nothing contended.
	headroom = 3
)

// controller finds the limit. A service has a knee: up to that concurrency, throughput grows with
// it, and beyond it only latency does. A service that is merely slow has a higher knee, so no
// latency shows an overload by itself. The controller therefore moves the limit, and sees whether
// throughput follows.
//
// It is in one of five phases:
//
//	open        Nobody waits. The limit is a few times what the load needs, to catch a surge.
//	climbing    Calls wait. The limit doubles after each round, for as long as that pays.
//	descending  It has not paid. The limit halves after each round, until throughput falls.
//	rising      The limit goes to where the knee should be, and on by small steps until calls contend.
//	holding     The limit stays a little above the knee, and trials keep it there.
//
// The middle three take a few latencies, and find the knee roughly. Holding is slow and
// fine. It ends when the queue has gone, or when latency jumps.
type controller struct {
	phase phase
	level float64 // the limit, before it is rounded or lowered for a trial
	limit int

	typical    time.Duration // the latency in the last round
	spread     float64       // of its logarithm, smoothed
	mean       time.Duration // the latency of recent calls, in which the dear ones count in full
	meanSquare float64
	// uncontended is the latency below the knee, as last seen. It only sizes the open limit and the
	// first step down, and every search measures it again.
	uncontended time.Duration

	failures failures
	round    round
	untimed  int         // how many more calls start before the next round
	recent   measurement // smoothed, while open or holding

	search search
	hold   hold
}

func (c *controller) init() {
	c.setLevel(firstLimit)
	c.typical = time.Millisecond
	c.spread = 0.5
	c.round.restart(firstRoundSize)
}

// isOverloaded reports whether the service has been found to be at its capacity.
func (c *controller) isOverloaded() bool { return c.phase >= descending }

func (c *controller) setLevel(level float64) {
	c.level = min(max(level, leastLimit), math.MaxInt32)
	c.limit = int(math.Round(c.level))
}

// longestCall is the age from which a call is taken for a stream.
func (c *controller) longestCall() time.Duration {
	if c.isCold() {
		return time.Minute
	}
	return max(time.Second, 100*c.typical)
}

// timesNextCall is false for most calls to a busy service that keeps up, as reading the clock
// would double their cost.
func (c *controller) timesNextCall() bool {
	if c.phase != open {
		return true
	}
	if c.untimed > 0 {
		c.untimed--
		return false
	}
	return !c.round.isFull()
}

// started is for a timed call, and so is finished.
func (c *controller) started(timed *call) {
	if !c.round.isFull() {
		c.round.start(timed)
	}
	if c.phase == holding {
		timed.side = c.hold.trial.side
	}
}

func (c *controller) finished(timed *call, res result) {
	c.search.stalledSince = 0
	if res.outcome == succeeded && !res.isWrittenOff {
		c.noteSuccess(res)
	}
	if timed.round == c.round.number {
		c.round.finish(res, c.typical)
	}
	if c.phase == holding {
		c.hold.trial.finish(timed, res)
	}
}

func (c *controller) noteSuccess(res result) {
	if !c.hasHadSuccess() {
		c.afterFirstSuccess(res)
	}
	if c.failures.isOutage {
		c.afterOutage()
	}
	latency := float64(res.latency)
	c.mean += (res.latency - c.mean) / 128
	c.meanSquare += (latency*latency - c.meanSquare) / 128
}

// settling is about how long the service takes to follow a new limit. With a mix of calls, that is
// the mean latency of those that are running at any moment, which are mostly the dear ones.
func (c *controller) settling() time.Duration {
	return max(time.Duration(c.meanSquare/float64(max(c.mean, 1))), 2*c.typical)
}

// advance brings the limit up to date.
func (c *controller) advance(now instant, running int, q *queue) {
	if !c.hasHadSuccess() {
		c.waitForFirstSuccess(now, q.length)
	}
	if c.phase == open && q.length > 0 && !c.isCold() {
		c.startClimbing()
	}
	if c.round.isOver(now, c.longestCall()) {
		c.endRound(now, running, q)
	}
	if c.mayClimbPastStall() && q.length > 0 {
		c.climbPastStall(now)
	}
	if c.phase == holding {
		c.keepHolding(now, q)
	}
}

func (c *controller) endRound(now instant, running int, q *queue) {
	hasQueue := q.length > 0
	m := c.round.measure()
	wasCold := c.isCold()
	if m.latency > 0 {
		c.typical = m.latency
		c.spread += (m.spread - c.spread) / 4
	}
	switch {
	case m.latency == 0:
		c.afterFailures(m, hasQueue)
	case wasCold:
		c.afterFirstRound(m, running)
	case c.phase == open:
		c.stayOpen(m)
	case c.phase == climbing:
		c.climb(m, now, q)
	case c.phase == descending:
		c.descend(m)
	case c.phase == rising:
		c.rise(m, now)
	default:
		c.watchLatency(m)
	}
	ended := c.round
	c.startRound()
	if c.phase == open {
		c.untimed = untimedAfter(&ended, now)
	}
}

// startRound sizes a round for an error of about an eighth, or less where calls are plenty.
func (c *controller) startRound() {
	const (
		leastSize = 16
		plenty    = 64
		mostSize  = 256
	)
	size := max(int(100*c.spread*c.spread), min(c.limit/2, plenty), leastSize)
	if c.phase == descending {
		// Where the limit is low the round is slow, and throughput may be far down meanwhile.
		size = min(2*size, 6*c.limit)
	}
	c.round.restart(min(size, mostSize))
	c.untimed = 0
}

// untimedAfter is about as many calls as start in 10 ms.
func untimedAfter(r *round, now instant) int {
	const (
		gap         = 10 * time.Millisecond
		mostUntimed = 1024
	)
	rounds := gap / max(now.since(r.startedAt), 1)
	return int(min(int64(rounds)*int64(r.size), mostUntimed))
}

func (c *controller) startOpen(m measurement) {
	c.phase = open
	c.recent = m
	c.setLevel(c.openLimit(m))
}

func (c *controller) stayOpen(m measurement) {
	c.recent.follow(m, 4)
	c.uncontended = min(c.uncontended, c.recent.latency)
	c.setLevel(c.openLimit(c.recent))
}

func (c *controller) openLimit(m measurement) float64 { return max(headroom*c.need(m), leastOpenLimit) }

// need is a measured concurrency without what contention has added to it. The open limit could
// otherwise follow a slow overload all the way up.
func (c *controller) need(m measurement) float64 {
	return m.concurrency * min(float64(c.uncontended)/float64(m.latency), 1)
}
