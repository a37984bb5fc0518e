package admit

import "github.com/weir-go/weir"

// Peek and Charge are for a caller that is not asking to pass, so no observer sees them. A
// shadow claim must not show in their decisions. It is taken off the ticket, whose Claims and
// Each then hold the others, in order.

// Peek finds what [Ticket.Decide] would, and charges nothing.
func (t *Ticket) Peek() error {
	t.setMode(weir.Peek)
	return t.ask()
}

// Charge records work that is already done, under shadow claims too. It may overdraw. The
// work counts towards a ban at once.
func (t *Ticket) Charge() error {
	shadows := t.setMode(weir.Charge)
	if err := t.chargeAndStrike(); err != nil || len(shadows) == 0 {
		return err
	}
	apart := t.gate.Open(t.parent)
	defer apart.Close()
	apart.Follow(t.rules)
	apart.Claims = append(apart.Claims, shadows...)
	return apart.chargeAndStrike()
}

func (t *Ticket) chargeAndStrike() error {
	t.openLedger()
	if err := t.ask(); err != nil || t.ledger == nil {
		return err
	}
	_ = t.reportError(t.amend(t.strikeAll)) // to fail the call would have its cost sent again
	return nil
}

// setMode gives every claim the mode, and takes off and returns those that were shadows.
func (t *Ticket) setMode(mode weir.Mode) (shadows []weir.Claim) {
	kept := t.Claims[:0]
	for _, claim := range t.Claims {
		wasShadow := claim.Mode == weir.Shadow
		claim.Mode = mode
		if wasShadow {
			shadows = append(shadows, claim)
		} else {
			kept = append(kept, claim)
		}
	}
	clear(t.Claims[len(kept):])
	t.Claims = kept
	return shadows
}
