package proxy

import (
	"net/http"
	"regexp"
	"strconv"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/internal/roundup"
)

// families are the older quota headers, which come in threes: Limit, Remaining and Reset.
var families = [...]struct{ prefix, remaining string }{
	{"X-Ratelimit-", "X-Ratelimit-Remaining"},
	{"X-Rate-Limit-", "X-Rate-Limit-Remaining"},
	{"Ratelimit-", "Ratelimit-Remaining"},
}

// remainingParameter finds what is left in a RateLimit field, of any draft.
var remainingParameter = regexp.MustCompile(`(?:;\s*r|\bremaining)=(\d+)`)

// setQuota makes a response's headers describe one quota: the upstream's own, if that has
// no more left than the decision, and otherwise the decision's.
func setQuota(h http.Header, style httplimit.Headers, d weir.Decision) {
	if style == httplimit.NoHeaders || d.Name() == "" {
		return
	}
	if statesAtMost(h, d.Remaining) {
		return
	}
	delete(h, "Ratelimit")
	delete(h, "Ratelimit-Policy")
	for _, family := range families {
		if h[family.remaining] != nil {
			restate(h, family.prefix, d)
		}
	}
	style.Set(h, d)
}

// statesAtMost reports whether the headers tell of a quota with at most that much left.
func statesAtMost(h http.Header, most int64) bool {
	var stated []string
	for _, family := range families {
		stated = append(stated, h[family.remaining]...)
	}
	for _, field := range h["Ratelimit"] {
		for _, match := range remainingParameter.FindAllStringSubmatch(field, -1) {
			stated = append(stated, match[1])
		}
	}
	for _, text := range stated {
		remaining, err := strconv.ParseFloat(text, 64)
		if err == nil && remaining >= 0 && remaining <= float64(most) {
			return true
		}
	}
	return false
}

// restate puts the decision into a family of headers that the upstream's clients know.
// Reset stays what it was: a wait, an instant in seconds, or one in milliseconds.
func restate(h http.Header, prefix string, d weir.Decision) {
	const earliestInstant = 1e9 // as a wait, this would be 31 years
	reset := roundup.Seconds(d.RefillAfter)
	statedReset, _ := strconv.ParseFloat(h.Get(prefix+"Reset"), 64)
	if statedReset >= earliestInstant {
		reset = roundup.Unix(d.Time().Add(d.RefillAfter))
	}
	if statedReset >= earliestInstant*1000 {
		reset *= 1000
	}
	for _, name := range []string{"Used", "Reset-After"} {
		h.Del(prefix + name)
	}
	h.Set(prefix+"Limit", strconv.FormatInt(d.Limit().Burst(), 10))
	h.Set(prefix+"Remaining", strconv.FormatInt(d.Remaining, 10))
	h.Set(prefix+"Reset", strconv.FormatInt(reset, 10))
}
