package shed

import (
	"math"
	"math/bits"
	"time"
)

const (
	// A cycle is this many slots, of which the first has the lowered limit.
	slotsInCycle = 4
	shortestSlot = 1 << 27 * time.Nanosecond // 134 ms
	// latenciesInSlot is the least length of a slot.
	latenciesInSlot = 2

	// probeDepth is the limit over the lowered limit.
	probeDepth = 1.5
)

// slotLength is a power of two, and slots are counted from the Unix epoch. Processes that share a
// service therefore lower their limits together. One that probed alone would find that it gains
// from a higher limit, by taking from the others, and all would raise theirs without end.
func slotLength(typical time.Duration) time.Duration {
	return max(1<<bits.Len64(uint64(latenciesInSlot*typical)), shortestSlot)
}

// trial is a slow measurement, over whole cycles, of how much throughput the limit gains over the
// lowered limit.
type trial struct {
	number    uint32
	slot      time.Duration
	low, full side
	isLow     bool
	since     instant // when isLow was last brought up to date
	cycleEnd  instant
}

// side is what a trial has seen under one of the two limits.
type side struct {
	// These are of the calls that started under it, and succeeded.
	latencies   logStats
	concurrency logStats
	sum         float64 // of the latencies
	squares     float64

	// These go by when a call ended.
	time      time.Duration
	successes float64
	failures  float64
}

func (t *trial) side(isLow bool) *side {
	if isLow {
		return &t.low
	}
	return &t.full
}

// advance reports whether a cycle has ended.
func (t *trial) advance(now instant) bool {
	t.side(t.isLow).time += now.since(t.since)
	t.since = now
	t.isLow = int64(now)/int64(t.slot)%slotsInCycle == 0
	if now < t.cycleEnd {
		return false
	}
	cycle := instant(slotsInCycle * t.slot)
	t.cycleEnd = now - now%cycle + cycle
	return true
}

func (t *trial) finish(c *call, res result) {
	switch res.outcome {
	case failed:
		t.side(t.isLow).failures++
	case succeeded:
		t.side(t.isLow).successes++
	}
	if c.trial != t.number || res.outcome != succeeded || res.isWrittenOff {
		return
	}
	s := t.side(c.isLow)
	s.latencies.add(float64(res.latency))
	s.concurrency.add(res.concurrency)
	s.sum += float64(res.latency)
	s.squares += float64(res.latency) * float64(res.latency)
}

// gain is the logarithm of the throughput under the limit over that under the lowered limit, with
// its standard error.
//
// It goes by Little's law: throughput is concurrency over latency, and the latency of a typical
// call is far less noisy than a count. But that is blind to failures, and to a few slow calls that
// take up most of the service. So it is held to what the count of successes allows.
func (t *trial) gain() (gain, standardError float64) {
	const fewestCalls = 4
	low, full := &t.low, &t.full
	if min(low.latencies.n, full.latencies.n) < fewestCalls {
		return 0, math.Inf(1)
	}
	perCall := 1/low.latencies.n + 1/full.latencies.n
	gain = full.logThroughput() - low.logThroughput()
	standardError = math.Sqrt(perCall * full.latencies.variance())

	counted := math.Log(full.rate() / low.rate())
	countError := math.Sqrt(perCall * max(full.relativeVariance(), 0.25))
	return min(gain, counted+2*countError), standardError
}

func (s *side) logThroughput() float64 { return s.concurrency.mean() - s.latencies.mean() }

func (s *side) rate() float64 { return (s.successes + 1) / float64(s.time+1) }

// relativeVariance is the variance of a latency over the square of its mean.
func (s *side) relativeVariance() float64 {
	return s.squares*s.latencies.n/(s.sum*s.sum) - 1
}
