package httplimit

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/gate"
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
	if !d.Allowed && d.RetryAfter != weir.Never {
		h["Retry-After"] = []string{strconv.FormatInt(gate.RoundUp(d.RetryAfter, time.Second), 10)}
	}
	limit := d.Limit()
	if limit.Algorithm() == "" { // no limit was enforced
		return
	}
	if style&IETF != 0 {
		text := appendName(make([]byte, 0, 128), d.Label())
		name := len(text)
		text = appendPolicy(text, limit)
		policy := len(text)
		text = strconv.AppendInt(append(append(text, text[:name]...), ";r="...), d.Remaining, 10)
		text = strconv.AppendInt(append(text, ";t="...), gate.RoundUp(d.RefillAfter, time.Second), 10)
		both := string(text)
		room := []string{both[:policy], both[policy:]}
		if len(h) > 0 && h["Ratelimit"] != nil { // both are lists, and middleware further out has begun them
			h.Add("Ratelimit-Policy", room[0])
			h.Add("Ratelimit", room[1])
		} else {
			h["Ratelimit-Policy"], h["Ratelimit"] = room[0:1:1], room[1:2:2]
		}
	}
	if style&XRateLimit != 0 {
		reset := d.Time().Add(d.RefillAfter).Add(time.Second - 1).Unix()
		h.Set("X-Ratelimit-Limit", strconv.FormatInt(limit.Burst(), 10))
		h.Set("X-Ratelimit-Remaining", strconv.FormatInt(d.Remaining, 10))
		h.Set("X-Ratelimit-Reset", strconv.FormatInt(reset, 10))
	}
}

// appendName writes a structured-field string, which holds printable ASCII alone.
func appendName(text []byte, name string) []byte {
	text = append(text, '"')
	for _, c := range []byte(name) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '%' {
			text = append(text, '%', "0123456789ABCDEF"[c>>4], "0123456789ABCDEF"[c&15])
		} else {
			text = append(text, c)
		}
	}
	return append(text, '"')
}

// appendPolicy states the rate over whole seconds, as the field demands.
func appendPolicy(text []byte, l weir.Limit) []byte {
	quota, window := l.Count(), gate.RoundUp(l.Period(), time.Second)
	if l.Period()%time.Second != 0 {
		const mostDigits = 999_999_999_999_999
		quota = min(int64(float64(quota)*float64(window*int64(time.Second))/float64(l.Period())), mostDigits)
	}
	text = strconv.AppendInt(append(text, ";q="...), quota, 10)
	text = strconv.AppendInt(append(text, ";w="...), window, 10)
	if l.Burst() != quota {
		text = strconv.AppendInt(append(text, ";weir-burst="...), l.Burst(), 10)
	}
	return text
}

// problem is a body as in RFC 9457.
type problem struct {
	Type     string   `json:"type,omitempty"`
	Title    string   `json:"title"`
	Status   int      `json:"status"`
	Detail   string   `json:"detail"`
	Violated []string `json:"violated-policies,omitempty"`
}

func (p problem) write(w http.ResponseWriter) {
	p.Title = http.StatusText(p.Status)
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // the client may have gone
}

// Refuse answers 429 with a problem+json body.
func Refuse(w http.ResponseWriter, _ *http.Request, d weir.Decision) {
	detail := fmt.Sprintf("The limit is %v. Try again in %d s.", d.Limit(), gate.RoundUp(d.RetryAfter, time.Second))
	if d.RetryAfter == weir.Never {
		detail = fmt.Sprintf("The limit is %v, and this request can never fit in it.", d.Limit())
	}
	problem{
		Type: "https://iana.org/assignments/http-problem-types#quota-exceeded", Status: http.StatusTooManyRequests,
		Detail: detail, Violated: []string{d.Label()},
	}.write(w)
}

// unavailable keeps the cause, which has been logged, from the client.
func unavailable(w http.ResponseWriter, _ *http.Request, _ error) {
	problem{Status: http.StatusServiceUnavailable, Detail: "The rate limit could not be decided."}.write(w)
}
