package retry

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// explanation is what the body of a 403 or 429 adds to its headers.
type explanation struct {
	secondaryLimit bool          // GitHub's limits on bursts, which hold for a whole account
	global         bool          // Discord's limit on a whole account
	retryAfter     time.Duration // Discord's wait
	outOfCredit    bool          // the account's owner has to act
	neverFits      bool          // the request is larger than the whole limit
	otherCause     bool          // it has a message, which is not about a rate limit
}

// outOfCreditCodes are OpenAI's, and last Anthropic's.
var outOfCreditCodes = []string{
	"insufficient_quota",
	"billing_hard_limit_reached",
	"billing_not_active",
	"credit_balance_exhausted",
	"organization_spend_limit_exceeded",
	"organization_usage_limit_exceeded",
	"project_spend_limit_exceeded",
	"enforced_spend_limit_reached",
}

var (
	secondaryLimitTexts = []string{"secondary rate limit", "secondary-rate-limits", "abuse detection mechanism", "#abuse-rate-limits"}
	rateLimitTexts      = []string{"rate limit", "rate-limit", "ratelimit", "rate_limit", "quota", "too many", "throttl"}
)

// explain reads the start of a response's body, and leaves all of it for the caller.
func explain(response *http.Response) explanation {
	body := startOfBody(response)
	field := func(path string) string { return gjson.Get(body, path).String() }

	var why explanation
	why.secondaryLimit = containsAny(strings.ToLower(body), secondaryLimitTexts)
	why.global = field("global") == "true"
	why.retryAfter, _ = parseDelay(field("retry_after"), time.Second)

	for _, path := range [...]string{"error.code", "error.type", "error.details.error_code"} {
		if slices.Contains(outOfCreditCodes, field(path)) {
			why.outOfCredit = true
		}
	}

	// Weir's middleware explains itself in "detail", and its JSON API in "reason".
	tooLargeForWeir := strings.Contains(field("detail")+field("reason"), "can never fit")
	tooLargeForOpenAI := strings.HasPrefix(field("error.message"), "Request too large")
	why.neverFits = tooLargeForWeir || tooLargeForOpenAI

	message := strings.ToLower(field("message"))
	why.otherCause = message != "" && !containsAny(message, rateLimitTexts)
	return why
}

func startOfBody(response *http.Response) string {
	const most = 16 << 10
	start, _ := peek(response, most)
	// net/http leaves a body compressed if the caller has set Accept-Encoding itself.
	if firstValue(response.Header, "Content-Encoding") != "gzip" {
		return string(start)
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(start))
	if err != nil {
		return ""
	}
	text, _ := io.ReadAll(io.LimitReader(unzipped, most)) // the part before an error is still of use
	return string(text)
}

func containsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
