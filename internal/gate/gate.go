// Package gate is what the middleware and the retrying client share: a request's
// way through its claims, which can later be found and settled.
package gate

import (
	"context"
	"errors"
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

// Decide asks, and then waits out a leaky bucket's delay. If that cannot end before
// the context's deadline, the request is refused after all.
func (p *Passage) Decide(observe Observer) (err error) {
	if p.each = p.eachRoom[:]; len(p.Claims) > 1 {
		p.each = make([]weir.Decision, len(p.Claims))
	}
	if deadline, ok := p.Deadline(); ok {
		for i := range p.Claims {
			p.Claims[i].MaxDelay = max(time.Until(deadline), 1)
		}
	}
	if p.Decision, err = weir.AllowEach(p.Context, p.Claims, p.each); err != nil {
		LogError(p.Context, err)
		return err
	}
	if observe == nil {
		observe = logShadows
	}
	observe(p.Context, p.Claims, p.each, p.Decision)
	if d := &p.Decision; d.Delay > 0 {
		if err = weir.Hold(p.Context, *d, p.Claims...); errors.Is(err, weir.ErrDeadline) {
			d.Allowed, d.RetryAfter, d.Delay, err = false, d.Delay, 0, nil
		}
	}
	return err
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

// Settle settles every passage of the context.
func Settle(ctx context.Context, actual int64, names []string) (err error) {
	for p := from(ctx); p != nil; p = from(p.Context) {
		err = errors.Join(err, p.Settle(actual, names))
	}
	return err
}

// Settle corrects the cost of the named limiters' claims, or of all.
func (p *Passage) Settle(actual int64, names []string) error {
	return p.settle(actual, func(c *weir.Claim) bool { return len(names) == 0 || slices.Contains(names, c.Limiter.Name()) })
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
