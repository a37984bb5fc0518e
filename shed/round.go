package shed

import (
	"math"
	"time"
)

// logStats are the mean and the variance of the logarithms of some numbers. A service that is
// twice as slow moves that mean by as much for cheap calls as for dear ones, and a rare dear call
// hardly moves it.
type logStats struct {
	n, sum, squares float64
}

func (s *logStats) add(x float64) {
	log := math.Log(x)
	s.n++
	s.sum += log
	s.squares += log * log
}

func (s *logStats) mean() float64 { return s.sum / s.n }

func (s *logStats) variance() float64 { return max(s.squares/s.n-s.mean()*s.mean(), 0) }

// round is a quick measurement, of the next few calls to start. It is over when three quarters
// of them have ended, so a few long calls do not hold it up.
type round struct {
	number    uint32
	size      int
	startedAt instant // of its first call

	started     int
	concurrency int // the sum, over its calls, of how many were running at their start
	ended       int
	latencies   logStats // of those that succeeded
	slowest     time.Duration
}

// measurement is what a round has found.
type measurement struct {
	latency     time.Duration // of a typical call that succeeded; 0 if none did
	concurrency float64
	variance    float64 // of the logarithm of a latency
}

// throughput is in calls for each nanosecond, but for a constant factor.
func (m measurement) throughput() float64 { return m.concurrency / float64(m.latency) }

func (r *round) isFull() bool { return r.started == r.size }

func (r *round) start(c *call, running int) {
	if r.started == 0 {
		r.startedAt = c.startedAt
	}
	r.started++
	r.concurrency += running
	c.round = r.number
}

func (r *round) finish(res result) {
	r.ended++
	if res.outcome == succeeded {
		r.latencies.add(float64(res.latency))
		r.slowest = max(r.slowest, res.latency)
	}
}

func (r *round) isOver() bool { return 4*r.ended >= 3*r.size }

// measure counts each call that is still running as the slowest so far.
func (r *round) measure() measurement {
	m := measurement{concurrency: float64(r.concurrency) / float64(r.started)}
	if r.latencies.n == 0 {
		return m
	}
	all := r.latencies
	for range r.started - r.ended {
		all.add(float64(r.slowest))
	}
	m.latency = time.Duration(math.Exp(all.mean()))
	m.variance = all.variance()
	return m
}
