package server

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"strings"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/rules"
)

// usage is what a key has left of each limit, and how a request of cost 1 would fare.
type usage struct {
	Key    string // masked
	Reset  bool
	Limits []weir.Decision // empty if the key is exempt or unlimited
}

type wireUsage struct {
	Key    string        `json:"key"`
	Reset  bool          `json:"reset"`
	Limits []wireVerdict `json:"limits"`
}

// usageEndpoint serves /v1/lookup, or with reset /v1/reset.
func (s *Server) usageEndpoint(reset bool) http.Handler {
	return s.endpoint(func(w http.ResponseWriter, r *http.Request, c call) {
		if c.isList {
			fail(w, http.StatusBadRequest, errors.New(`send one key, such as {"rule": "api", "key": "alice"}`))
			return
		}
		u, err := s.lookUp(r.Context(), c.wire[0].Rule, c.wire[0].Key, reset)
		if err != nil {
			fail(w, http.StatusServiceUnavailable, err)
			return
		}
		body := wireUsage{Key: u.Key, Reset: u.Reset, Limits: []wireVerdict{}}
		for _, d := range u.Limits {
			body.Limits = append(body.Limits, verdictOf(d))
		}
		reply(w, http.StatusOK, &body)
	})
}

// lookUp finds a key's usage under a rule, after resetting it if it is asked to.
func (s *Server) lookUp(ctx context.Context, ruleName string, key []string, reset bool) (*usage, error) {
	rule, err := s.rules.Current().Rule(ruleName)
	if err != nil {
		return nil, err
	}
	claims, err := claimsOfKey(rule, key)
	if err != nil || len(claims) == 0 {
		return new(usage), err
	}
	claim, err := leastRemaining(ctx, claims)
	if err != nil {
		return nil, err
	}
	u := &usage{Key: rule.ShowKey(claim.Key), Reset: reset}
	if reset {
		for _, c := range claims {
			if err := c.Limiter.Reset(ctx, c.Key); err != nil {
				return nil, err
			}
		}
		slog.Info("reset a key", "rule", rule.Name, "key", u.Key)
	}
	u.Limits, err = s.peekEachLimit(ctx, claim)
	return u, err
}

// claimsOfKey is what an operator may mean by a key. An address is both a key's value and
// what stands in for a key that was not sent.
func claimsOfKey(rule *rules.Rule, key []string) ([]weir.Claim, error) {
	asValue, err := rule.ClaimFor(key, 1)
	if err != nil || asValue.Limiter == nil {
		return nil, err
	}
	claims := []weir.Claim{asValue}
	if address, err := rules.ParsePrefix(strings.Join(key, "")); err == nil {
		standIn := rule.ClaimByAddress(address.Addr(), 1)
		if standIn.Limiter != nil {
			claims = append(claims, standIn)
		}
	}
	return claims, nil
}

func leastRemaining(ctx context.Context, claims []weir.Claim) (chosen weir.Claim, err error) {
	least := int64(math.MaxInt64)
	for _, c := range claims {
		d, err := c.Limiter.Peek(ctx, c.Key, 1)
		if err != nil {
			return weir.Claim{}, err
		}
		if d.Remaining < least {
			chosen = c
			least = d.Remaining
		}
	}
	return chosen, nil
}

func (s *Server) peekEachLimit(ctx context.Context, c weir.Claim) (decisions []weir.Decision, err error) {
	for _, limit := range c.Limiter.Limits() {
		alone, err := weir.New(s.store, c.Limiter.Name(), limit)
		if err != nil {
			return nil, err
		}
		d, err := alone.Peek(ctx, c.Key, 1)
		if err != nil {
			return nil, err
		}
		decisions = append(decisions, d)
	}
	return decisions, nil
}
