package algorithm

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

// Least is a lower bound on how much of the cost still counts at time t, unless some
// was given back. It holds even if a bucket has since been written under p's rate.
func (u Usage) Least(p *Params, t int64) int64 {
	if u.Used == 0 || t >= u.Until {
		return 0
	}
	return kinds[p.Kind].least(u, p, max(t, u.At))
}

// Most is an upper bound on how much of the cost still counts at time t.
func (u Usage) Most(p *Params, t int64) int64 {
	if u.Used == 0 || t >= u.Until {
		return 0
	}
	return kinds[p.Kind].most(u, p, max(t, u.At))
}

// State is a state with this usage, whose cost returns no sooner than that of the
// state which was summarised. Its steps must not be earlier than u.At.
func (u Usage) State(p *Params) State {
	if u.Used == 0 || p.Count == 0 {
		return State{}
	}
	return kinds[p.Kind].restore(u, p)
}

// mostLeft is what is left at time t of a cost that falls in a straight line, from all of
// it at start to nothing at end. It rounds up: halfway, 5 is left of a cost of 9.
func mostLeft(cost, start, end, t int64) int64 {
	return mul(cost, end-t).divCeil(end - start)
}

// leastLeft is mostLeft for a cost that has itself been rounded up, and so may be only just
// above cost − 1. With 10% of the time gone, a cost of 9 leaves 9 by mostLeft. But it may
// have been 8.01, which leaves 7.21, so leastLeft gives 8.
func leastLeft(cost, start, end, t int64) int64 {
	if cost == 0 {
		return 0
	}
	whole, _ := mul(cost-1, end-t).divMod(end - start)
	return whole + 1
}
