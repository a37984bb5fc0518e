package admit

import (
	"sync"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/counting"
)

// ledger is how far a ticket has come in counting its claims by their outcome.
//
// A claim's Cost is always what the store has been asked to charge for it. It starts as the
// estimate, falls to 0 for good once a status does not count, and otherwise follows the latest
// figure. No part of it is struck twice, nor before it is known to count.
type ledger struct {
	// mu guards the rest, and the claims' costs: a handler may settle on one goroutine while it
	// responds on another.
	mu       sync.Mutex
	status   int       // 0 until it is known
	accounts []account // in step with the claims
}

// account is the ledger's record of one claim.
type account struct {
	policy       *counting.Policy // never nil
	struck       int64            // how much of the cost has counted towards a ban
	figure       int64            // the estimate, or what the caller has settled it to
	hasOwnFigure bool             // the caller has settled it
}

func (a *account) noteOwnFigure(actual int64) {
	a.figure = actual
	a.hasOwnFigure = true
}

// noPolicy is that of a rule with no count, ban or settle.
var noPolicy counting.Policy

func newLedger(claims []weir.Claim) *ledger {
	l := &ledger{accounts: make([]account, len(claims))}
	for i := range claims {
		l.accounts[i] = account{policy: &noPolicy, figure: claims[i].Cost}
	}
	return l
}

// openLedger gives the ticket a ledger, if one of its claims needs that, and notes each claim's policy.
func (t *Ticket) openLedger() {
	if t.rules != nil {
		t.notePolicies()
	}
}

func (t *Ticket) notePolicies() {
	policies := t.rules.Policies()
	if policies == nil {
		return
	}
	for i := range t.Claims {
		policy := policies[t.Claims[i].Limiter.Name()]
		if policy == nil {
			continue
		}
		if t.ledger == nil {
			t.ledger = newLedger(t.Claims)
		}
		t.ledger.accounts[i].policy = policy
		if t.isNeverCounted(policy) && t.Claims[i].Mode == weir.Enforce {
			t.Claims[i].Mode = weir.Peek
		}
	}
}

// isNeverCounted reports whether a rule counts by a status that this gate is not going to see.
func (t *Ticket) isNeverCounted(policy *counting.Policy) bool {
	return t.gate.SeesNoResponse && policy.Count != nil
}

// Policy is the count, ban and settle of a claim's rule. It is never nil.
func (t *Ticket) Policy(claim int) *counting.Policy {
	if t.ledger == nil {
		return &noPolicy
	}
	return t.ledger.accounts[claim].policy
}

// NeedsResponse reports whether the final cost of any claim depends on the response.
func (t *Ticket) NeedsResponse() bool {
	if t.ledger == nil || t.gate.SeesNoResponse {
		return false
	}
	for i := range t.Claims {
		if t.Each[i].Charged() && t.Policy(i).NeedsResponse() {
			return true
		}
	}
	return false
}
