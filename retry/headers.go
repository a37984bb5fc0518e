package retry

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weir-go/weir"
)

// quotaHeaders pair what is left with when there will be more. The form of a reset
// tells its meaning: see clock.reset. Names are in canonical case.
var quotaHeaders = []struct {
	remaining string
	resets    []string // best first
	// If the reset is when a bucket is full again, this has the bucket's size.
	size string
}{
	{"X-Ratelimit-Remaining", []string{"X-Ratelimit-Reset-After", "X-Ratelimit-Reset"}, ""},                  // GitHub, Discord, Reddit, Envoy
	{"X-Rate-Limit-Remaining", []string{"X-Rate-Limit-Reset"}, ""},                                           // X
	{"Ratelimit-Remaining", []string{"Ratelimit-Reset"}, ""},                                                 // IETF to draft 6
	{"X-Ratelimit-Remaining-Requests", []string{"X-Ratelimit-Reset-Requests"}, "X-Ratelimit-Limit-Requests"}, // OpenAI
	{"X-Ratelimit-Remaining-Tokens", []string{"X-Ratelimit-Reset-Tokens"}, "X-Ratelimit-Limit-Tokens"},
	{"Anthropic-Ratelimit-Requests-Remaining", []string{"Anthropic-Ratelimit-Requests-Reset"}, "Anthropic-Ratelimit-Requests-Limit"},
	{"Anthropic-Ratelimit-Tokens-Remaining", []string{"Anthropic-Ratelimit-Tokens-Reset"}, "Anthropic-Ratelimit-Tokens-Limit"},
	{"Anthropic-Ratelimit-Input-Tokens-Remaining", []string{"Anthropic-Ratelimit-Input-Tokens-Reset"}, "Anthropic-Ratelimit-Input-Tokens-Limit"},
	{"Anthropic-Ratelimit-Output-Tokens-Remaining", []string{"Anthropic-Ratelimit-Output-Tokens-Reset"}, "Anthropic-Ratelimit-Output-Tokens-Limit"},
	{"X-Shopify-Shop-Api-Call-Limit", nil, ""}, // used/capacity
}

// credentialHeaders tell one account's quota from another's.
var credentialHeaders = []string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "X-Auth-Token", "Private-Token", "X-Shopify-Access-Token"}

// quota is the tightest one that a response states.
type quota struct {
	known     bool
	remaining int64
	reset     time.Duration // 0 if it is not known
	coarse    bool          // the reset was a time in whole seconds
}

func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return strings.TrimSpace(values[0])
	}
	return ""
}

// number reads one that is not negative. It is strict, as ParseFloat takes "NaN".
func number(text string) (float64, bool) {
	if text == "" || text[0]-'0' > 9 || strings.ContainsAny(text, "xX_") {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || math.IsInf(n, 1)
}

func duration(n float64, unit time.Duration) time.Duration {
	if n *= float64(unit); n < 9e18 {
		return time.Duration(math.Ceil(n))
	}
	return weir.Never
}

// clock places a server's times by its Date header, so that ours need not be right.
type clock struct {
	header http.Header
	now    time.Time
	// exact uses our clock where it agrees with Date, which has only whole seconds.
	// Without it a wait may be up to a second too long, but is never too short.
	exact bool
}

func (c clock) until(t time.Time) time.Duration {
	date, err := http.ParseTime(first(c.header, "Date"))
	if ahead := c.now.Sub(date); err != nil || c.exact && ahead >= 0 && ahead < time.Second {
		date = c.now
	}
	return max(t.Sub(date), 0)
}

// reset reads a delay in seconds, an epoch time in seconds or milliseconds, a
// duration such as 6m0s, or a date.
func (c clock) reset(text string) (wait time.Duration, coarse bool) {
	if n, ok := number(text); ok && (n < 1e9 || n > 9e12) {
		return duration(n, time.Second), false
	} else if ok && n < 1e12 {
		return c.until(time.UnixMicro(int64(math.Ceil(n * 1e6)))), n == math.Trunc(n)
	} else if ok {
		return c.until(time.UnixMilli(int64(n))), false
	}
	if d, err := time.ParseDuration(text); err == nil {
		return max(d, 0), false
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = http.ParseTime(text)
	}
	if err != nil {
		return 0, false
	}
	return c.until(t), t.Nanosecond() == 0
}

// retryAfter is 0 if the response does not say.
func (c clock) retryAfter() time.Duration {
	for _, name := range [...]string{"Retry-After-Ms", "X-Ms-Retry-After-Ms"} {
		if n, ok := number(first(c.header, name)); ok {
			return duration(n, time.Millisecond)
		}
	}
	text := first(c.header, "Retry-After")
	if n, ok := number(text); ok {
		return duration(n, time.Second)
	} else if t, err := http.ParseTime(text); err == nil {
		return c.until(t)
	}
	return 0
}

func (c clock) quota() (q quota) {
	if age := first(c.header, "Age"); age != "" && age != "0" { // a cache's copy is out of date
		return q
	}
	for i := range quotaHeaders {
		h := &quotaHeaders[i]
		if text := first(c.header, h.remaining); text != "" {
			reset := ""
			for j := 0; j < len(h.resets) && reset == ""; j++ {
				reset = first(c.header, h.resets[j])
			}
			c.tighten(&q, text, reset, first(c.header, h.size))
		}
	}
	for _, line := range c.header["Ratelimit"] {
		c.tightenByIETF(&q, line)
	}
	return q
}

// tighten counts tokens as requests: each request takes at least one.
func (c clock) tighten(q *quota, remaining, reset, size string) {
	used, capacity, isFraction := strings.Cut(remaining, "/")
	n, ok := number(used)
	if isFraction {
		whole, wholeOK := number(capacity)
		n, ok = max(min(whole, 1e15)-n, 0), ok && wholeOK
	}
	next := quota{known: true, remaining: int64(min(n, 1e15))}
	if !ok || q.known && next.remaining > q.remaining {
		return
	}
	if reset != "" {
		next.reset, next.coarse = c.reset(reset)
	}
	if whole, ok := number(size); ok && c.exact && whole > n {
		// A request need not wait for a full bucket. A twentieth holds a fair batch, or a prompt.
		next.reset, next.coarse = time.Duration(float64(next.reset/2)*min(max(whole/20, 1)/(whole-n), 1))*2, false
	}
	if !q.known || next.remaining < q.remaining || next.reset > q.reset {
		*q = next
	}
}

// tightenByIETF reads both forms of the RateLimit field:
//
//	"second";r=0;t=1, "day";r=812;t=30000
//	limit=10, remaining=4, reset=7
func (c clock) tightenByIETF(q *quota, line string) {
	var remaining, reset string
	for line != "" {
		if line = strings.TrimLeft(line, " ;,"); strings.HasPrefix(line, `"`) { // a name starts the next policy
			c.tighten(q, remaining, reset, "")
			remaining, reset, line = "", "", afterQuoted(line)
			continue
		}
		end := strings.IndexAny(line, `;,"`)
		if end < 0 {
			end = len(line)
		}
		switch name, value, _ := strings.Cut(strings.TrimSpace(line[:end]), "="); name {
		case "r", "remaining":
			remaining = value
		case "t", "reset":
			reset = value
		}
		if line = line[end:]; strings.HasPrefix(line, `"`) { // a parameter's text
			line = afterQuoted(line)
		}
	}
	c.tighten(q, remaining, reset, "")
}

func afterQuoted(text string) string {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return text[i+1:]
		}
	}
	return ""
}
