package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/gate"
)

// The caps on a call of the JSON API.
const (
	MaxBody   = 64 << 10
	MaxClaims = 64
)

// wireClaim is a claim as the JSON API takes it. docs/openapi.yaml has the contract.
type wireClaim struct {
	Rule  string  `json:"rule"`
	Key   wireKey `json:"key"`
	Cost  *int64  `json:"cost"`
	Token string  `json:"token"`
}

// wireKey is a string or, for a rule whose key has several parts, a list of them.
type wireKey []string

func (k *wireKey) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		if json.Unmarshal(data, (*[]string)(k)) != nil {
			return errors.New(`"key" must be a string, or a list of strings`)
		}
		return nil
	}
	*k = make(wireKey, 1)
	return json.Unmarshal(data, &(*k)[0])
}

type wireRequest struct {
	wireClaim
	Claims []wireClaim `json:"claims"`
}

// Verdict is a decision as JSON.
type Verdict struct {
	Allowed    bool   `json:"allowed"`
	Remaining  int64  `json:"remaining"`
	RetryAfter *int64 `json:"retry_after_ms"` // null if the cost can never fit
	Delay      int64  `json:"delay_ms"`
	Degraded   bool   `json:"degraded"`
	Rule       string `json:"rule,omitempty"`
	Limit      string `json:"limit,omitempty"`
	Reason     string `json:"reason,omitempty"`
	Token      string `json:"token,omitempty"`

	Claims []Verdict `json:"claims,omitempty"`
}

func verdictOf(d weir.Decision) Verdict {
	v := Verdict{Allowed: d.Allowed, Remaining: d.Remaining, Delay: gate.RoundUp(d.Delay, time.Millisecond), Degraded: d.Degraded, Rule: d.Name()}
	if v.Rule != "" {
		v.Limit = d.Limit().String()
	}
	if d.RetryAfter == weir.Never {
		v.Reason = fmt.Sprintf("the cost can never fit: the limit allows at most %d at once", d.Limit().Burst())
	} else {
		v.RetryAfter = new(gate.RoundUp(d.RetryAfter, time.Millisecond))
	}
	return v
}

var jsonType = []string{"application/json"}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

func fail(w http.ResponseWriter, status int, err error) {
	reply(w, status, struct {
		Error string `json:"error"`
	}{err.Error()})
}

// ReadBody reads a body of at most MaxBody, or answers why it cannot.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, bool) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		fail(w, http.StatusRequestEntityTooLarge, fmt.Errorf("the body is larger than %d KiB", MaxBody>>10))
	} else if err != nil {
		fail(w, http.StatusBadRequest, fmt.Errorf("the body did not arrive: %w", err))
	}
	return body, err == nil
}

func parseRequest(body []byte) (request wireRequest, err error) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&request); err == nil && decoder.More() {
		err = errors.New("more follows the first value")
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("a JSON %s is not what %q takes", wrong.Value, wrong.Field)
	}
	switch own := request.wireClaim; {
	case err != nil:
		return request, fmt.Errorf(`the body is not valid: %w; send JSON like {"key": "alice", "cost": 1}`, err)
	case request.Claims == nil:
		return request, nil
	case own.Key != nil || own.Rule != "" || own.Cost != nil || own.Token != "":
		return request, errors.New(`"claims" cannot stand beside a key, rule, cost or token; put those in each claim`)
	case len(request.Claims) == 0 || len(request.Claims) > MaxClaims:
		return request, fmt.Errorf("there are %d claims; send 1 to %d", len(request.Claims), MaxClaims)
	}
	return request, nil
}

// call is a request to the JSON API, with its rules looked up.
type call struct {
	wire    []wireClaim
	claims  []weir.Claim // in step with wire; one that no limit applies to has no limiter
	several bool
}

func (s *Server) endpoint(handle func(http.ResponseWriter, *http.Request, call)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, ok := ReadBody(w, r)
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

func (s *Server) resolve(body []byte) (call, error) {
	request, err := parseRequest(body)
	if err != nil {
		return call{}, err
	}
	c := call{wire: request.Claims, several: request.Claims != nil}
	if !c.several {
		c.wire = []wireClaim{request.wireClaim}
	}
	set := s.rules.Current()
	c.claims = make([]weir.Claim, len(c.wire))
	for i, wire := range c.wire {
		rule, err := set.Rule(wire.Rule)
		if err != nil {
			return c, err
		}
		cost := rule.Cost
		if wire.Cost != nil {
			if cost = *wire.Cost; cost < 0 {
				return c, fmt.Errorf("the cost %d is negative; to give cost back, use /v1/settle", cost)
			}
		}
		if c.claims[i], _, err = rule.ClaimFor(wire.Key, cost); err != nil {
			return c, fmt.Errorf(`%w; send JSON like {"key": "alice"}`, err)
		}
	}
	return c, nil
}
