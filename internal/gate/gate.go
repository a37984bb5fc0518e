// Package gate is what the middleware and the retrying client share: a request's
// way through its claims, which can later be found and settled.
package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir"
)

// Observer sees every decision, with each claim's own beside it.
type Observer func(ctx context.Context, claims []weir.Claim, each []weir.Decision, all weir.Decision)

// Passage is one request's claims and their outcome. It is the request's context.
type Passage struct {
	context.Context
	Claims   []weir.Claim
	Decision weir.Decision
	// Rules, if set, knows the names that are no mistake to settle although the request has
	// no claim under them, as when its client is exempt.
	Rules interface{ Has(name string) bool }

	each []weir.Decision

	// Room for the usual one claim, so that a passage is one allocation.
	claimRoom [1]weir.Claim
	eachRoom  [1]weir.Decision
}

type passageKey struct{}

var passages = sync.Pool{New: func() any { return new(Passage) }}

// Begin returns a passage with no claims yet.
func Begin(ctx context.Context) *Passage {
	p := passages.Get().(*Passage)
	p.Context, p.Claims = ctx, p.claimRoom[:0]
	return p
}

// End frees a passage for another request. One that a handler has seen is not ended,
// as its context may live on.
func (p *Passage) End() {
	*p = Passage{}
	passages.Put(p)
}

// Value implements context.Context.
func (p *Passage) Value(key any) any {
	if key == (passageKey{}) {
		return p
	}
	return p.Context.Value(key)
}

// Decision is that of the innermost passage of a context.
func Decision(ctx context.Context) (weir.Decision, bool) {
	if p := from(ctx); p != nil {
		return p.Decision, true
	}
	return weir.Decision{}, false
}

func from(ctx context.Context) *Passage {
	p, _ := ctx.Value(passageKey{}).(*Passage)
	return p
}

// Ask has the store decide. It is followed by [Passage.AwaitTurn].
func (p *Passage) Ask() (err error) {
	p.each = p.eachRoom[:]
	if len(p.Claims) > 1 {
		p.each = make([]weir.Decision, len(p.Claims))
	}
	if deadline, ok := p.Deadline(); ok {
		p.limitDelays(max(time.Until(deadline), 1))
	}
	p.Decision, err = weir.AllowEach(p.Context, p.Claims, p.each)
	if err != nil {
		LogError(p.Context, err)
	}
	return err
}

func (p *Passage) limitDelays(most time.Duration) {
	for i := range p.Claims {
		c := &p.Claims[i]
		if c.MaxDelay <= 0 || c.MaxDelay > most {
			c.MaxDelay = most
		}
	}
}

// AwaitTurn waits out a leaky bucket's delay, and then reports the final decision to
// observe. If the delay cannot end before the context's deadline, the request is refused
// after all.
func (p *Passage) AwaitTurn(observe Observer) (err error) {
	if p.Decision.Delay > 0 {
		err = weir.Hold(p.Context, p.Decision, p.Claims...)
	}
	if errors.Is(err, weir.ErrDeadline) {
		p.refuseDelay()
		err = nil
	}
	if observe == nil {
		observe = logShadows
	}
	observe(p.Context, p.Claims, p.each, p.Decision)
	return err
}

// refuseDelay turns the decision, and that of the claim with the queue, into a refusal.
func (p *Passage) refuseDelay() {
	refuse := func(d *weir.Decision) {
		d.Allowed = false
		d.RetryAfter = d.Delay
		d.Delay = 0
	}
	refuse(&p.Decision)
	for i := range p.Claims {
		if p.Claims[i].Mode != weir.Shadow && p.each[i].Delay > 0 {
			refuse(&p.each[i])
		}
	}
}

// LogError logs why there was no decision, unless the caller has just gone away.
func LogError(ctx context.Context, err error) {
	if ctx.Err() == nil && errorLog.Due() {
		slog.Error("a rate limit could not be decided, so the request fails", "cause", err)
	}
}

func logShadows(_ context.Context, claims []weir.Claim, each []weir.Decision, _ weir.Decision) {
	for i := range claims {
		if claims[i].Mode == weir.Shadow && !each[i].Allowed && shadowLog.Due() {
			slog.Info("a shadow rule would have refused a request", "rule", each[i].Name(), "limit", each[i].Limit())
		}
	}
}

// Wait is the passage of a caller that has waited for its claims.
func Wait(ctx context.Context, claims []weir.Claim) (p *Passage, err error) {
	p = &Passage{Context: ctx, Claims: slices.Clone(claims)}
	p.Decision, err = weir.WaitAll(ctx, claims...)
	p.each = slices.Repeat([]weir.Decision{p.Decision}, len(claims))
	return p, err
}

// Settle corrects the cost of the named limiters' claims, or of all, in every passage of
// the context. It settles nothing if a name is unknown to all of them.
func Settle(ctx context.Context, actual int64, names []string) error {
	var nested []*Passage
	for p := from(ctx); p != nil; p = from(p.Context) {
		nested = append(nested, p)
	}
	return settleNamed(nested, actual, names)
}

// Settle is [Settle] for one passage.
func (p *Passage) Settle(actual int64, names []string) error {
	return settleNamed([]*Passage{p}, actual, names)
}

func settleNamed(passages []*Passage, actual int64, names []string) (err error) {
	for _, name := range names {
		if !slices.ContainsFunc(passages, func(p *Passage) bool { return p.knows(name) }) {
			return fmt.Errorf("weir: nothing was settled, as the request has met no limiter or rule named %q", name)
		}
	}
	isNamed := func(c *weir.Claim) bool { return len(names) == 0 || slices.Contains(names, c.Limiter.Name()) }
	for _, p := range passages {
		err = errors.Join(err, p.settle(actual, isNamed))
	}
	return err
}

func (p *Passage) knows(name string) bool {
	if p.Rules != nil && p.Rules.Has(name) {
		return true
	}
	if p.Rules == nil && len(p.Claims) == 0 {
		return true // a program's own function has spared the request, and no name can be checked
	}
	return slices.ContainsFunc(p.Claims, func(c weir.Claim) bool { return c.Limiter.Name() == name })
}

// Reduce settles the claims that cost more than most to that.
func (p *Passage) Reduce(most int64) error {
	return p.settle(most, func(c *weir.Claim) bool { return c.Cost > most })
}

func (p *Passage) settle(actual int64, chosen func(*weir.Claim) bool) (err error) {
	for i := range p.Claims {
		if c := &p.Claims[i]; chosen(c) {
			// The work was done, whether or not its client has waited for it.
			err = errors.Join(err, c.Limiter.Settle(context.WithoutCancel(p.Context), p.each[i], c.Key, c.Cost, actual))
			if actual >= 0 {
				c.Cost = actual
			}
		}
	}
	return err
}

var errorLog, shadowLog EverySecond

// EverySecond keeps a line that any request can cause from flooding the log.
type EverySecond struct{ last atomic.Int64 }

// Due is true for the first call in each second.
func (e *EverySecond) Due() bool {
	now := time.Now().Unix()
	return e.last.Load() != now && e.last.Swap(now) != now
}

// RoundUp counts whole units in a wait, so that a client that waits them is never early.
func RoundUp(wait, unit time.Duration) int64 { return int64(wait/unit + min(wait%unit, 1)) }

// ResetTime is when the deciding limit has more quota, in Unix seconds, rounded up.
func ResetTime(d weir.Decision) int64 {
	return d.Time().Add(d.RefillAfter).Add(time.Second - 1).Unix()
}
