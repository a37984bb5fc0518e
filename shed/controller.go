package shed

import (
	"math"
	"time"
)

type phase uint8

const (
	open phase = iota
	climbing
	holding
)

var Debug func(string, ...any)

const (
	firstLimit     = 128
	leastOpenLimit = 16
	leastLimit     = 2
	headroom       = 3
	margin         = 1.4
	targetGain     = 0.07
	leastRoundSize = 16
)

type controller struct {
	phase    phase
	limit    int
	level    float64
	typical  time.Duration
	baseline time.Duration
	smoothed measurement
	variance float64

	round     round
	skip      int
	reference measurement
	doubled   bool
	beforeCut measurement
	failures  float64
	isCold    bool

	trial   trial
	streak  int
	settled time.Duration
	heldAt  instant
}

func (c *controller) init() {
	c.setLevel(firstLimit)
	c.typical = time.Millisecond
	c.isCold = true
	c.round = round{number: 1, size: 8}
	c.variance = 0.25
}

func (c *controller) setLevel(level float64) {
	c.level = max(level, leastLimit)
	c.limit = int(math.Round(c.level))
}

func (c *controller) longestCall() time.Duration {
	if c.baseline == 0 {
		return 30 * time.Second
	}
	return max(time.Second, 100*c.typical)
}

func (c *controller) timesNextCall() bool {
	if c.phase != open {
		return true
	}
	if c.skip > 0 {
		c.skip--
		return false
	}
	return !c.round.isFull()
}

func (c *controller) started(k *call, running int) {
	if k.startedAt == 0 {
		return
	}
	if !c.round.isFull() {
		c.round.start(k, running)
	}
	if c.phase == holding {
		k.trial = c.trial.number
		k.isLow = c.trial.isLow
	}
}

func (c *controller) noteUntimed(o outcome) {}

func (c *controller) finished(k *call, res result, now instant) {
	if k.round == c.round.number {
		c.round.finish(res)
	}
	if c.phase == holding {
		c.trial.finish(k, res)
	}
}

func (c *controller) newRound() {
	size := min(max(int(100*c.variance), leastRoundSize), 256)
	c.round = round{number: c.round.number + 1, size: size}
	c.skip = 0
}

func (c *controller) advance(now instant, running int, q *queue) {
	if c.phase == open && q.length > 0 && !c.isCold {
		c.climb()
	}
	r := &c.round
	isStuck := r.started > 0 && now.since(r.startedAt) > 2*c.longestCall() && r.ended > 0 && r.isFull()
	if r.isOver() || isStuck {
		m := r.measure()
		took := now.since(r.startedAt)
		size := r.size
		if m.latency > 0 {
			c.variance += (m.variance - c.variance) / 4
			c.typical = m.latency
			before := c.limit
			c.measured(m, now, running, q)
			if Debug != nil && (c.phase != holding || c.limit != before) {
				Debug("round phase=%d n=%.1f l=%v base=%v limit=%d q=%d", c.phase, m.concurrency, m.latency, c.baseline, c.limit, q.length)
			}
		}
		c.newRound()
		if c.phase == open && took < 10*time.Millisecond {
			c.skip = min(int(float64(size)*float64(10*time.Millisecond)/float64(took+1)), 1024)
		}
	}
	if c.phase == holding {
		ended := c.trial.advance(now)
		if ended {
			c.endCycle(now, q)
		}
	}
	if c.phase == holding {
		c.limit = int(math.Round(c.level))
		if c.trial.isLow {
			c.limit = min(int(math.Round(c.level/probeDepth)), c.limit-1)
		}
	}
}

func (c *controller) climb() {
	c.phase = climbing
	c.reference = measurement{}
	c.setLevel(c.level)
	c.newRound()
}

func (c *controller) measured(m measurement, now instant, running int, q *queue) {
	if c.isCold {
		c.isCold = false
		c.baseline = m.latency
		c.smoothed = m
		c.reference = m
		c.setLevel(max(leastOpenLimit, float64(running)))
		c.phase = climbing
		return
	}
	switch c.phase {
	case open:
		c.smoothed.latency += (m.latency - c.smoothed.latency) / 4
		c.smoothed.concurrency += (m.concurrency - c.smoothed.concurrency) / 4
		c.baseline = min(c.baseline, c.smoothed.latency)
		c.setLevel(c.openLimit(c.smoothed))
	case climbing:
		ref := c.reference
		if ref.latency == 0 {
			ref = m
			c.reference = m
		}
		more := m.concurrency / ref.concurrency
		slower := float64(m.latency) / float64(ref.latency)
		switch {
		case more >= 1.4 && slower > math.Sqrt(more):
			c.baseline = min(c.baseline, ref.latency)
			c.cut(m, now)
			return
		case more >= 1.4:
			c.baseline = min(ref.latency, m.latency)
			c.reference = measurement{latency: max(ref.latency, 0), concurrency: m.concurrency}
		}
		if q.length > 0 {
			c.setLevel(2 * c.level)
		} else if 1.5*m.concurrency < c.openLimit(m) {
			c.open(m)
		}
	case holding:
		if c.beforeCut.latency != 0 {
			before := c.beforeCut
			c.beforeCut = measurement{}
			c.settled = m.latency
			if m.throughput() < 0.6*before.throughput() && q.length > 0 {
				c.baseline = m.latency
				c.setLevel(margin * before.throughput() * float64(m.latency))
				c.climb()
			}
			return
		}
		if m.latency > 5*c.settled/2 {
			c.climb()
		} else {
			c.settled += (m.latency - c.settled) / 16
		}
	}
}

func (c *controller) openLimit(m measurement) float64 {
	return max(leastOpenLimit, headroom*m.throughput()*float64(min(c.baseline, m.latency)))
}

func (c *controller) open(m measurement) {
	c.phase = open
	c.smoothed = m
	c.setLevel(c.openLimit(m))
}

func (c *controller) cut(m measurement, now instant) {
	c.phase = holding
	c.beforeCut = m
	c.heldAt = now
	c.streak = 0
	c.setLevel(margin*m.throughput()*float64(c.baseline) + 0.5)
	c.typical = c.baseline
	c.newTrial(now)
}

func (c *controller) newTrial(now instant) {
	c.trial = trial{number: c.trial.number + 1, slot: slotLength(c.typical), since: now}
	c.trial.advance(now)
}

func (c *controller) endCycle(now instant, q *queue) {
	cycle := slotsInCycle * c.trial.slot
	isQuiet := now.since(q.emptiedAt) < cycle || q.length == 0
	if isQuiet && now.since(max(q.shedAt, c.heldAt)) > 2*cycle {
		c.open(measurement{latency: c.typical, concurrency: c.level / margin})
		return
	}
	gain, se := c.trial.gain()
	miss := gain - targetGain
	if se > 0.1 && math.Abs(miss) < 2*se {
		return
	}
	step := miss * 0.6
	if gain < targetGain {
		c.streak = min(c.streak, 0) - 1
	} else {
		c.streak = max(c.streak, 0) + 1
	}
	if c.streak <= -4 {
		step = -0.05 * float64(-c.streak-1)
	}
	if c.streak >= 2 && gain > 0.25 {
		step = 0.2 * float64(c.streak)
	}
	step = min(max(step, -0.5), 0.7)
	c.setLevel(c.level * math.Exp(step))
	c.baseline = time.Duration(float64(c.settled) / margin)
	if Debug != nil {
		Debug("trial gain=%.2f se=%.2f level=%.1f typ=%v", gain, se, c.level, c.typical)
	}
	c.newTrial(now)
}
