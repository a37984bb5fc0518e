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

// Window is the state of a fixed window.
type Window struct {
	end      int64
	used     int64
	perCount float32
}

// Step passes a cost when used + cost ≤ count in the window that holds now.
func (s *Window) Step(p *Params, now, cost int64, mode Mode) (v Verdict) {
	end, used := s.end, s.used
	if now >= end {
		end, used = p.WindowEnd(now), 0
	}
	if mode.records(used+cost <= p.Capacity) {
		used, cost = min(used+cost, MaxUsed), 0
		*s = Window{end, used, p.perCount}
	}
	v.Remaining = max(p.Capacity-used, 0)
	v.RefillAfter = time.Duration(end - now)
	switch {
	case cost > p.Capacity:
		v.RetryAfter = Never
	case used+cost > p.Capacity:
		v.RetryAfter = v.RefillAfter
		noteCount(&s.perCount, p)
	}
	return v
}

// Refund gives back up to amount of a cost recorded at, if its window is still open.
func (s *Window) Refund(p *Params, amount, at int64) {
	if p.WindowEnd(at) == s.end {
		s.used = max(s.used-amount, 0)
	}
}

// Expiry is when the window ends.
func (s Window) Expiry() int64 { return s.end }

// Load is the part of the limit in use.
func (s Window) Load(int64) float32 { return share(s.used, s.perCount) }

// Extra is the memory that the state holds outside itself.
func (Window) Extra() int64 { return 0 }
