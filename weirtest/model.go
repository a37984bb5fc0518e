package weirtest

import (
	"math/big"
	"time"

	"github.com/weir-go/weir"
)

// model is a limit as its definition states it: it keeps every recorded cost, and
// works each answer out from the start, in fractions of unlimited size.
type model struct {
	limit  weir.Limit
	events []event
}

// event is a recorded cost, or with a cost of 0 a change of limit. From its time on, a
// bucket refills at its count.
type event struct{ at, cost, count int64 }

func ratio(a, b int64) *big.Rat { return big.NewRat(a, b) }

func product(a, b *big.Rat) *big.Rat { return new(big.Rat).Mul(a, b) }

// used is the cost that counts at time t.
func (m *model) used(t int64) *big.Rat {
	switch m.limit.Algorithm() {
	case weir.AlgorithmTokenBucket, weir.AlgorithmLeakyBucket:
		return m.usedInBucket(t)
	case weir.AlgorithmSlidingLog, weir.AlgorithmSlidingWindow:
		return m.usedInLog(t)
	case weir.AlgorithmSlidingCounter:
		return m.usedInCounter(t)
	default:
		return m.costOfWindow(t / m.period())
	}
}

func (m *model) period() int64 { return int64(m.limit.Period()) }

// usedInBucket replays the events, and refills between each and the next.
func (m *model) usedInBucket(t int64) *big.Rat {
	used := new(big.Rat)
	var last event
	for _, e := range append(m.events, event{at: t}) {
		refilled := product(ratio(e.at-last.at, 1), ratio(last.count, m.period()))
		used.Sub(used, refilled)
		if used.Sign() < 0 {
			used.SetInt64(0)
		}
		used.Add(used, ratio(e.cost, 1))
		last = e
	}
	return used
}

func (m *model) usedInLog(t int64) *big.Rat {
	var used int64
	for _, e := range m.events {
		if m.stamp(e.at) > t-m.period() {
			used += e.cost
		}
	}
	return ratio(used, 1)
}

func (m *model) usedInCounter(t int64) *big.Rat {
	period := m.period()
	current := m.costOfWindow(t / period)
	previous := m.costOfWindow(t/period - 1)
	weight := ratio(period-t%period, period)
	return new(big.Rat).Add(current, product(previous, weight))
}

// costOfWindow is the cost recorded in a window, which is numbered from the Unix epoch.
func (m *model) costOfWindow(window int64) *big.Rat {
	var cost int64
	for _, e := range m.events {
		if e.at/m.period() == window {
			cost += e.cost
		}
	}
	return ratio(cost, 1)
}

// stamp is the time under which a log files a cost that was recorded at t.
func (m *model) stamp(t int64) int64 {
	if m.limit.Algorithm() == weir.AlgorithmSlidingLog || m.limit.Count() <= 120 {
		return t
	}
	grain := roundUp(ratio(int64(m.limit.Period()), 120), time.Microsecond)
	return int64(roundUp(ratio(t, 1), grain))
}

// roundUp is the least multiple of unit that is at least x. Div rounds down, so it works on −x.
func roundUp(x *big.Rat, unit time.Duration) time.Duration {
	units := product(x, ratio(-1, int64(unit)))
	return -time.Duration(new(big.Int).Div(units.Num(), units.Denom()).Int64()) * unit
}

func (m *model) fits(t, cost int64) bool { return m.used(t).Cmp(ratio(m.limit.Burst()-cost, 1)) <= 0 }

func (m *model) remaining(t int64) int64 {
	return max(m.limit.Burst()-int64(roundUp(m.used(t), 1)), 0)
}

func (m *model) delay(t int64, tick time.Duration) time.Duration {
	if m.limit.Algorithm() != weir.AlgorithmLeakyBucket {
		return 0
	}
	return roundUp(product(m.used(t), ratio(int64(m.limit.Period()), m.limit.Count())), tick)
}

// bound is the most that the limit promises to allow in a closed span of time.
func (m *model) bound(span int64) *big.Rat {
	count := ratio(m.limit.Count(), 1)
	period := int64(m.limit.Period())
	switch m.limit.Algorithm() {
	case weir.AlgorithmTokenBucket, weir.AlgorithmLeakyBucket:
		return new(big.Rat).Add(ratio(m.limit.Burst(), 1), product(count, ratio(span, period)))
	case weir.AlgorithmSlidingLog, weir.AlgorithmSlidingWindow:
		return product(count, ratio(span/period+1, 1))
	default:
		return product(count, ratio((span+period-1)/period+1, 1))
	}
}
