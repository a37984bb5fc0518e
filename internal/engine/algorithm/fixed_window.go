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

// StepAhead is Step at a time that is lead ahead of the wall clock, because that has been set back.
func (s *Window) StepAhead(p *Params, now, lead, cost int64, mode Mode) Verdict {
	return s.Step(p, now-s.followWall(p, now, lead), cost, mode)
}

// RefundAhead is Refund for times that are lead ahead of the wall clock.
func (s *Window) RefundAhead(p *Params, now, lead, amount, at int64) {
	s.Refund(p, amount, at-s.followWall(p, now, lead))
}

// followWall returns how much to take off a time that is lead ahead of the wall clock.
//
// Windows follow the wall clock, so the answer is mostly lead. But the clock may have gone
// back by many windows, and a key must not wait for it to return. A window that was open
// before such a step lasts as long as it would have without it.
func (s *Window) followWall(p *Params, now, lead int64) int64 {
	isStranded := lead > p.Period && s.end > p.WindowEnd(now-lead)
	if !isStranded {
		return lead
	}
	if now < s.end {
		return 0
	}
	*s = Window{}
	return lead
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
