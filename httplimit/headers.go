package httplimit

import (
	"net/http"
	"strconv"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/roundup"
)

// Headers is a set of styles of quota header. They describe the deciding limit.
// Retry-After is sent with a refusal in any case.
type Headers uint8

const (
	// IETF is RateLimit and RateLimit-Policy, as in draft 10 of the specification.
	IETF Headers = 1 << iota
	// XRateLimit is X-RateLimit-Limit, -Remaining and -Reset, the last in epoch seconds.
	XRateLimit
	// NoHeaders sends neither.
	NoHeaders Headers = 0
)

// Set writes a decision's headers.
func (style Headers) Set(h http.Header, d weir.Decision) { style.set(h, &d) }

func (style Headers) set(h http.Header, d *weir.Decision) {
	switch {
	case d.Allowed:
	case d.RetryAfter == weir.Never:
		h["X-Should-Retry"] = []string{"false"} // which package retry and several vendors' SDKs obey
	default:
		h["Retry-After"] = []string{strconv.FormatInt(roundup.Seconds(d.RetryAfter), 10)}
	}
	limit := d.Limit()
	if limit.Algorithm() == "" { // no limit was enforced
		return
	}
	if style&IETF != 0 {
		addIETF(h, d, &limit)
	}
	if style&XRateLimit != 0 && (!d.Allowed || !hasTighter(h, d.Remaining)) {
		h.Set("X-Ratelimit-Limit", strconv.FormatInt(limit.Burst(), 10))
		h.Set("X-Ratelimit-Remaining", strconv.FormatInt(d.Remaining, 10))
		h.Set("X-Ratelimit-Reset", strconv.FormatInt(roundup.Unix(d.Time().Add(d.RefillAfter)), 10))
	}
}

// addIETF writes fields such as RateLimit-Policy: "api";q=100;w=60 and RateLimit: "api";r=99;t=60.
func addIETF(h http.Header, d *weir.Decision, limit *weir.Limit) {
	policy := policyOf(d.Label(), limit)
	text := append(make([]byte, 0, 128), policy.opening...)
	text = strconv.AppendInt(text, d.Remaining, 10)
	if policy.refills {
		text = append(text, ";t="...)
		text = strconv.AppendInt(text, roundup.Seconds(d.RefillAfter), 10)
	}

	if len(h) > 0 && h["Ratelimit"] != nil { // both are lists, and middleware further out has begun them
		h.Add("Ratelimit-Policy", policy.item)
		h.Add("Ratelimit", string(text))
		return
	}
	values := []string{policy.item, string(text)} // one allocation for both
	h["Ratelimit-Policy"] = values[0:1:1]
	h["Ratelimit"] = values[1:2:2]
}

// hasTighter reports whether middleware further out has told of a quota with less left.
// These headers have room for one.
func hasTighter(h http.Header, remaining int64) bool {
	values := h["X-Ratelimit-Remaining"]
	if len(values) == 0 {
		return false
	}
	stated, err := strconv.ParseInt(values[0], 10, 64)
	return err == nil && stated < remaining
}
