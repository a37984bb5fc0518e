package weir

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weir-go/weir/internal/algorithm"
)

// MaxClaims is the most claims that one decision may hold.
const MaxClaims = 256

// Claim asks a limiter for cost on a key.
type Claim struct {
	Limiter *Limiter
	Key     string
	Cost    int64
	Mode    Mode
}

// Mode is the part that a claim plays in a decision.
type Mode uint8

// The first three have the values of the Op and the algorithm.Mode that serve them.

const (
	// Enforce can refuse the decision, and is charged if the decision is allowed.
	Enforce Mode = iota
	// Peek can refuse the decision, and is never charged.
	Peek
	// Charge is always charged, and cannot hold other claims back. If it overdraws,
	// the decision says so as [Limiter.Charge] does.
	Charge
	// Shadow has no effect on the decision. It is charged when it would have been
	// as the only shadow claim to be enforced. [AllowEach] shows its own verdict.
	Shadow
)

func (m Mode) op() Op {
	if m == Shadow {
		return OpTake
	}
	return Op(m)
}

func (m Mode) charges(passes bool) bool { return m == Charge || passes && m != Peek }

// AllowAll charges every claim if all of them fit, and otherwise none. The
// limiters must share one store. Costs on the same key of one limiter are added.
func AllowAll(ctx context.Context, claims ...Claim) (Decision, error) {
	return AllowEach(ctx, claims, nil)
}

// AllowEach is [AllowAll], and also stores in each[i], unless each is nil, the
// decision of claims[i] on its own: whether it fitted, and what it has left.
func AllowEach(ctx context.Context, claims []Claim, each []Decision) (Decision, error) {
	if each != nil && len(each) < len(claims) {
		return Decision{}, fmt.Errorf("weir: room for %d decisions is too little for %d claims", len(each), len(claims))
	}
	if len(claims) != 1 || claims[0].Limiter == nil || claims[0].Mode >= Shadow {
		return decideCall(ctx, claims, each)
	}
	c := &claims[0]
	var d Decision
	err := c.Limiter.decide(ctx, c.Key, c.Cost, c.Mode, &d)
	if each != nil {
		each[0] = d
	}
	return d, err
}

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
	if err := claims[0].Limiter.store.Decide(ctx, &p.Call); err != nil {
		return Decision{}, err
	}
	return p.read(claims, each), nil
}

func checkClaims(claims []Claim) error {
	if len(claims) > MaxClaims {
		return fmt.Errorf("weir: %d claims in one decision; the most is %d", len(claims), MaxClaims)
	}
	for i := range claims {
		switch c := &claims[i]; {
		case c.Limiter == nil || c.Limiter.store == nil:
			return errors.New("weir: a claim has no limiter; make it with New and Limiter.Claim")
		case c.Cost < 0:
			return fmt.Errorf("%w: got %d; use Settle to give cost back", ErrNegativeCost, c.Cost)
		case c.Mode > Shadow:
			return fmt.Errorf("weir: unknown claim mode %d", c.Mode)
		case i > 0 && c.Limiter.store != claims[0].Limiter.store:
			return fmt.Errorf("weir: limiters %q and %q have different stores, so they cannot be charged all or nothing; give them the same one",
				claims[0].Limiter.name, c.Limiter.name)
		}
	}
	return nil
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
	passes := true
	for i := range p.Entries {
		passes = passes && (p.Entries[i].Group != 0 || !p.Entries[i].refuses())
	}
	var all Decision
	next := 0
	for i := range claims {
		c, first := &claims[i], next
		var own Decision
		for j := range c.Limiter.limits {
			by, v := &c.Limiter.limits[j], p.verdict(next, passes)
			if c.Mode != Shadow {
				all.fold(by, v)
			}
			if each != nil {
				own.fold(by, v)
			}
			next++
		}
		all.charged = all.charged || c.Mode != Shadow && c.Mode.charges(passes)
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
	return Verdict{Remaining: e.Verdict.Remaining - e.Cost, RefillAfter: twin.Verdict.RefillAfter}
}

// finish completes a decision over entries, the first of which belongs to l.
func (p *plan) finish(d *Decision, l *Limiter, entries []Entry, passes bool) {
	d.Allowed, d.Degraded, d.at = d.RetryAfter == 0, p.Degraded, p.Time
	if !passes {
		d.Delay = 0
	}
	if d.basis != nil && len(entries) == 1 {
		d.basis = &l.sole
	} else if d.charged {
		d.keepReceipts(entries)
	}
}
