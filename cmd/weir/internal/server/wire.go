package server

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/roundup"
)

// This file is the JSON of docs/openapi.yaml. It does without encoding/json, whose
// reflection cost more than the rest of a decision.

type wireClaim struct {
	Rule, Token string
	Key         []string // a value for each part of the rule's key
	Cost        int64
	HasCost     bool
}

// parseClaims reads one claim, or an object whose "claims" are several.
func parseClaims(body string) (claims []wireClaim, several bool, err error) {
	if body = strings.TrimPrefix(body, "\ufeff"); !gjson.Valid(body) {
		return nil, false, errors.New("it is not one JSON value")
	}
	claims = make([]wireClaim, 1)
	list, err := claims[0].parse(gjson.Parse(body))
	if own := &claims[0]; err != nil || !list.Exists() {
		return claims, false, err
	} else if own.Key != nil || own.Rule != "" || own.HasCost || own.Token != "" {
		return nil, true, errors.New(`"claims" cannot stand beside a key, rule, cost or token`)
	}
	items := list.Array()
	if len(items) == 0 || len(items) > MaxClaims {
		return nil, true, fmt.Errorf("there are %d claims; send 1 to %d", len(items), MaxClaims)
	}
	claims = make([]wireClaim, len(items))
	for i, item := range items {
		if list, err = claims[i].parse(item); err != nil {
			return nil, true, err
		} else if list.Exists() {
			return nil, true, errors.New(`a claim cannot hold "claims"`)
		}
	}
	return claims, true, nil
}

func (c *wireClaim) parse(object gjson.Result) (claims gjson.Result, err error) {
	if !object.IsObject() {
		return claims, errors.New("a claim must be an object")
	}
	text := func(name string, value gjson.Result) string {
		if value.Type != gjson.String {
			err = fmt.Errorf("%q must be a string", name)
		}
		return value.Str
	}
	object.ForEach(func(name, value gjson.Result) bool {
		switch {
		case value.Type == gjson.Null:
		case name.Str == "rule":
			c.Rule = text("rule", value)
		case name.Str == "token":
			c.Token = text("token", value)
		case name.Str == "key" && value.IsArray():
			for _, part := range value.Array() {
				c.Key = append(c.Key, text("key", part))
			}
		case name.Str == "key":
			c.Key = []string{text("key", value)}
		case name.Str == "cost":
			c.HasCost = true
			c.Cost, err = parseCost(value)
		case name.Str == "claims":
			if claims = value; !value.IsArray() {
				err = errors.New(`"claims" must be a list`)
			}
		default:
			err = fmt.Errorf("%.40q is not a field; use key, rule, cost, token, or a list of claims", name.Str)
		}
		return err == nil
	})
	return claims, err
}

func parseCost(value gjson.Result) (int64, error) {
	switch {
	case value.Type == gjson.Number && value.Num < 0:
		return 0, errors.New("the cost is negative, and only /v1/settle gives cost back")
	case value.Type == gjson.Number && value.Num > 1e15: // far past any limit
		return 1e15, nil
	case value.Type != gjson.Number || value.Num != float64(int64(value.Num)):
		return 0, errors.New("the cost must be a whole number")
	}
	return int64(value.Num), nil
}

// Verdict is a decision as the API answers it.
type Verdict struct {
	weir.Decision
	Token  string
	Claims []Verdict
}

// MarshalJSON implements json.Marshaler.
func (v Verdict) MarshalJSON() ([]byte, error) { return v.append(nil), nil }

func (v *Verdict) append(b []byte) []byte {
	b = strconv.AppendBool(append(b, `{"allowed":`...), v.Allowed)
	b = strconv.AppendInt(append(b, `,"remaining":`...), v.Remaining, 10)
	if b = append(b, `,"retry_after_ms":`...); v.RetryAfter == weir.Never {
		b = fmt.Appendf(b, `null,"reason":"the cost can never fit: the limit allows at most %d at once"`, v.Limit().Burst())
	} else {
		b = strconv.AppendInt(b, roundup.Millis(v.RetryAfter), 10)
	}
	b = strconv.AppendInt(append(b, `,"delay_ms":`...), roundup.Millis(v.Delay), 10)
	b = strconv.AppendBool(append(b, `,"degraded":`...), v.Degraded)
	if v.Name() != "" {
		b = gjson.AppendJSONString(append(b, `,"rule":`...), v.Name())
		b = gjson.AppendJSONString(append(b, `,"limit":`...), v.Limit().String())
	}
	if v.Token != "" {
		b = gjson.AppendJSONString(append(b, `,"token":`...), v.Token)
	}
	for i, separator := 0, `,"claims":[`; i < len(v.Claims); i, separator = i+1, "," {
		if b = v.Claims[i].append(append(b, separator...)); i == len(v.Claims)-1 {
			b = append(b, ']')
		}
	}
	return append(b, '}')
}

var jsonType = []string{"application/json"}

func reply(w http.ResponseWriter, status int, body []byte) {
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // the client may have gone
}

func fail(w http.ResponseWriter, status int, err error) {
	reply(w, status, append(gjson.AppendJSONString([]byte(`{"error":`), err.Error()), '}'))
}
