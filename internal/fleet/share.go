package fleet

import (
	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

// share is the part of a key's quota that one node may spend in an outage.
//
// It is a copy of the key's state as the view knows it, in which each cost counts as
// many times as there are nodes: as if every node spent the same. The limit's own
// algorithm then gives this node its share of what was left and of what returns.
//
// So that a large cost can pass at all, one that fits what was left is admitted if
// the node has spent nothing from the figure yet, or if the copy is unused again.
type share struct {
	state  algorithm.State
	nodes  int64
	since  int64 // when it was made
	latest int64 // the time of its last step
	spent  bool
}

// share returns the view's share, and makes it from the view's figure if need be.
func (v *view) share(e *driver.Entry, nodes, now int64) *share {
	l := v.openLedger()
	if l.share == nil {
		l.share = v.newShare(nodes, now)
	}
	l.share.nodes = max(l.share.nodes, nodes) // within an outage, a share never grows
	if !v.hasLimitOf(e.Meter) && e.Meter.Params().Count > 0 {
		v.meter = v.shard.meterOf(e.Meter.Limit())
		v.forgetRefusal() // the store named that wait under the earlier limit
	}
	return l.share
}

// newShare works under the view's limit, which is the one that its figure and runs had.
func (v *view) newShare(nodes, now int64) *share {
	l := v.ledger
	p := v.params()
	s := &share{state: v.usage.State(p), nodes: nodes, since: now, latest: v.usage.At}
	for _, r := range l.runs {
		s.force(p, r.Cost, r.To)
	}
	s.force(p, l.unreported-l.runs.cost(), now)
	return s
}

// renewShare is called as the view gets a new figure. That ends the share, unless it
// is the overdue reply to a caller, which can only make the share smaller.
func (v *view) renewShare(figure algorithm.Usage, overdue bool) {
	if !overdue {
		v.ledger.share = nil
		return
	}
	p := v.params()
	if more := figure.Used - v.usage.Most(p, figure.At); more > 0 {
		v.ledger.share.step(p, figure.At, more, algorithm.Force)
	}
}

func (s *share) step(p *algorithm.Params, now, cost int64, mode algorithm.Mode) driver.Verdict {
	s.latest = max(s.latest, now)
	verdict := driver.Verdict(s.state.Step(p, s.latest, cost, mode))
	verdict.Remaining = (verdict.Remaining + s.nodes - 1) / s.nodes
	return verdict
}

// weigh is what a cost counts for in the copy.
func (s *share) weigh(cost int64) int64 { return min(cost, algorithm.MaxUsed/s.nodes) * s.nodes }

func (s *share) force(p *algorithm.Params, cost, now int64) driver.Verdict {
	s.spent = s.spent || cost > 0
	return s.step(p, now, s.weigh(cost), algorithm.Force)
}

func (s *share) check(e *driver.Entry, now int64) driver.Verdict {
	p := e.Meter.Params()
	needed := e.Cost
	if s.spent && 0 < e.Cost && e.Cost <= p.Capacity {
		// The cost must fit the share, which is rounded up, or find the copy unused.
		needed = min(s.weigh(e.Cost-1)+1, p.Capacity)
	}
	return s.step(p, now, needed, algorithm.Peek)
}

func (s *share) spend(e *driver.Entry, now int64) driver.Verdict {
	p := e.Meter.Params()
	delay := s.check(e, now).Delay
	verdict := s.force(p, e.Cost, now)
	verdict.Delay = delay
	return verdict
}

// refund gives back what this share was charged. What the store was charged returns
// to the store, when that is back.
func (s *share) refund(e *driver.Entry, now int64) {
	if !e.Earlier.Degraded || e.Earlier.Time < s.since {
		return
	}
	p := e.Meter.Params()
	amount := s.weigh(e.Cost)
	s.latest = max(s.latest, now)
	// A bucket must know how much it owed then, which was no less than this cost.
	then := algorithm.Verdict{Remaining: min(s.weigh(e.Earlier.Remaining), p.Capacity-amount) - 1}
	s.state.Refund(p, s.latest, amount, e.Earlier.Time, then)
}

func (s *share) usage(p *algorithm.Params, now int64) algorithm.Usage {
	s.latest = max(s.latest, now)
	return s.state.Usage(p, s.latest)
}
