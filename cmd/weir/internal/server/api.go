package server

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/buffers"
)

// The caps on a call of the JSON API.
const (
	MaxBody   = 64 << 10
	MaxClaims = 64
)

// readBody reads a body of at most MaxBody, or answers why it cannot.
func readBody(w http.ResponseWriter, r *http.Request) (string, bool) {
	var body strings.Builder
	buffer := buffers.Pool.Get()
	defer buffers.Pool.Put(buffer)
	_, err := io.CopyBuffer(&body, http.MaxBytesReader(w, r.Body, MaxBody), buffer)
	if err == nil {
		return body.String(), true
	} else if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		fail(w, http.StatusRequestEntityTooLarge, fmt.Errorf("the body is larger than %d KiB", MaxBody>>10))
	} else {
		fail(w, http.StatusBadRequest, fmt.Errorf("the body did not arrive: %w", err))
	}
	return "", false
}

// call is a request to the JSON API, with its rules looked up.
type call struct {
	wire    []wireClaim
	claims  []weir.Claim // in step with wire; one that no limit applies to has no limiter
	several bool
}

func (s *Server) endpoint(handle func(http.ResponseWriter, *http.Request, call)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, ok := readBody(w, r)
		if !ok {
			return
		}
		c, err := s.resolve(body)
		if err != nil {
			fail(w, http.StatusBadRequest, err)
			return
		}
		handle(w, r, c)
	})
}

func (s *Server) resolve(body string) (c call, err error) {
	if c.wire, c.several, err = parseClaims(body); err != nil {
		return c, fmt.Errorf(`the body is not valid: %w; send JSON like {"key": "alice", "cost": 1}`, err)
	}
	set := s.rules.Current()
	c.claims = make([]weir.Claim, len(c.wire))
	for i, wire := range c.wire {
		rule, err := set.Rule(wire.Rule)
		if err != nil {
			return c, err
		}
		cost := rule.Cost
		if wire.HasCost {
			cost = wire.Cost
		}
		if c.claims[i], err = rule.ClaimFor(wire.Key, cost); err != nil {
			return c, fmt.Errorf(`%w; send JSON like {"key": "alice"}`, err)
		}
	}
	return c, nil
}
