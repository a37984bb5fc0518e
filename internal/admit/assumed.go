package admit

import (
	"context"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/counting"
)

// Assumption has the claims that an assumed status does not count for, so that they can be charged
// again if the true status comes later. It refers to no ticket, and may outlast its own.
type Assumption struct {
	gate     *Gate
	ctx      context.Context
	claims   []weir.Claim
	policies []*counting.Policy // in step with claims
}

// Assume is [Ticket.Respond] for a status that may prove wrong.
func (t *Ticket) Assume(status int) *Assumption {
	a := &Assumption{gate: t.gate, ctx: t.uninterrupted()}
	if t.ledger == nil {
		return a
	}
	t.ledger.mu.Lock()
	for i, claim := range t.Claims {
		if t.Each[i].Charged() && !t.Policy(i).Counts(status) {
			a.claims = append(a.claims, claim)
			a.policies = append(a.policies, t.Policy(i))
		}
	}
	t.ledger.mu.Unlock()
	t.Respond(status)
	return a
}

// Correct charges the claims that the true status counts for. Call it at most once.
func (a *Assumption) Correct(status int) {
	for i, policy := range a.policies {
		if !policy.Counts(status) {
			continue
		}
		err := chargeFinished(a.ctx, a.claims[i], policy)
		a.gate.report(a.ctx, err)
	}
}
