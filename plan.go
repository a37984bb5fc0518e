package weir

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weir-go/weir/internal/algorithm"
)

// plan is a Call and the way back from its entries to the claims.
type plan struct {
	Call
	twins []int // for each entry, the earlier one that carries its cost, or itself
}

// plans are pooled because a Call escapes through the Store interface.
var plans = sync.Pool{New: func() any { return new(plan) }}

func (p *plan) release() {
	clear(p.Entries)
	p.Call, p.twins = Call{Entries: p.Entries[:0]}, p.twins[:0]
	plans.Put(p)
}

func decideCall(ctx context.Context, claims []Claim, each []Decision) (Decision, error) {
	if err := checkClaims(claims); err != nil {
		return Decision{}, err
	}
	if len(claims) == 0 {
		return Decision{Allowed: true, Remaining: MaxCount}, nil
	}
	p := plans.Get().(*plan)
	defer p.release()
	if err := p.build(claims); err != nil {
		return Decision{}, err
	}
	restore := p.shortenQueue(claims)
	if err := claims[0].Limiter.ask(ctx, &p.Call); err != nil {
		return Decision{}, err
	}
	if restore != nil {
		restore()
	}
	return p.read(claims, each), nil
}

func (p *plan) build(claims []Claim) error {
	var queue *Entry
	for i := range claims {
		c, earlier := &claims[i], len(p.Entries)
		for j := range c.Limiter.limits {
			p.Entries, p.twins = append(p.Entries, Entry{}), append(p.twins, len(p.Entries))
			e := &p.Entries[len(p.Entries)-1]
			e.Meter, e.Key, e.Cost, e.Op = c.Limiter.limits[j].meter, c.Key, min(c.Cost, algorithm.MaxUsed), c.Mode.op()
			if c.Mode == Shadow {
				e.Group = i + 1
			} else if e.Meter.params.Queue && c.Mode != Charge {
				if queue != nil && !queue.sameState(e) {
					return twoQueues(queue.Meter, e.Meter)
				}
				queue = e
			}
			p.join(earlier)
		}
	}
	for i, twin := range p.twins {
		if twin != i {
			p.Entries[i].Cost, p.Entries[i].Op = p.Entries[twin].Cost, OpPeek
		}
	}
	return nil
}

// join adds the newest entry's cost to a twin among the earlier ones. The entry
// itself stays, as a check of the sum, because its count may be a different one.
func (p *plan) join(earlier int) {
	e := &p.Entries[len(p.Entries)-1]
	if e.Op == OpCharge {
		return
	}
	for i := range p.Entries[:earlier] {
		if twin := &p.Entries[i]; twin.sameState(e) && twin.Op == e.Op && (twin.Group == 0) == (e.Group == 0) {
			twin.Cost = min(twin.Cost+e.Cost, algorithm.MaxUsed)
			p.twins[len(p.twins)-1] = i
			return
		}
	}
}

func (e *Entry) sameState(other *Entry) bool {
	return e.Meter.digest == other.Meter.digest && e.Key == other.Key
}

// read turns the store's verdicts into decisions.
func (p *plan) read(claims []Claim, each []Decision) Decision {
	passes, checked := true, false
	for i := range p.Entries {
		if e := &p.Entries[i]; e.Group == 0 && e.Op <= OpPeek {
			passes, checked = passes && !e.refuses(), true
		}
	}
	var all Decision
	next := 0
	for i := range claims {
		c, first := &claims[i], next
		counts := c.Mode <= Peek || c.Mode == Charge && !checked
		var own Decision
		for j := range c.Limiter.limits {
			by, v := &c.Limiter.limits[j], p.verdict(next, passes)
			if counts {
				all.fold(by, v)
			}
			if each != nil {
				own.fold(by, v)
			}
			next++
		}
		all.charged = all.charged || counts && c.Mode.charges(passes)
		if each != nil {
			own.charged = c.Mode.charges(passes && own.RetryAfter == 0)
			p.finish(&own, c.Limiter, p.Entries[first:next], passes)
			each[i] = own
		}
	}
	if all.basis == nil { // nothing but shadows
		all.Remaining = MaxCount
	}
	p.finish(&all, claims[0].Limiter, p.Entries, passes)
	return all
}

func (p *plan) verdict(i int, passes bool) Verdict {
	e, twin := &p.Entries[i], &p.Entries[p.twins[i]]
	if twin == e || twin.Op != OpTake || !passes || e.refuses() || twin.refuses() {
		return e.Verdict
	}
	// The check saw the state before its twin was charged.
	return Verdict{Remaining: max(e.Verdict.Remaining-e.Cost, 0), RefillAfter: twin.Verdict.RefillAfter}
}

// finish completes a decision over entries, the first of which belongs to l.
func (p *plan) finish(d *Decision, l *Limiter, entries []Entry, passes bool) {
	d.Allowed, d.Degraded, d.at = d.RetryAfter == 0, p.Degraded, p.Time
	d.charged = d.charged && !p.Uncharged
	if !passes {
		d.Delay = 0
	}
	if d.basis != nil && len(entries) == 1 {
		d.basis = &l.sole
	} else if d.charged {
		d.keepReceipts(entries)
	}
}

// shortenQueue gives a leaky bucket no more room than a claim's MaxDelay needs, so
// that the store refuses a place that would be given up: only the tail of a queue
// can be given back. It returns a function that undoes that, or nil.
func (p *plan) shortenQueue(claims []Claim) (restore func()) {
	c := mostHurried(claims)
	if c == nil {
		return nil
	}
	isItsQueue := func(e Entry) bool {
		return e.Meter == c.Limiter.queue && e.Key == c.Key && e.Group == 0 && e.Op != OpCharge
	}
	e := &p.Entries[slices.IndexFunc(p.Entries, isItsQueue)]
	whole := e.Meter
	room := whole.roomWithin(c.MaxDelay, e.Cost)
	if room == whole.limit.burst {
		return nil
	}
	short := *whole
	short.limit.burst = room
	short.params = short.limit.params()
	e.Meter = &short
	return func() {
		e.Meter = whole
		if e.Verdict.RetryAfter == 0 {
			e.Verdict.Remaining += whole.limit.burst - room
		}
	}
}

// mostHurried is the claim on a queue with the least MaxDelay, or nil if none has one.
func mostHurried(claims []Claim) *Claim {
	var found *Claim
	for i := range claims {
		c := &claims[i]
		if c.MaxDelay <= 0 || c.Mode != Enforce || c.Limiter.queue == nil {
			continue
		}
		if found == nil || c.MaxDelay < found.MaxDelay {
			found = c
		}
	}
	return found
}

// roomWithin is the size of a queue in which cost waits at most about delay.
func (m *Meter) roomWithin(delay time.Duration, cost int64) int64 {
	ahead := math.Ceil(float64(delay) / float64(m.limit.period) * float64(m.limit.count))
	return int64(min(ahead+float64(cost), float64(m.limit.burst)))
}
