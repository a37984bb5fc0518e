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

	// probeDepth is the limit over the lowered limit.
	probeDepth = 1.3
)

// side is one of the two limits that a trial compares.
type side uint8

const (
	noSide side = iota
	lowered
	full
)

// slotLength is a power of two, and slots are counted from the Unix epoch. Processes that share a
// service therefore lower their limits together. One that probed alone would find that it gains
// from a higher limit, by taking from the others, and all would raise theirs without end.
func slotLength(settling time.Duration) time.Duration {
	return max(1<<bits.Len64(uint64(settling)), shortestSlot)
}

// trial is a slow measurement, over whole cycles, of how much throughput the limit gains over the
// lowered limit.
type trial struct {
	slot      time.Duration
	side      side // as of updatedAt
	updatedAt instant
	cycleEnd  instant
	tallies   [full + 1]tally

	// A call's figure is held between these, so that a rare dear call adds little noise.
	least, most float64
}

// tally is what a trial has seen under one of the two limits.
type tally struct {
	// These are of the calls that started under it, and succeeded.
	throughputs moments // of the logarithm of each one's concurrency over its latency
	latencies   moments
	concurrency float64 // their sum

	// These go by when a call ended.
	time      time.Duration
	successes float64
}

// newTrial is for a service that has lately been measured so.
func newTrial(now instant, recent measurement, settling time.Duration) trial {
	const leastReach = 0.7
	t := trial{slot: slotLength(settling), updatedAt: now}
	centre := math.Log(recent.concurrency / float64(recent.latency))
	reach := max(2*recent.spread, leastReach)
	t.least = centre - reach
	t.most = centre + reach
	t.advance(now)
	return t
}

func (t *trial) cycle() time.Duration { return slotsInCycle * t.slot }

// advance reports whether a cycle has ended.
func (t *trial) advance(now instant) bool {
	t.tallies[t.side].time += now.since(t.updatedAt)
	t.updatedAt = now
	intoCycle := time.Duration(now) % t.cycle()
	t.side = full
	if intoCycle < t.slot {
		t.side = lowered
	}
	if now < t.cycleEnd {
		return false
	}
	t.cycleEnd = now.add(t.cycle() - intoCycle)
	return true
}

// finish also takes the calls of the trial before, as it misses its own last ones. Both are
// mostly long ones.
func (t *trial) finish(c *call, res result) {
	if res.outcome != succeeded || res.isWrittenOff {
		return
	}
	t.tallies[t.side].successes++
	latency := float64(res.latency)
	own := &t.tallies[c.side]
	own.throughputs.add(min(max(math.Log(res.concurrency/latency), t.least), t.most))
	own.latencies.add(latency)
	own.concurrency += res.concurrency
}

// gain is the logarithm of the throughput under the limit over that under the lowered limit, with
// its standard error.
//
// It goes by Little's law and typical calls, as they are far less noisy than a count, plus a
// correction from earlier trials. That is blind to failures, and to a few slow calls that take up most
// of the service, so it is held to what the count of successes allows.
func (t *trial) gain(correction float64) (gain, standardError float64) {
	const (
		fewestCalls   = 8
		leastVariance = 0.25 // a count is noisy even if all calls take equally long
	)
	low := &t.tallies[lowered]
	high := &t.tallies[full]
	if min(low.throughputs.n, high.throughputs.n) < fewestCalls {
		return 0, math.Inf(1)
	}
	perCall := 1/low.throughputs.n + 1/high.throughputs.n
	standardError = math.Sqrt(perCall * high.throughputs.variance())

	counted := math.Log(high.rate() / low.rate())
	countError := math.Sqrt(perCall * max(high.latencies.relativeVariance(), leastVariance))
	return min(t.typicalGain()+correction, counted+2*countError), standardError
}

func (t *trial) typicalGain() float64 {
	return t.tallies[full].throughputs.mean() - t.tallies[lowered].throughputs.mean()
}

// understated is how much more the mean call has gained than the typical one. Where calls wait in
// order, as for a pool of connections, a short wait makes a cheap call much slower, and so looks
// like more contention than there is.
func (t *trial) understated() float64 {
	return math.Log(t.tallies[full].meanThroughput()/t.tallies[lowered].meanThroughput()) - t.typicalGain()
}

func (t *tally) meanThroughput() float64 { return t.concurrency / t.latencies.sum }

func (t *tally) rate() float64 { return (t.successes + 1) / float64(t.time+1) }
