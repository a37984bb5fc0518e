package audit

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/weir-go/weir"
)

// player decides the events of one tape, in a store of its own.
type player struct {
	*audit
	now      int64
	store    *weir.Memory
	limitsOf func(plan int32) []weir.Limit
	limiters []*weir.Limiter // by plan, made as they are needed
	// atRisk, if set, has the subjects that can be refused. Under a set of one rule the
	// others affect nobody, so they pass without a decision.
	atRisk bitset

	claims []weir.Claim
	each   []weir.Decision
}

// newPlayer puts limits, if there are any, in the place of every rule's.
func (a *audit) newPlayer(limits ...weir.Limit) *player {
	p := &player{audit: a, limiters: make([]*weir.Limiter, len(a.registry.plans))}
	p.store = weir.NewMemory(weir.WithClock(func() time.Time { return time.Unix(0, p.now) }),
		weir.WithMaxBytes(max(a.MaxMemory/4/int64(min(runtime.GOMAXPROCS(0), len(a.tapes))), 1<<20)))
	p.limitsOf = func(plan int32) []weir.Limit {
		if len(limits) > 0 {
			return limits
		}
		return a.registry.plans[plan].limits
	}
	return p
}

func (a *audit) costOf(e *event, c *claim) int64 {
	if len(a.Cost) > 0 {
		return e.cost()
	}
	return c.cost
}

// decide leaves each claim's own decision in p.each.
func (p *player) decide(ctx context.Context, e *event, claims []claim) (d weir.Decision, err error) {
	p.now, p.claims = e.time, p.claims[:0]
	for i := range claims {
		c := &claims[i]
		rule := p.registry.rules[p.registry.plans[c.plan].rule]
		if p.limiters[c.plan] == nil {
			if p.limiters[c.plan], err = weir.New(p.store, rule.Name, p.limitsOf(c.plan)...); err != nil {
				return d, err
			}
		}
		p.claims = append(p.claims, weir.Claim{})
		claim := &p.claims[i]
		claim.Limiter, claim.Key, claim.Cost = p.limiters[c.plan], p.registry.subjects[c.subject].key, p.costOf(e, c)
		if rule.Shadow {
			claim.Mode = weir.Shadow
		}
	}
	if len(p.each) < len(claims) {
		p.each = make([]weir.Decision, len(claims))
	}
	return weir.AllowEach(ctx, p.claims, p.each)
}

// play calls visit with each event of a tape and its decision.
func (p *player) play(ctx context.Context, t *tape, visit func(e *event, claims []claim, d *weir.Decision) error) error {
	c := t.cursor(ctx)
	var d weir.Decision
	for e := c.peek(); e != nil; e = c.peek() {
		claims := p.registry.claimsOf(e.route)
		var err error
		if p.atRisk != nil && (len(claims) == 0 || !p.atRisk.has(int(claims[0].subject))) {
			d = weir.Decision{Allowed: true}
		} else {
			d, err = p.decide(ctx, e, claims)
		}
		if err == nil {
			err = visit(e, claims, &d)
		}
		if err != nil {
			return err
		}
		c.skip()
	}
	if p.store.Stats().Evicted > 0 {
		return errors.New("the limits' own state takes more than a quarter of the memory allowed; raise --max-memory")
	}
	return c.err
}
