package admit

import (
	"context"
	"errors"
	"strings"

	"github.com/weir-go/weir"
)

// This file is for a request that runs in another process, as with the JSON API:
//
//	ticket.Follow(rules)
//	err := ticket.Lease()
//	token := ticket.Token(0)
//	ticket.HandOver()
//
//	ticket, err := gate.Resume(ctx, limiter, key, token) // later, perhaps on another node
//	ticket.Follow(rules)
//	err = ticket.Finish(outcome)                         // or ticket.Renew()

// Lease is Decide with each place as a lease of [weir.LeaseTime], which the claim's token carries.
// It never waits for a leaky bucket.
func (t *Ticket) Lease() (err error) {
	t.openLedger()
	t.state = ended
	t.makeRoom()
	t.Decision, err = weir.LeaseEach(t.parent, t.Claims, t.Each)
	if err != nil {
		return t.reportError(err)
	}
	t.conclude()
	return nil
}

// HandOver ends the ticket here without finishing it, which is left to whoever has its tokens.
func (t *Ticket) HandOver() { t.state = ended }

// struckMark ends the token of a claim whose estimate has counted towards a ban already. A
// limiter's own tokens have no dot.
const struckMark = ".s"

// Token lets [Gate.Resume] finish one of the claims elsewhere. It is empty if that claim was
// not charged.
func (t *Ticket) Token(claim int) string {
	c := &t.Claims[claim]
	token := c.Limiter.Token(t.Each[claim], c.Key, c.Cost)
	if t.ledger != nil && t.ledger.accounts[claim].struck > 0 {
		return token + struckMark
	}
	return token
}

// Resume returns the ticket of a claim that was charged earlier, perhaps by another process. The
// token is from [Ticket.Token]. To finish one token twice has the effect of once, and to close
// its ticket unfinished has none.
func (g *Gate) Resume(ctx context.Context, limiter *weir.Limiter, key, token string) (*Ticket, error) {
	token, wasStruck := strings.CutSuffix(token, struckMark)
	decision, estimate, err := limiter.ParseToken(token, key)
	if err != nil {
		return nil, err
	}
	t := g.Open(ctx)
	t.Claims = append(t.Claims, limiter.Claim(key, estimate))
	t.Each = append(t.Each, decision)
	t.Decision = decision
	t.state = resumed
	t.ledger = newLedger(t.Claims)
	if wasStruck {
		t.ledger.accounts[0].struck = estimate
	}
	return t, nil
}

// Renew keeps the places of a resumed ticket for another [weir.LeaseTime]. The error matches
// [weir.ErrLeaseLost] if they have lapsed.
func (t *Ticket) Renew() error {
	c := &t.Claims[0]
	err := c.Limiter.Renew(t.parent, t.Each[0], c.Key)
	if errors.Is(err, weir.ErrLeaseLost) { // which is no fault of the store
		return err
	}
	return t.reportError(err)
}

// finishResumed tells the store even of a cost that is as estimated, since that frees a lease.
func (t *Ticket) finishResumed(outcome Outcome) error {
	t.openLedger()
	t.ledger.status = outcome.Status
	if outcome.Cost != nil {
		t.ledger.accounts[0].noteOwnFigure(*outcome.Cost)
	}
	final := t.finalCorrection(0, &outcome)
	return final.apply(t.uninterrupted())
}
