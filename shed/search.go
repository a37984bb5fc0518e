package shed

import (
	"math"
	"time"
)

// This file is the controller's climbing, descending and rising.

const (
	// Two rounds are compared once the second has this many times the concurrency of the first.
	comparableRise = 1.4

	// A rise has paid if throughput has risen by this power of it: by a third for a doubling.
	payingPower = 0.42

	// Throughput has fallen if it is less than this part of its peak.
	fallenPart = 0.72

	// kneeMargin is the limit over the knee, at the start of holding.
	kneeMargin = 1.25
)

// search is what the controller remembers while it looks for the knee.
type search struct {
	// reference is the round that a higher concurrency must beat. A round from before the queue
	// would not do, as the service may have become slower since. It is zero until there is one.
	reference measurement

	hasPaid bool // some rise has, so the uncontended latency is fresh

	stalledSince instant // when the limit was first seen to be full, since a call last ended; or 0
	stalls       int

	peak   float64 // the throughput above the knee
	rounds float64 // that went into peak
	top    float64 // the limit at which that was seen
}

func (c *controller) startClimbing() {
	c.phase = climbing
	c.search = search{}
	c.setLevel(c.level)
	c.startRound()
}

func (c *controller) climb(m measurement, now instant, q *queue) {
	s := &c.search
	if s.reference.latency == 0 {
		s.reference = m
	}
	rise := m.concurrency / s.reference.concurrency
	if rise >= comparableRise {
		hasPaid := m.throughput() > s.reference.throughput()*math.Pow(rise, payingPower)
		if !hasPaid && q.length == 0 { // the surge may be over, and a queue will show if it is not
			return
		}
		if !hasPaid && s.hasPaid {
			s.top = c.level
			c.setLevel(c.aboveKnee(max(s.reference.throughput(), m.throughput())))
			c.startHolding(now)
			c.hold.isUnproven = true
			return
		}
		if !hasPaid {
			c.uncontended = min(c.uncontended, s.reference.latency)
			c.startDescending((s.reference.throughput()+m.throughput())/2, s.reference.concurrency/2)
			return
		}
		s.hasPaid = true
		c.uncontended = min(s.reference.latency, m.latency)
		s.reference = m
	}
	switch {
	case q.length > 0:
		c.setLevel(2 * c.level)
	case now.since(q.shedAt) < leastTimeBehind: // a queue from which calls are shed is short, and empties at times
	case c.need(m) > m.concurrency/2:
		c.startOpen(m)
	}
}

// mayClimbPastStall includes the first round once it has a success, which may be of a quick health check.
func (c *controller) mayClimbPastStall() bool {
	if c.isCold() {
		return c.hasHadSuccess()
	}
	return c.phase == climbing
}

// climbPastStall doubles the limit while no call ends at all. An overloaded service goes on
// finishing calls. One that has begun to wait for something does not, and to wait for a round of
// such calls would leave too many in the queue.
//
// After two doublings it takes a longer stall, and stops at the first limit. A limit that was
// learned from a few quick calls says nothing of slow ones, so these get what a new shedder would
// give. In the first round it goes on from there, as it does before the first success.
func (c *controller) climbPastStall(now instant) {
	const (
		latenciesInStall = 4
		quickStalls      = 2
		longStall        = 100 * time.Millisecond
	)
	s := &c.search
	if s.stalledSince == 0 {
		s.stalledSince = now
	}
	stall := now.since(s.stalledSince)
	if stall <= latenciesInStall*c.typical {
		return
	}
	switch {
	case s.stalls < quickStalls:
		c.setLevel(2 * c.level)
	case stall >= longStall && c.level < firstLimit:
		c.setLevel(min(2*c.level, firstLimit))
	case stall >= coldPause && c.isCold() && c.level < mostColdLimit:
		c.setLevel(2 * c.level)
	default:
		return
	}
	s.stalls++
	s.stalledSince = now
}

// startDescending goes at once to below where the knee should be, by the latency last seen there,
// and at least down to most.
func (c *controller) startDescending(peak, most float64) {
	const partOfKnee = 0.6
	c.phase = descending
	c.search = search{peak: peak, rounds: 2, top: c.level}
	knee := peak * float64(c.uncontended)
	c.setLevel(min(partOfKnee*knee, most))
}

// descend ends below the knee. The latency there, times the throughput above it, is the knee.
func (c *controller) descend(m measurement) {
	s := &c.search
	hasFallen := m.throughput() < fallenPart*s.peak
	if !hasFallen && c.limit > leastLimit {
		s.rounds++
		s.peak += (m.throughput() - s.peak) / s.rounds
		c.setLevel(c.level / 2)
		return
	}
	c.uncontended = m.latency
	c.phase = rising
	c.setLevel(c.aboveKnee(s.peak))
}

// aboveKnee is the limit for a service with that peak throughput.
func (c *controller) aboveKnee(peak float64) float64 {
	knee := peak * float64(c.uncontended)
	return min(kneeMargin*knee+0.5, c.search.top)
}

// rise is for a knee that is higher than it seemed. Where calls wait in order, as for a pool of
// connections, a typical call is as slow as the mean one above the knee, and faster below it.
func (c *controller) rise(m measurement, now instant) {
	const contendedFrom = 1.1
	isContended := float64(m.latency) > contendedFrom*float64(c.uncontended)
	if isContended || c.level >= c.search.top {
		c.startHolding(now)
		return
	}
	c.setLevel(min(kneeMargin*c.level, c.search.top))
}
