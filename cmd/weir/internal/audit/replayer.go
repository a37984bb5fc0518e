package audit

import (
	"context"
	"errors"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/extsort"
	"github.com/weir-go/weir/internal/admit"
)

// gate does not hold requests, so a leaky bucket's delay is reported and not waited for.
var gate admit.Gate

// replayer decides the events of one partition, in order, on one goroutine. It has a store of its
// own, whose clock shows the time of the event at hand.
type replayer struct {
	audit       *audit
	trialLimits []weir.Limit // if there are any, they replace the limits of every limiter

	now      int64
	store    *weir.Memory
	limiters []*weir.Limiter // by limiterID, and made on first use
	ticket   *admit.Ticket   // has the claims and decisions of the event at hand
}

// newReplayer returns a replayer that must be closed.
func (a *audit) newReplayer(ctx context.Context, trialLimits []weir.Limit) *replayer {
	const smallestStore = 1 << 20
	r := &replayer{
		audit:       a,
		trialLimits: trialLimits,
		limiters:    make([]*weir.Limiter, len(a.registry.limiters)),
		ticket:      gate.Open(ctx),
	}
	maxBytes := max(a.storeBytes()/int64(a.partitions.Concurrency()), smallestStore)
	clock := func() time.Time { return time.Unix(0, r.now) }
	r.store = weir.NewMemory(weir.WithClock(clock), weir.WithMaxBytes(maxBytes))
	return r
}

func (r *replayer) close() { r.ticket.Close() }

// decide takes one event through the gate, and leaves its decisions on r.ticket.
func (r *replayer) decide(e *event, claims []claim) error {
	r.now = e.time()
	ticket := r.ticket
	ticket.Reset()
	for i := range claims {
		c := &claims[i]
		if r.limiters[c.limiter] == nil {
			if err := r.makeLimiter(c.limiter); err != nil {
				return err
			}
		}
		claim := ticket.Add(r.limiters[c.limiter], r.audit.registry.keys[c.key].text, r.audit.costOf(e, c))
		claim.Mode = c.mode
	}
	if err := ticket.Decide(); err != nil {
		return err
	}
	if !ticket.Decision.Allowed {
		return nil
	}
	// The cost was known from the start, so there is nothing to settle.
	return ticket.Finish(admit.Outcome{})
}

// makeLimiter fills in one of r.limiters.
func (r *replayer) makeLimiter(id limiterID) error {
	spec := r.audit.registry.limiters[id]
	rule := r.audit.registry.rules[spec.rule]
	limits := spec.limits
	if len(r.trialLimits) > 0 {
		limits = r.trialLimits
	}
	limiter, err := weir.New(r.store, rule.Name, limits...)
	if err != nil {
		return err
	}
	r.limiters[id] = limiter
	return nil
}

// checkComplete is called when the cursor has stopped. It fails if the decisions cannot be
// trusted: an evicted key got quota that it should not have had.
func (r *replayer) checkComplete(cursor *extsort.Cursor) error {
	if r.store.Stats().Evicted > 0 {
		return errors.New("the limits' own state takes more than a quarter of the memory allowed; raise --max-memory")
	}
	return cursor.Err()
}
