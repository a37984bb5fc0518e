package algorithm

import "time"

// NewCounter returns the parameters of a sliding counter.
func NewCounter(count int64, period time.Duration) Params {
	return newParams(KindCounter, count, count, period)
}

// Counter is the state of a sliding counter: the costs of two adjacent windows. Time alone
// moves it through three states:
//
//	before expiry − period  both costs count, and previous is losing weight
//	before expiry           current has become the previous window, and is losing weight
//	from expiry             it equals a fresh one
//
// The invariant is that current was recorded in the window that ends at expiry − period,
// and previous in the window before that.
type Counter struct {
	expiry   int64
	previous int64
	current  int64

	// These two are for Load.
	inverseCount float32
	period       float32
}

// Step passes a cost when, with timeLeft to go in the current window,
//
//	previous × timeLeft/period + current + cost ≤ count
//
// The other terms are whole, so rounding the first one up changes no answer.
func (s *Counter) Step(p *Params, now, cost int64, mode Mode) (v Verdict) {
	end, previous, current := s.windows(p, now)
	timeLeft := end - now
	var weighted int64
	if previous > 0 {
		weighted = mul(previous, timeLeft).divCeil(p.Period)
	}

	pending := cost
	if mode.records(weighted+current+cost <= p.Capacity) {
		current = min(current+cost, MaxUsed)
		pending = 0
		s.expiry = end + p.Period
		s.previous = previous
		s.current = current
		s.inverseCount = p.inverseCount
		s.period = float32(p.Period)
	}

	v.Remaining = max(p.Capacity-weighted-current, 0)
	if v.Remaining < p.Capacity {
		v.RefillAfter = counterWait(p, timeLeft, previous, current, v.Remaining+1)
	}
	switch {
	case pending > p.Capacity:
		v.RetryAfter = Never
	case weighted+current+pending > p.Capacity:
		v.RetryAfter = counterWait(p, timeLeft, previous, current, pending)
		refreshInverseCount(&s.inverseCount, p)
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

// counterWait solves the formula for time, for a cost that does not fit now. It fits once
//
//	timeLeft ≤ (count − current − cost) × period/previous
func counterWait(p *Params, timeLeft, previous, current, cost int64) time.Duration {
	room := p.Capacity - current - cost
	if room < 0 {
		// The cost cannot fit in this window, so solve for the next, in which this one is the previous.
		timeLeft += p.Period
		previous = current
		room = p.Capacity - cost
	}
	timeLeftThen, _ := mul(room, p.Period).divMod(previous)
	return time.Duration(timeLeft - timeLeftThen)
}

// Refund gives back up to amount of a cost that was recorded at the time at, if its window
// is still one of the two.
func (s *Counter) Refund(p *Params, _, amount, at int64, _ Verdict) {
	switch p.WindowEnd(at) {
	case s.expiry - p.Period:
		s.current = max(s.current-amount, 0)
	case s.expiry - 2*p.Period:
		s.previous = max(s.previous-amount, 0)
	}
}

// Expiry is when the current window has lost all weight.
func (s Counter) Expiry() int64 { return s.expiry }
