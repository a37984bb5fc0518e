package server

import (
	"errors"
	"net/http"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/admit"
)

// This file is the JSON API: check, peek, charge and settle.

// unchargedToken is the token of a claim that passed without a charge, as under a shadow
// rule, so that a client can settle every check alike.
const unchargedToken = "none"

// operation is what sets check, peek and charge apart.
type operation struct {
	decide       func(*admit.Ticket) error
	keepsShadows bool // shadow claims stay on the ticket
	givesTokens  func(weir.Decision) bool
	overStatus   int // for a decision that is not allowed
}

var (
	check = operation{
		decide:       (*admit.Ticket).Decide,
		keepsShadows: true,
		givesTokens:  func(d weir.Decision) bool { return d.Allowed },
		overStatus:   http.StatusTooManyRequests,
	}
	peek = operation{
		decide:      (*admit.Ticket).Peek,
		givesTokens: func(weir.Decision) bool { return false },
		overStatus:  http.StatusTooManyRequests,
	}
	charge = operation{
		decide:      (*admit.Ticket).Charge,
		givesTokens: func(weir.Decision) bool { return true },
		overStatus:  http.StatusOK,
	}
)

func (s *Server) decider(op operation) http.Handler {
	return s.endpoint(func(w http.ResponseWriter, r *http.Request, c call) {
		ticket := s.gate.Open(r.Context())
		defer ticket.Close()
		for _, claim := range c.claims {
			if claim.Limiter != nil {
				ticket.Claims = append(ticket.Claims, claim)
			}
		}
		if err := op.decide(ticket); err != nil {
			failDecision(w, err)
			return
		}
		status := http.StatusOK
		if !ticket.Decision.Allowed {
			status = op.overStatus
		}
		s.headers.Set(w.Header(), ticket.Decision)
		reply(w, status, op.verdict(c, ticket))
		ticket.HandOver()
	})
}

// verdict answers a call. Its claims are on the ticket in order, but for those that no limit applies to.
func (op operation) verdict(c call, ticket *admit.Ticket) *wireVerdict {
	verdict := verdictOf(ticket.Decision)
	next := 0
	for _, claim := range c.claims {
		own := weir.Decision{Allowed: true, Remaining: weir.MaxCount}
		var token string
		if claim.Limiter != nil && (op.keepsShadows || claim.Mode != weir.Shadow) {
			own = ticket.Each[next]
			token = ticket.Token(next)
			next++
		}
		if token == "" && op.givesTokens(ticket.Decision) {
			token = unchargedToken
		}
		if !c.isList {
			verdict.Token = token
			break
		}
		ownVerdict := verdictOf(own)
		ownVerdict.Token = token
		verdict.Claims = append(verdict.Claims, ownVerdict)
	}
	return &verdict
}

// settle finishes the requests that earlier checks allowed. It reads every token first, so
// that bad input changes nothing.
func (s *Server) settle(w http.ResponseWriter, r *http.Request, c call) {
	tickets := make([]*admit.Ticket, len(c.claims))
	for i, claim := range c.claims {
		var err error
		switch {
		case c.wire[i].Cost == nil:
			err = errors.New(`the actual cost is missing; send {"key": …, "token": …, "cost": …}`)
		case claim.Limiter != nil && c.wire[i].Token != unchargedToken:
			tickets[i], err = s.gate.Resume(r.Context(), claim.Limiter, claim.Key, c.wire[i].Token)
		}
		if err != nil {
			fail(w, http.StatusBadRequest, err)
			return
		}
	}
	for i, ticket := range tickets {
		if ticket == nil {
			continue
		}
		err := ticket.Finish(admit.Outcome{Cost: &c.claims[i].Cost})
		ticket.Close()
		if err != nil {
			failDecision(w, err)
			return
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

// failDecision keeps the cause of a store's error, which has been logged, from the client.
func failDecision(w http.ResponseWriter, err error) {
	if errors.Is(err, weir.ErrTwoQueues) {
		fail(w, http.StatusBadRequest, err)
		return
	}
	w.Header().Set("Retry-After", "1") // this tells a client that the request did not run
	fail(w, http.StatusServiceUnavailable, errors.New("the rate limit could not be decided; the server's log has the cause"))
}
