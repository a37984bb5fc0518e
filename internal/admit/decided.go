package admit

import (
	"context"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/counting"
)

// This file counts what needs no response: a refusal, and a cost that is final from the start.

// countDecision runs before the client hears of the decision, so that its next request meets any
// ban. A store's error does not change the decision.
func (t *Ticket) countDecision() {
	if t.Decision.Allowed {
		_ = t.reportError(t.amend(t.finishKnownCosts))
		return
	}
	for i := range t.Claims {
		if t.countsRefusal(i) {
			_ = t.reportError(chargeFinished(t.uninterrupted(), t.Claims[i], t.Policy(i)))
		}
	}
}

// finishKnownCosts is for the claims that no response is going to change.
func (t *Ticket) finishKnownCosts() (corrections []correction) {
	for i := range t.Claims {
		if t.gate.SeesNoResponse || !t.Policy(i).NeedsResponse() {
			corrections = appendIfNeeded(corrections, t.finalCorrection(i, &Outcome{}))
		}
	}
	return corrections
}

// strikeAll is for work that was done before it was charged.
func (t *Ticket) strikeAll() []correction { return t.noteOutcome(&Outcome{}) }

// countsRefusal reports whether a claim's rule counts the refusal of its request. A rule that has
// no room for the request, or has banned its key, counts nothing.
func (t *Ticket) countsRefusal(claim int) bool {
	if !t.Policy(claim).Count.HasRefusals() {
		return false
	}
	rule := t.Claims[claim].Limiter.Name()
	for i := range t.Claims { // a rule has several claims if a body repeats its key
		if !t.Each[i].Allowed && t.Claims[i].Limiter.Name() == rule {
			return false
		}
	}
	return true
}

// chargeFinished charges a claim that holds no cost, and counts that towards its rule's ban.
func chargeFinished(ctx context.Context, c weir.Claim, policy *counting.Policy) error {
	charge, err := c.Limiter.Charge(ctx, c.Key, c.Cost)
	if err != nil || policy.Ban == nil || !charge.Charged() {
		return err
	}
	_, err = c.Limiter.Strike(ctx, c.Key, c.Cost, *policy.Ban)
	return err
}
