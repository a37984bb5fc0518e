package algorithm

import "time"

// NewWindow returns the parameters of a fixed window. With the zero Calendar,
// windows are counted from the Unix epoch.
func NewWindow(count int64, period time.Duration, calendar Calendar) Params {
	p := newParams(KindWindow, count, count, period)
	p.Calendar = calendar
	return p
}

// WindowEnd is the first instant of the window after the one that holds t.
func (p *Params) WindowEnd(t int64) int64 {
	if p.Calendar.Unit != NoUnit {
		return p.Calendar.next(t)
	}
	return t - t%p.Period + p.Period
}

// Window is the state of a fixed window. It is open before its end, and from then on it
// equals a fresh one. The invariant is that all of used was recorded in the window with that end.
type Window struct {
	end          int64
	used         int64
	inverseCount float32 // for Load
}

// Step passes a cost when, in the window that holds now,
//
//	used + cost ≤ count
func (s *Window) Step(p *Params, now, cost int64, mode Mode) (v Verdict) {
	end := s.end
	used := s.used
	if now >= end {
		end = p.WindowEnd(now)
		used = 0
	}

	pending := cost
	if mode.records(used+cost <= p.Capacity) {
		used = min(used+cost, MaxUsed)
		pending = 0
		*s = Window{end: end, used: used, inverseCount: p.inverseCount}
	}

	v.Remaining = max(p.Capacity-used, 0)
	v.RefillAfter = time.Duration(end - now)
	switch {
	case pending > p.Capacity:
		v.RetryAfter = Never
	case used+pending > p.Capacity:
		v.RetryAfter = v.RefillAfter
		refreshInverseCount(&s.inverseCount, p)
	}
	return v
}

// Refund gives back up to amount of a cost that was recorded at the time at, unless a later
// window has begun to count.
func (s *Window) Refund(p *Params, _, amount, at int64, _ Verdict) {
	if p.WindowEnd(at) == s.end {
		s.used = max(s.used-amount, 0)
	}
}

// Expiry is when the window ends.
func (s Window) Expiry() int64 { return s.end }
