package algorithm

import "time"

// NewCounter returns the parameters of a sliding counter.
func NewCounter(count int64, period time.Duration) Params {
	return newParams(KindCounter, count, count, period)
}

// Counter is the state of a sliding counter.
type Counter struct {
	expiry            int64 // the end of the window after the current one
	previous, current int64
	perCount, period  float32
}

// Step passes a cost when previous × left/period + current + cost ≤ count, where
// left is what remains of the current window. The other terms are whole, so
// rounding the first one up changes no answer.
func (s *Counter) Step(p *Params, now, cost int64, mode Mode) (v Verdict) {
	end, previous, current := s.windows(p, now)
	left := end - now
	var carried int64
	if previous > 0 {
		carried = int64(mul(previous, left).ticks(p.Period))
	}
	if mode.records(carried+current+cost <= p.Capacity) {
		current, cost = min(current+cost, MaxUsed), 0
		s.expiry, s.previous, s.current, s.perCount, s.period = end+p.Period, previous, current, p.perCount, float32(p.Period)
	}

	v.Remaining = max(p.Capacity-carried-current, 0)
	if v.Remaining < p.Capacity {
		v.RefillAfter = counterWait(p, left, previous, current, v.Remaining+1)
	}
	switch {
	case cost > p.Capacity:
		v.RetryAfter = Never
	case carried+current+cost > p.Capacity:
		v.RetryAfter = counterWait(p, left, previous, current, cost)
		noteCount(&s.perCount, p)
	}
	return v
}

// windows returns the end of the window that holds now, and the costs of the one
// before it and of that one.
func (s *Counter) windows(p *Params, now int64) (end, previous, current int64) {
	switch {
	case now >= s.expiry:
		return p.WindowEnd(now), 0, 0
	case now >= s.expiry-p.Period:
		return s.expiry, s.current, 0
	}
	return s.expiry - p.Period, s.previous, s.current
}

// counterWait solves the formula for time, for a cost that does not fit now.
func counterWait(p *Params, left, previous, current, cost int64) time.Duration {
	room := p.Capacity - current - cost
	if room < 0 { // not before the current window has become the previous one
		left, previous, room = left+p.Period, current, p.Capacity-cost
	}
	leftThen, _ := mul(room, p.Period).div(previous)
	return time.Duration(left - leftThen)
}

// Refund gives back up to amount of a cost recorded at, if its window still has weight.
func (s *Counter) Refund(p *Params, amount, at int64) {
	switch s.expiry - p.WindowEnd(at) {
	case p.Period:
		s.current = max(s.current-amount, 0)
	case 2 * p.Period:
		s.previous = max(s.previous-amount, 0)
	}
}

// Expiry is when the current window has lost all weight.
func (s Counter) Expiry() int64 { return s.expiry }

// Load is the part of the limit in use.
func (s Counter) Load(now int64) float32 {
	windowsLeft := float32(s.expiry-now) / s.period
	used := float32(s.previous)*max(windowsLeft-1, 0) + float32(s.current)*min(windowsLeft, 1)
	return share(int64(used+0.999), s.perCount)
}

// Extra is the memory that the state holds outside itself.
func (Counter) Extra() int64 { return 0 }
