package server

import (
	"errors"
	"net/http"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/buffers"
	"github.com/weir-go/weir/internal/gate"
)

// uncharged is the token of a claim that passed without a charge, as under a shadow
// rule, so that a client can settle every check alike.
const uncharged = "none"

// decider serves check, peek or charge.
func (s *Server) decider(mode weir.Mode) func(http.ResponseWriter, *http.Request, call) {
	return func(w http.ResponseWriter, r *http.Request, c call) {
		claims, shadows := make([]weir.Claim, 0, len(c.claims)), []weir.Claim(nil)
		for i := range c.claims {
			claim := &c.claims[i]
			if mode != weir.Enforce && claim.Limiter != nil {
				shadow := claim.Mode == weir.Shadow
				if claim.Mode = mode; shadow { // it must not show in the verdict
					shadows, claim.Limiter = append(shadows, *claim), nil
				}
			}
			if claim.Limiter != nil {
				claims = append(claims, *claim)
			}
		}
		each := make([]weir.Decision, len(claims))
		d, err := weir.AllowEach(r.Context(), claims, each)
		if err == nil && mode == weir.Charge && len(shadows) > 0 {
			_, err = weir.AllowAll(r.Context(), shadows...)
		}
		if err != nil {
			s.failDecision(w, r, err)
			return
		}
		if mode == weir.Enforce {
			s.stats.observe(r.Context(), claims, each, d)
		}

		verdict := Verdict{Decision: d}
		for _, claim := range c.claims {
			own, token := weir.Decision{Allowed: true, Remaining: weir.MaxCount}, ""
			if claim.Limiter != nil {
				own, each = each[0], each[1:]
				token = claim.Limiter.Token(own, claim.Key, claim.Cost)
			}
			if token == "" && (mode == weir.Charge || mode == weir.Enforce && d.Allowed) {
				token = uncharged
			}
			if c.several {
				verdict.Claims = append(verdict.Claims, Verdict{Decision: own, Token: token})
			} else {
				verdict.Token = token
			}
		}
		status := http.StatusOK
		if !d.Allowed && mode != weir.Charge {
			status = http.StatusTooManyRequests
		}
		s.headers.Set(w.Header(), d)
		buffer := buffers.Pool.Get()
		defer buffers.Pool.Put(buffer)
		reply(w, status, verdict.append(buffer[:0]))
	}
}

func (s *Server) settle(w http.ResponseWriter, r *http.Request, c call) {
	decisions, estimates := make([]weir.Decision, len(c.claims)), make([]int64, len(c.claims))
	for i, claim := range c.claims {
		var err error
		if !c.wire[i].HasCost {
			err = errors.New(`the actual cost is missing; send {"key": …, "token": …, "cost": …}`)
		} else if claim.Limiter != nil && c.wire[i].Token != uncharged {
			decisions[i], estimates[i], err = claim.Limiter.ParseToken(c.wire[i].Token, claim.Key)
		}
		if err != nil {
			fail(w, http.StatusBadRequest, err)
			return
		}
	}
	for i, claim := range c.claims {
		if claim.Limiter == nil {
			continue
		}
		if err := claim.Limiter.Settle(r.Context(), decisions[i], claim.Key, estimates[i], claim.Cost); err != nil {
			s.failDecision(w, r, err)
			return
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

func (s *Server) failDecision(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, weir.ErrTwoQueues) {
		fail(w, http.StatusBadRequest, err)
		return
	}
	gate.LogError(r.Context(), err)
	s.unavailable(w, r, err)
}

func (s *Server) unavailable(w http.ResponseWriter, r *http.Request, _ error) {
	if r.Context().Err() == nil {
		s.stats.errors.Add(1)
	}
	fail(w, http.StatusServiceUnavailable, errors.New("the rate limit could not be decided; the server's log has the cause"))
}
