package shed

import "math"

// This file is the controller's climbing and descending.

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
}

// afterFirstRound stops the concurrency where it is. The service has never been seen to keep up.
func (c *controller) afterFirstRound(m measurement, running int) {
	c.uncontended = m.latency
	c.recent = m
	c.phase = climbing
	c.search = search{reference: m}
	c.setLevel(float64(max(running, leastOpenLimit)))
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
			c.holdAbove(max(s.reference.throughput(), m.throughput()), now)
			return
		}
		if !hasPaid {
			c.startDescending(m)
			return
		}
		s.hasPaid = true
		c.uncontended = min(s.reference.latency, m.latency)
		s.reference = m
	}
	switch {
	case q.length > 0:
		c.setLevel(2 * c.level)
	case now.since(q.shedAt) < leastTimeBehind:
	case c.openLimit(m) > headroom/2.0*m.concurrency:
		c.startOpen(m)
	}
}

// climbPastStall doubles the limit, twice at most, while no call ends at all. An overloaded service
// goes on finishing calls. One that has begun to wait for something does not, and to wait for a
// round of such calls would leave too many in the queue.
func (c *controller) climbPastStall(now instant) {
	const (
		latenciesInStall = 4
		mostStalls       = 2
	)
	s := &c.search
	if s.stalledSince == 0 {
		s.stalledSince = now
	}
	if s.stalls < mostStalls && now.since(s.stalledSince) > latenciesInStall*c.typical {
		s.stalls++
		s.stalledSince = now
		c.setLevel(2 * c.level)
	}
}

// startDescending goes at once to below where the knee should be, by the latency last seen there.
func (c *controller) startDescending(m measurement) {
	reference := c.search.reference
	c.phase = descending
	c.search = search{peak: (reference.throughput() + m.throughput()) / 2, rounds: 2}
	c.uncontended = min(c.uncontended, reference.latency)
	knee := c.search.peak * float64(c.uncontended)
	c.setLevel(min(0.6*knee, reference.concurrency/2))
}

// descend ends below the knee. The latency there, times the throughput above it, is the knee.
func (c *controller) descend(m measurement, now instant) {
	s := &c.search
	hasFallen := m.throughput() < fallenPart*s.peak
	if !hasFallen && c.limit > leastLimit {
		s.rounds++
		s.peak += (m.throughput() - s.peak) / s.rounds
		c.setLevel(c.level / 2)
		return
	}
	c.uncontended = m.latency
	c.holdAbove(s.peak, now)
}

// holdAbove starts to hold the limit above the knee of a service with that peak throughput.
func (c *controller) holdAbove(peak float64, now instant) {
	knee := peak * float64(c.uncontended)
	c.setLevel(kneeMargin*knee + 0.5)
	c.startHolding(now)
}
