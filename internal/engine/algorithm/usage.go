package algorithm

import "time"

// Usage is a summary of a state at one time, in a fixed size. A shared store sends
// one with each verdict, so that a node can tell later, without asking, the least
// and the most of that cost that still counts. The zero value is an unused key.
type Usage struct {
	At    int64 // when the state was like this
	Used  int64 // the cost that counted then, rounded up; above the capacity in an overdraft
	Until int64 // when none of it counts any more

	Oldest  int64 // for a log: when its oldest entry expires
	Current int64 // for a counter: the part of Used that is in the current window
}

// Usage summarises the state.
func (s *State) Usage(p *Params, now int64) Usage {
	u := Usage{At: now}
	switch p.Kind {
	case KindBucket:
		level, rate := s.bucket.get()
		debt := level.sub(mul(now, rate))
		u.Used = int64(debt.ticks(p.Period))
		u.Until = s.bucket.Expiry()
	case KindWindow:
		u.Used = s.window.used
		u.Until = s.window.end
	case KindCounter:
		end, previous, current := s.counter.windows(p, now)
		u.Used = current + int64(mul(previous, end-now).ticks(p.Period))
		u.Until = end + p.Period
		u.Current = current
	default:
		s.Step(p, now, 0, Peek) // drops the entries that have expired
		u.Used = s.log.used
		u.Until = s.log.last
		u.Oldest = s.log.first
	}
	if u.Until <= now {
		return Usage{At: now}
	}
	return u
}

// Least is a lower bound on how much of the cost still counts at time t, unless some
// was given back. It holds even if a bucket has since been written under p's rate.
func (u Usage) Least(p *Params, t int64) int64 {
	if u.Used == 0 || t >= u.Until {
		return 0
	}
	t = max(t, u.At)
	switch p.Kind {
	case KindBucket:
		return u.leastDebt(p, t)
	case KindCounter:
		end := u.Until - p.Period
		if t >= end {
			return fadeUp(u.Current, end, u.Until, t)
		}
		return u.Current + fadeDown(u.Used-u.Current, u.At, end, t)
	case KindLog:
		if t >= u.Oldest {
			return 1 // the newest entry
		}
	}
	return u.Used
}

// debt is the most that a bucket owed. Used is rounded up to a token, but Until only to
// a microsecond, so it tells the debt more exactly if the rate has not changed.
func (u Usage) debt(p *Params) wide {
	byTime, byTokens := mul(u.Until-u.At, p.Count), mul(u.Used, p.Period)
	if hadFasterRate := byTime.less(mul(u.Used-1, p.Period)); hadFasterRate {
		return byTokens
	}
	return byTime.min(byTokens)
}

// leastDebt is Least for a bucket.
func (u Usage) leastDebt(p *Params, t int64) int64 {
	repaidAt := max(u.Until-int64(time.Microsecond), t)
	if hadSlowerRate := mul(u.Used, p.Period).less(mul(repaidAt-u.At, p.Count)); !hadSlowerRate {
		return int64(mul(repaidAt-t, p.Count).ticks(p.Period))
	}
	refilled := min(mul(t-u.At, p.Count).ticks(p.Period), MaxUsed)
	return max(u.Used-int64(refilled), 0)
}

// Most is an upper bound on how much of the cost still counts at time t.
func (u Usage) Most(p *Params, t int64) int64 {
	if u.Used == 0 || t >= u.Until {
		return 0
	}
	t = max(t, u.At)
	switch p.Kind {
	case KindBucket:
		left := u.debt(p).sub(mul(t-u.At, p.Count))
		return min(int64(left.ticks(p.Period)), fadeUp(u.Used, u.At, u.Until, t))
	case KindCounter:
		end := u.Until - p.Period
		if t >= end {
			return fadeUp(u.Current, end, u.Until, t)
		}
		return u.Current + fadeUp(u.Used-u.Current, u.At, end, t)
	case KindLog:
		if t >= u.Oldest {
			return u.Used - 1
		}
	}
	return u.Used
}

// fadeUp is what is left at time t of a cost that fades evenly from start to end, rounded up.
func fadeUp(cost, start, end, t int64) int64 {
	return int64(mul(cost, end-t).ticks(end - start))
}

// fadeDown is the least that fadeUp could give for the exact figure of which cost is
// the rounded one.
func fadeDown(cost, start, end, t int64) int64 {
	if cost == 0 {
		return 0
	}
	whole, _ := mul(cost-1, end-t).div(end - start)
	return whole + 1
}

// State is a state with this usage, whose cost returns no sooner than that of the
// state which was summarised. Its steps must not be earlier than u.At.
func (u Usage) State(p *Params) State {
	var s State
	if u.Used == 0 || p.Count == 0 {
		return s
	}
	switch p.Kind {
	case KindBucket:
		s.bucket.set(mul(u.At, p.Count).add(u.debt(p)), p.Count, p.brim)
	case KindWindow:
		s.window = Window{end: u.Until, used: u.Used}
	case KindCounter:
		left := u.Until - p.Period - u.At
		previous, _ := mul(u.Used-u.Current, p.Period).div(left)
		s.counter = Counter{expiry: u.Until, previous: previous, current: u.Current}
	default:
		// Between the oldest entry and the newest, nothing is known to expire.
		s.log = Log{first: u.Oldest, last: u.Oldest, used: 1}
		if u.Oldest < u.Until {
			s.log.retireNewest()
		}
		s.log.last = u.Until
		s.log.used = u.Used
	}
	return s
}

// Memory is how long a cost within the limit can count, at the most. Two periods
// cover a counter's two windows, a log's grain and the longest calendar window.
func (p *Params) Memory() int64 {
	memory := 2 * p.Period
	if p.Kind == KindBucket && p.Count > 0 {
		memory = max(memory, int64(p.full.ticks(p.Count)))
	}
	return memory
}
