package weir

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

// patience is how much longer each claim of a wait may hold the caller up. A claim with
// no MaxDelay has [Never]. Time that is spent waiting for one claim does not count
// against the others.
type patience []time.Duration

func newPatience(claims []Claim) patience {
	p := make(patience, len(claims))
	for i := range claims {
		p[i] = Never
		if claims[i].limitsDelay() {
			p[i] = claims[i].MaxDelay
		}
	}
	return p
}

func (c *Claim) limitsDelay() bool { return c.MaxDelay > 0 && c.Mode != Shadow }

// spend notes that a claim has held the caller up.
func (p patience) spend(claim int, waited time.Duration) {
	if p[claim] != Never {
		p[claim] = max(p[claim]-waited, 0)
	}
}

// check fails if a claim's wait would outlast its patience or the context's deadline.
func (p patience) check(ctx context.Context, claim int, wait time.Duration) error {
	if wait > p[claim] {
		return tooLong(wait)
	}
	return inTime(ctx, wait)
}

// limitDelays sets the MaxDelay of each claim to the time that is left to it, so that a
// queue refuses a place that would be given up.
func (p patience) limitDelays(ctx context.Context, claims []Claim) {
	untilDeadline := Never
	deadline, hasDeadline := ctx.Deadline()
	if hasDeadline {
		untilDeadline = time.Until(deadline)
	}
	for i := range claims {
		left := min(p[i], untilDeadline)
		if left != Never {
			claims[i].MaxDelay = max(left, 1)
		}
	}
}

func inTime(ctx context.Context, wait time.Duration) error {
	deadline, hasDeadline := ctx.Deadline()
	if hasDeadline && time.Until(deadline) < wait {
		return tooLong(wait)
	}
	return nil
}

func tooLong(wait time.Duration) error {
	return fmt.Errorf("%w (it would take at least %v)", ErrDeadline, wait)
}

// leastWait is how long a claim must wait at the least, given its own decision. After a
// refusal by a queue, that includes the time that it would then spend in the queue.
func leastWait(claims []Claim, claim int, own Decision) time.Duration {
	c := &claims[claim]
	if own.Allowed || c.Mode == Shadow || own.Degraded { // a store that is out may be back soon
		return 0
	}
	if own.lacksPlaces() {
		return 0
	}
	queue := own.detail.deciding
	if !queue.isQueue() || own.Banned() {
		return own.RetryAfter
	}
	var cost int64
	for _, other := range claims {
		if c.sharesQueue(&other) && other.Mode == c.Mode {
			cost += other.Cost
		}
	}
	room := queue.limit.burst
	if c.MaxDelay > 0 && c.Mode == Enforce {
		room = queue.roomWithin(c.MaxDelay, cost)
	}
	return algorithm.AddWait(own.RetryAfter, toDuration(queue.timeToDrain(room-cost)))
}

// leastWaitBehind is how long a claim must wait at the least, if the cost that waits
// ahead of it passes first.
func leastWaitBehind(ctx context.Context, c Claim, costAhead int64) (time.Duration, error) {
	var longest float64
	for _, m := range c.Limiter.meters {
		if m.HoldsPlaces() { // a place may be freed at any moment
			continue
		}
		call := driver.Call{Entries: []driver.Entry{{Meter: &m.Meter, Key: c.Key, Cost: c.Cost, Op: driver.OpPeek}}}
		if err := c.Limiter.ask(ctx, &call); err != nil {
			return 0, err
		}
		if call.Degraded {
			return 0, nil
		}
		longest = max(longest, m.waitBehind(call.Entries[0].Verdict, c.Cost, costAhead))
	}
	return toDuration(longest), nil
}

// waitBehind is [leastWaitBehind] for one limit, whose verdict on the cost alone is v.
func (m *meter) waitBehind(v driver.Verdict, cost, costAhead int64) float64 {
	wait := float64(v.RetryAfter)
	if m.isQueue() {
		if v.RetryAfter > 0 {
			costAhead += m.limit.burst - cost // the queue that is left when there is room
		}
		return wait + float64(v.Delay) + m.timeToDrain(costAhead)
	}
	short := costAhead + cost - v.Remaining
	if short <= 0 {
		return wait
	}
	periods := float64(short-1) / float64(m.limit.count)
	if m.limit.calendar != "" {
		periods = 0.9 * math.Floor(periods) // February, or a day of 23 hours
	} else if !m.limit.algorithm.IsBucket() {
		periods = math.Floor(periods)
	}
	return max(wait, float64(v.RefillAfter)+periods*float64(m.limit.period))
}

// timeToDrain is how many nanoseconds a cost takes to leave a queue.
func (m *meter) timeToDrain(cost int64) float64 {
	return float64(max(cost, 0)) * float64(m.limit.period) / float64(m.limit.count)
}

func toDuration(nanoseconds float64) time.Duration {
	return time.Duration(min(nanoseconds, latestTime))
}
