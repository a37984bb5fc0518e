package shed

import (
	"math"
	"slices"
	"time"
)

// round is a quick measurement, of the next few calls to start. It is over when three quarters
// of them have ended, so a few long calls do not hold it up.
type round struct {
	number    uint32
	size      int
	startedAt instant // of its first call

	started int
	ended   int

	concurrency float64         // the sum over the calls that have ended
	latencies   []time.Duration // of those that succeeded
	usefulTime  time.Duration   // that those took
	wastedTime  time.Duration   // that the failed ones took
}

// measurement is what a round has found.
type measurement struct {
	concurrency float64
	latency     time.Duration // of a typical call that succeeded; 0 if none did
	spread      float64       // about the standard deviation of the logarithm of a latency
	usefulPart  float64       // of the time for which the calls ran, that which went to successes
}

// throughput is that of successes, by Little's law. It is in typical calls for each nanosecond.
func (m measurement) throughput() float64 {
	if m.latency == 0 {
		return 0
	}
	return m.usefulPart * m.concurrency / float64(m.latency)
}

// follow makes m a moving average over about that many rounds.
func (m *measurement) follow(next measurement, rounds int) {
	m.latency += (next.latency - m.latency) / time.Duration(rounds)
	m.concurrency += (next.concurrency - m.concurrency) / float64(rounds)
	m.spread += (next.spread - m.spread) / float64(rounds)
}

// restart makes this the next round.
func (r *round) restart(size int) {
	*r = round{number: r.number + 1, size: size, latencies: r.latencies[:0]}
}

func (r *round) isFull() bool { return r.started == r.size }

func (r *round) start(c *call) {
	if r.startedAt == 0 {
		r.startedAt = c.startedAt
	}
	r.started++
	c.round = r.number
}

// finish has another call take the place of one that failed or was cancelled at once. One that was
// cancelled later counts as a success: it has filled a place, and the limit must make room for such calls.
func (r *round) finish(res result, typical time.Duration) {
	if res.outcome != succeeded && res.latency < typical/4 {
		r.started--
		return
	}
	r.ended++
	r.concurrency += res.concurrency
	if res.outcome == failed {
		r.wastedTime += res.latency
		return
	}
	r.latencies = append(r.latencies, res.latency)
	r.usefulTime += res.latency
}

// isOver is also true if the calls that are left have taken so long that they must be streams.
func (r *round) isOver(now instant, longestCall time.Duration) bool {
	if !r.isFull() || r.ended == 0 {
		return false
	}
	return 4*r.ended >= 3*r.size || now.since(r.startedAt) > 2*longestCall
}

// measure takes for typical the geometric mean of the middle half of the latencies. A service that
// is twice as slow doubles that, whatever its mix of calls, and a rare dear call does not move it.
// The calls that are still running are taken for slower than that half.
func (r *round) measure() measurement {
	const quartilesApart = 1.349 // in standard deviations, for a normal distribution
	m := measurement{concurrency: r.concurrency / float64(r.ended)}
	if len(r.latencies) == 0 {
		return m
	}
	slices.Sort(r.latencies)
	calls := len(r.latencies) + r.started - r.ended
	last := min(calls-1-calls/4, len(r.latencies)-1)
	middle := r.latencies[min(calls/4, last) : last+1]
	var logs float64
	for _, latency := range middle {
		logs += math.Log(float64(latency))
	}
	m.latency = time.Duration(math.Exp(logs / float64(len(middle))))
	m.latency = max(m.latency, 1)
	m.spread = math.Log(float64(middle[len(middle)-1])/float64(middle[0])) / quartilesApart
	m.usefulPart = float64(r.usefulTime) / float64(r.usefulTime+r.wastedTime)
	return m
}
