package admit

import (
	"slices"
	"time"

	"github.com/weir-go/weir/internal/usage"
)

// Outcome is how an allowed request ended. An interface leaves out what it cannot see.
type Outcome struct {
	// Status is that of the HTTP response, unless [Ticket.Respond] has had it. Without one, the
	// request counts.
	Status int
	// Cost is the actual cost of all claims, as the caller has it. It outranks Figure.
	Cost *int64
	// Figure reads the actual cost for a rule's settle, and reports whether there was one.
	Figure func(source *usage.Source) (int64, bool)
	// Partial says that the response broke off. A figure may then raise a cost but not lower it,
	// so that a client does not pay less by leaving early.
	Partial bool
}

// Respond gives back the claims that a status does not count for, and strikes those whose cost it
// makes final. Call it before the client can see the status, so that its next request meets the
// refund or the ban. Only the first call has an effect.
func (t *Ticket) Respond(status int) {
	if t.ledger == nil || t.state != running {
		return
	}
	_ = t.reportError(t.amend(func() []correction { return t.noteStatus(status) })) // the response goes ahead anyway
}

func (t *Ticket) noteStatus(status int) (corrections []correction) {
	if t.ledger.status != 0 {
		return nil
	}
	t.ledger.status = status
	for i := range t.Claims {
		policy := t.Policy(i)
		awaitsFigure := policy.Settle != nil && policy.Counts(status)
		if !awaitsFigure {
			corrections = appendIfNeeded(corrections, t.finalCorrection(i, &Outcome{}))
		}
	}
	return corrections
}

// noteFigure takes the caller's own figure for a claim.
func (t *Ticket) noteFigure(claim int, actual int64) []correction {
	t.ledger.accounts[claim].noteOwnFigure(actual)
	return appendIfNeeded(nil, t.changeCost(claim, t.costOf(claim, &Outcome{})))
}

// Finish ends a running or resumed request with its outcome, and frees its places. It does
// nothing to any other ticket. If the gate holds requests, Finish does not keep the client
// waiting while a slow store settles, and only the gate's OnError sees that store's error.
func (t *Ticket) Finish(outcome Outcome) error {
	was := t.state
	if was != running && was != resumed {
		return nil
	}
	t.state = ended
	defer t.release()
	switch {
	case was == resumed:
		return t.reportError(t.finishResumed(outcome))
	case t.ledger != nil:
		return t.reportError(t.finishLedger(outcome))
	case outcome.Cost != nil:
		return t.reportError(t.Settle(*outcome.Cost, nil))
	}
	return nil
}

func (t *Ticket) finishLedger(outcome Outcome) error {
	corrections := t.plan(func() []correction { return t.noteOutcome(&outcome) })
	if len(corrections) == 0 {
		return nil
	}
	if corrections[0].isInMemory() || !t.gate.Holds {
		return applyAll(t.uninterrupted(), corrections)
	}
	timeout := time.After(longestFinish)
	applied := t.gate.applyInBackground(t.uninterrupted(), corrections)
	// The client may have the whole of a body of known length by now, and be sending its next
	// request. So the places do not wait for the corrections.
	t.release()
	select {
	case <-applied:
	case <-timeout:
	}
	return nil
}

func (t *Ticket) noteOutcome(outcome *Outcome) (corrections []correction) {
	if t.ledger.status == 0 {
		t.ledger.status = outcome.Status
	}
	for i := range t.Claims {
		if outcome.Cost != nil {
			t.ledger.accounts[i].noteOwnFigure(*outcome.Cost)
		}
		corrections = appendIfNeeded(corrections, t.finalCorrection(i, outcome))
	}
	return corrections
}

// Sources are where the figures for the rules' settle are to be read, each named once. It leaves
// out the rules that the status from [Ticket.Respond] does not count for.
func (t *Ticket) Sources() (sources []*usage.Source) {
	if t.ledger == nil {
		return nil
	}
	t.ledger.mu.Lock()
	defer t.ledger.mu.Unlock()
	for i := range t.Claims {
		policy := t.Policy(i)
		isWanted := policy.Settle != nil && policy.Counts(t.ledger.status) && t.Each[i].Charged()
		if isWanted && !slices.Contains(sources, policy.Settle) {
			sources = append(sources, policy.Settle)
		}
	}
	return sources
}

// costOf is what a claim costs, by all that is known. It needs the ledger's lock, as do the
// functions below.
func (t *Ticket) costOf(claim int, outcome *Outcome) int64 {
	a := &t.ledger.accounts[claim]
	if t.isNeverCounted(a.policy) || !a.policy.Counts(t.ledger.status) {
		return 0
	}
	if outcome.Partial && t.ledger.status == 0 && a.policy.CountsOnlyRefusals() {
		return 0
	}
	if a.hasOwnFigure || a.policy.Settle == nil || outcome.Figure == nil {
		return a.figure
	}
	figure, found := outcome.Figure(a.policy.Settle)
	switch {
	case !found:
		return a.figure
	case outcome.Partial:
		return max(figure, a.figure)
	}
	return figure
}

// changeCost notes a claim's new cost, and returns the correction that tells the store of it.
func (t *Ticket) changeCost(claim int, actual int64) correction {
	c := t.correctionTo(claim, actual)
	t.Claims[claim].Cost = actual
	return c
}

// finalCorrection brings a claim to its cost, which now counts for good.
func (t *Ticket) finalCorrection(claim int, outcome *Outcome) correction {
	c := t.changeCost(claim, t.costOf(claim, outcome))
	a := &t.ledger.accounts[claim]
	if a.policy.Ban != nil && c.decision.Charged() && c.actual > a.struck {
		c.ban = a.policy.Ban
		c.strike = c.actual - a.struck
		a.struck = c.actual
	}
	return c
}

func appendIfNeeded(corrections []correction, c correction) []correction {
	if c.changesNothing() || !c.decision.Charged() {
		return corrections
	}
	return append(corrections, c)
}
