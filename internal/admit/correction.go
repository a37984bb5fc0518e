package admit

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir-go/weir"
)

// correction is what a store has to be told about one claim. It refers to no ticket, so that it
// can be applied after its request has ended.
type correction struct {
	claim    weir.Claim // with the cost that is charged so far
	decision weir.Decision
	actual   int64
	strike   int64 // the cost that now counts towards the ban
	ban      *weir.BanPolicy
}

func (t *Ticket) correctionTo(claim int, actual int64) correction {
	return correction{claim: t.Claims[claim], decision: t.Each[claim], actual: actual}
}

// uninterrupted is the context for corrections. The work was done, whether or not its client has
// waited for it.
func (t *Ticket) uninterrupted() context.Context { return context.WithoutCancel(t.parent) }

func (c *correction) changesNothing() bool { return c.actual == c.claim.Cost && c.strike == 0 }

func (c *correction) apply(ctx context.Context) error {
	limiter := c.claim.Limiter
	isFirst, err := limiter.SettleOnce(ctx, c.decision, c.claim.Key, c.claim.Cost, c.actual)
	if err != nil || !isFirst || c.strike == 0 {
		return err
	}
	_, err = limiter.Strike(ctx, c.claim.Key, c.strike, *c.ban)
	return err
}

// applyAll sends the corrections to a shared store all at once, so that each further rule adds no
// round trip to the wait.
func applyAll(ctx context.Context, corrections []correction) error {
	errs := make([]error, len(corrections))
	var sent sync.WaitGroup
	for i := range corrections {
		if corrections[i].isInMemory() {
			errs[i] = corrections[i].apply(ctx)
		} else {
			sent.Go(func() { errs[i] = corrections[i].apply(ctx) })
		}
	}
	sent.Wait()
	return errors.Join(errs...)
}

func (c *correction) isInMemory() bool {
	_, isMemory := c.claim.Limiter.Store().(*weir.Memory)
	return isMemory
}

// plan runs a function that changes the ledger, and returns its corrections.
func (t *Ticket) plan(change func() []correction) []correction {
	t.ledger.mu.Lock()
	defer t.ledger.mu.Unlock()
	return change()
}

// amend changes the ledger, and then the store to match.
func (t *Ticket) amend(change func() []correction) error {
	corrections := t.plan(change)
	if len(corrections) == 0 {
		return nil
	}
	return applyAll(t.uninterrupted(), corrections)
}

// longestFinish is how long the end of a response waits for its corrections. A store nearby
// answers sooner, so the client's next request sees the settled cost.
const longestFinish = 5 * time.Millisecond

// applyInBackground returns a channel that is closed when the corrections have been applied.
func (g *Gate) applyInBackground(ctx context.Context, corrections []correction) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := applyAll(ctx, corrections)
		g.report(ctx, err)
	}()
	return done
}
