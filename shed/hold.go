package shed

import (
	"math"
	"time"
)

// This file is the controller's holding.

const (
	// wantedGain is what the limit should gain over the lowered limit. With a sharp knee, the
	// lowered limit is then just below it, and costs about 1% of the throughput over a cycle.
	wantedGain = 0.05

	// A trial ends when its error is this small, or when its result is clear.
	wantedError = 0.09

	// Each trial adds this to the limit, beside its step. That counts for more in a small limit, so
	// the limits of processes that share a service come to be alike.
	evenStep = 0.12

	// From this shortfall, the knee is far above the limit. That takes at least two trials.
	farBelow = 0.41

	// A latency this many times the recent one is a change in the service.
	latencyJump = 2.5
)

// hold is what the controller remembers while it holds the limit.
type hold struct {
	since instant
	trial trial

	// isUnproven says that no descent has confirmed the knee. That can wait until calls are shed.
	isUnproven bool

	understated float64 // see trial.understated; a moving average

	// These are of the latest trials in a row that agree.
	flatTrials int     // that gained less than is wanted
	shortfall  float64 // the sum of what those that gained more have missed by
}

func (c *controller) startHolding(now instant) {
	c.phase = holding
	c.recent = measurement{concurrency: c.level, latency: time.Duration(kneeMargin * float64(c.uncontended)), spread: c.spread, usefulPart: 1}
	c.hold = hold{since: now, trial: newTrial(now, c.recent, c.settling())}
}

func (c *controller) watchLatency(m measurement) {
	if float64(m.latency) > latencyJump*float64(c.recent.latency) {
		c.startClimbing()
		return
	}
	c.recent.follow(m, 8)
}

func (c *controller) keepHolding(now instant, q *queue) {
	h := &c.hold
	cycleHasEnded := h.trial.advance(now)
	if cycleHasEnded && h.isOver(now, q) {
		c.startOpen(measurement{latency: c.recent.latency, concurrency: c.level})
		return
	}
	if cycleHasEnded && h.isUnproven && q.shedAt > h.since {
		c.startDescending(c.recent.throughput(), c.level/2)
		c.startRound()
		return
	}
	if cycleHasEnded {
		c.judgeTrial(now)
	}
	c.setLevel(c.level)
	if c.phase == holding && h.trial.side == lowered {
		c.limit = min(int(math.Round(c.level/probeDepth)), c.limit-1)
	}
}

// isOver reports whether the service has kept up for two cycles.
func (h *hold) isOver(now instant, q *queue) bool {
	cycle := h.trial.cycle()
	hasDrained := q.length == 0 || now.since(q.emptyAt) < cycle
	return hasDrained && now.since(max(q.shedAt, h.since)) > 2*cycle
}

// judgeTrial moves the limit and starts another trial, unless this one needs more cycles.
func (c *controller) judgeTrial(now instant) {
	h := &c.hold
	gain, standardError := h.trial.gain(h.understated)
	mostGain := math.Log(probeDepth) // anything beyond it is noise, or comes of rounding the limits
	miss := min(max(gain, -mostGain), mostGain) - wantedGain
	isClear := math.Abs(miss) > 2.5*standardError
	if standardError > wantedError && !isClear {
		return
	}
	h.understated += (h.trial.understated() - h.understated) / 6
	if miss < 0 {
		h.flatTrials++
		h.shortfall = 0
	} else {
		h.flatTrials = 0
		h.shortfall += miss
	}
	if h.shortfall > farBelow {
		c.startClimbing()
		return
	}
	c.setLevel(c.level*math.Exp(h.step(miss)) + evenStep)
	c.uncontended = time.Duration(float64(c.recent.latency) / kneeMargin)
	h.trial = newTrial(now, c.recent, c.settling())
}

// step is the logarithm of a change in the limit. A trial cannot tell how far away the knee is, so
// the steps grow while the results agree.
func (h *hold) step(miss float64) float64 {
	const (
		damping     = 0.45
		longestStep = 0.6
	)
	if h.flatTrials >= 6 {
		return max(-0.08*float64(h.flatTrials-5), -longestStep)
	}
	if miss > 0 {
		return damping * h.shortfall
	}
	return max(damping*miss, -longestStep)
}
