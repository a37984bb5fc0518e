package admit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/request"
)

// state is how far a ticket has come.
type state uint8

const (
	open    state = iota // it takes claims
	queued               // it is allowed, and has still to wait for its turn
	running              // it is allowed, and its work may go ahead
	ended                // it was refused, got no decision, only asked, or has finished
)

// Ticket is one request on its way through a gate. It belongs to one goroutine at a time.
//
// It moves through its states in order, and may skip any. Decide leaves it queued, running or
// ended; AwaitTurn takes it out of the queue; Finish ends it. The gate's OnDecision sees it
// once, when its decision can no longer change, and OnFinish sees it once if it ran and was
// not handed over.
type Ticket struct {
	Claims   []weir.Claim
	Decision weir.Decision
	Each     []weir.Decision // in step with Claims: each one's own decision

	gate   *Gate
	parent context.Context
	rules  Rules // nil if the claims were made by hand
	state  state
	shared bool // a handler has its context, which may outlive the request

	// Room for the usual one claim, so that a ticket is one allocation.
	claimRoom [1]weir.Claim
	eachRoom  [1]weir.Decision
}

func newTicket() *Ticket {
	t := new(Ticket)
	t.Claims = t.claimRoom[:0]
	t.Each = t.eachRoom[:0]
	return t
}

// Close frees the ticket for another request. It finishes one that is still running.
func (t *Ticket) Close() {
	if t.state == running && t.gate.OnFinish != nil {
		_ = t.Finish(Outcome{}) // which fails only in settling a cost
	}
	if t.shared {
		t.state = ended
		return
	}
	// A pooled ticket must keep no request alive.
	clear(t.Claims)
	t.parent = nil
	t.Reset()
	tickets.Put(t)
}

// Reset opens the ticket again with no claims, for a caller that decides one request after another.
func (t *Ticket) Reset() {
	t.Claims = t.Claims[:0]
	t.Each = t.Each[:0]
	t.rules = nil
	t.state = open
}

// Match adds the claims that the rules make of a request.
func (t *Ticket) Match(rules Rules, attributes request.Request) {
	t.rules = rules
	t.Claims = rules.Match(t.Claims, attributes)
}

// Add adds one claim. It fills that in where it lies, which saves a copy that the processor
// would have to wait for.
func (t *Ticket) Add(limiter *weir.Limiter, key string, cost int64) *weir.Claim {
	t.Claims = append(t.Claims, weir.Claim{})
	claim := &t.Claims[len(t.Claims)-1]
	claim.Limiter = limiter
	claim.Key = key
	claim.Cost = cost
	return claim
}

// Decide charges the claims, all or nothing. A refusal is not an error.
func (t *Ticket) Decide() error {
	if t.gate.Holds {
		if deadline, ok := t.parent.Deadline(); ok {
			t.limitDelays(deadline)
		}
	}
	if err := t.ask(); err != nil {
		return err
	}
	if t.gate.Holds && t.Decision.Delay > 0 {
		t.state = queued
		return nil
	}
	t.conclude()
	return nil
}

// ask puts the claims to the store as they are.
func (t *Ticket) ask() (err error) {
	t.state = ended
	t.makeRoom()
	t.Decision, err = weir.AllowEach(t.parent, t.Claims, t.Each)
	if err != nil {
		return t.reportError(err)
	}
	return nil
}

func (t *Ticket) makeRoom() { t.Each = slices.Grow(t.Each[:0], len(t.Claims))[:len(t.Claims)] }

// reportError passes over an error that came of the caller's going away.
func (t *Ticket) reportError(err error) error {
	if err != nil && t.parent.Err() == nil && t.gate.OnError != nil {
		t.gate.OnError(t.parent, err)
	}
	return err
}

// conclude makes the decision final.
func (t *Ticket) conclude() {
	t.state = ended
	if t.Decision.Allowed {
		t.state = running
	}
	if t.gate.OnDecision != nil {
		t.gate.OnDecision(t.parent, t.Claims, t.Each, t.Decision)
	}
}

// limitDelays has a leaky bucket refuse a request whose turn would come after its deadline.
func (t *Ticket) limitDelays(deadline time.Time) {
	longest := max(time.Until(deadline), 1)
	for i := range t.Claims {
		c := &t.Claims[i]
		if c.MaxDelay <= 0 || c.MaxDelay > longest {
			c.MaxDelay = longest
		}
	}
}

// Queued reports whether [Ticket.AwaitTurn] is going to wait.
func (t *Ticket) Queued() bool { return t.state == queued }

// AwaitTurn waits out a leaky bucket's delay, if the ticket is queued. If the delay cannot end
// before the context's deadline, the request is refused after all. If the context ends first,
// the claims are given back, and the error says why.
func (t *Ticket) AwaitTurn() error {
	if t.state != queued {
		return nil
	}
	err := weir.Hold(t.parent, t.Decision, t.Claims...)
	gaveUp := err != nil
	if errors.Is(err, weir.ErrDeadline) {
		t.refuseDelay()
		err = nil
	}
	t.conclude()
	if gaveUp {
		t.state = ended
		t.giveBackShadows()
	}
	return err
}

// giveBackShadows does what weir.Hold cannot, as it does not know which of them were charged.
func (t *Ticket) giveBackShadows() {
	for i := range t.Claims {
		if t.Claims[i].Mode == weir.Shadow {
			_ = t.SettleClaim(i, 0) // if this fails, a rule that refuses nothing counts too much
		}
	}
}

// refuseDelay turns the decision, and that of the claim with the queue, into a refusal.
func (t *Ticket) refuseDelay() {
	refuse := func(d *weir.Decision) {
		d.Allowed = false
		d.RetryAfter = d.Delay
		d.Delay = 0
	}
	refuse(&t.Decision)
	for i := range t.Claims {
		if t.Claims[i].Mode != weir.Shadow && t.Each[i].Delay > 0 {
			refuse(&t.Each[i])
		}
	}
}

// Wait is Decide for a caller that would rather wait than be refused.
func (t *Ticket) Wait() (err error) {
	t.state = ended
	t.makeRoom()
	t.Decision, err = weir.WaitEach(t.parent, t.Claims, t.Each)
	if err != nil {
		return t.reportError(err)
	}
	t.conclude()
	return nil
}

// Finish ends a running request with its outcome. It does nothing to any other ticket.
func (t *Ticket) Finish(outcome Outcome) (err error) {
	if t.state != running {
		return nil
	}
	t.state = ended
	if outcome.Cost != nil {
		err = t.reportError(t.Settle(*outcome.Cost, nil))
	}
	if t.gate.OnFinish != nil {
		t.gate.OnFinish(t, outcome)
	}
	return err
}

// HandOver is for a request that runs elsewhere. It ends the ticket here without finishing it,
// which is left to whoever has its tokens.
func (t *Ticket) HandOver() { t.state = ended }

// Token lets [Gate.Resume] finish one of the claims elsewhere. It is empty if that claim was
// not charged.
func (t *Ticket) Token(claim int) string {
	c := &t.Claims[claim]
	return c.Limiter.Token(t.Each[claim], c.Key, c.Cost)
}
