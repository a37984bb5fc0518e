package retry

import (
	"net/http"
	"strings"
	"time"
)

// outcome is what one attempt says about the next, and about the requests beside it.
type outcome struct {
	status    int    // 0 if there was no response
	reason    Reason // empty if the server gave its real answer
	progress  progress
	retry     bool // it is safe, and wanted, to send the request again
	permanent bool // it was refused, and no wait will change that

	retryAfter  time.Duration // the wait that the server asked for, or 0
	escalating  bool          // that wait doubles with each refusal in a row
	accountWide bool          // the refusal is for every quota of the account
	quota       quota
	label       label
}

// progress is how far an attempt got.
type progress uint8

const (
	mayHaveRun progress = iota
	turnedAway          // a server answered without doing the work
	neverSent
)

// pausesOthers reports whether the outcome tells other requests to wait as well.
func (o *outcome) pausesOthers() bool {
	if o.reason != Refused {
		return false
	}
	return o.retry || o.retryAfter > 0
}

// Cloudflare sends the first five about the server behind it, and Anthropic the last.
const (
	statusOriginError       = 520
	statusOriginDown        = 521 // it refused the connection
	statusOriginUnanswered  = 522 // before the request was sent to it, or after
	statusOriginUnreachable = 523
	statusOriginTimeout     = 524
	statusOverloaded        = 529
)

// secondaryLimitWait is what GitHub asks for after a secondary limit that names no time.
const secondaryLimitWait = time.Minute

// announcesRefusal reports whether the head of a response may be a request to stop,
// and so whether others should wait while its body is read.
func announcesRefusal(response *http.Response) bool {
	if response.StatusCode == http.StatusForbidden {
		fromGitHub := response.Header["X-Github-Request-Id"] != nil || response.Header["X-Ratelimit-Resource"] != nil
		return fromGitHub || response.Header["Retry-After"] != nil
	}
	return response.StatusCode == http.StatusTooManyRequests
}

func classifyResponse(r *http.Request, response *http.Response, now time.Time) outcome {
	status := response.StatusCode
	head := responseHead{header: response.Header, received: now, refusing: canRefuse(status)}
	o := outcome{status: status}
	o.quota, o.label = head.quota()
	if status < http.StatusBadRequest {
		if o.label.convention == byResource {
			o.readGitHubSuccess(r, head)
		}
		return o
	}

	retryAfter, invitesRetry := head.retryAfter()
	o.retryAfter = retryAfter
	switch status {
	case http.StatusTooManyRequests:
		o.refuseByLimit(head, explain(response))
	case http.StatusForbidden:
		why := explain(response)
		if retryAfter > 0 || why.secondaryLimit || o.isSpentQuota(r, head, why) {
			o.refuseByLimit(head, why)
		}
	case http.StatusServiceUnavailable:
		// A bare 503 is also what a timeout in front of a running handler looks like.
		switch {
		case isShed(head, retryAfter):
			o.fail(r, turnedAway)
		case invitesRetry:
			o.refuse()
		default:
			o.fail(r, mayHaveRun)
		}
	case statusOverloaded:
		if invitesRetry {
			o.refuse()
		} else {
			o.fail(r, turnedAway)
		}
	case statusOriginDown, statusOriginUnreachable:
		o.fail(r, turnedAway)
	case http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout,
		statusOriginError, statusOriginUnanswered, statusOriginTimeout:
		o.fail(r, mayHaveRun)
	}
	o.obeyShouldRetry(head)
	return o
}

// isShed reports whether a 503 has the form that Weir gives it under overload. Such a server chooses
// among requests and goes on serving the rest, so the answer is no reason to pause other calls.
func isShed(head responseHead, retryAfter time.Duration) bool {
	return retryAfter == time.Second && strings.HasPrefix(head.first("Content-Type"), "application/problem+json")
}

func canRefuse(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusForbidden || status == http.StatusServiceUnavailable
}

// fail allows a retry only if that cannot have the request's effect twice.
func (o *outcome) fail(r *http.Request, got progress) {
	o.reason = Failed
	o.progress = got
	o.retry = got != mayHaveRun || idempotent(r)
}

func (o *outcome) refuse() {
	o.reason = Refused
	o.progress = turnedAway
	o.retry = true
	if o.retryAfter == 0 && o.quota.spent() {
		o.retryAfter = o.quota.reset
	}
}

func (o *outcome) refuseByLimit(head responseHead, why explanation) {
	if o.retryAfter == 0 {
		o.retryAfter = why.retryAfter
	}
	o.refuse()
	o.accountWide = why.global || head.isGlobalLimit()

	// When GitHub refuses with quota left, it is by one of its secondary limits.
	refusedWithQuotaLeft := o.label.convention == byResource && o.quota.remaining > 0
	if why.secondaryLimit || refusedWithQuotaLeft {
		o.accountWide = true
		if o.retryAfter == 0 {
			o.retryAfter = secondaryLimitWait
			o.escalating = true
		}
	}
	if why.neverFits || why.outOfCredit {
		o.permanent = true
		o.retry = false
	}
	if why.neverFits { // smaller requests can go on
		o.retryAfter = 0
	}
}

// readGitHubSuccess covers the two successes that do not mean what they seem to.
func (o *outcome) readGitHubSuccess(r *http.Request, head responseHead) {
	if isGitHubQuotaStatus(r.URL.Path) {
		o.quota = quota{} // its headers describe a quota that does not limit it
	}
	retryAfter, _ := head.retryAfter()
	if o.label.name == graphQLResource && retryAfter > 0 {
		// This is a secondary limit. Part of the query may have run, so it is not retried.
		o.reason = Refused
		o.retryAfter = retryAfter
		o.accountWide = true
	}
}

// isSpentQuota reports whether a 403 is a refusal in GitHub's style. The last request
// that a quota allows says "0 left" too, and its application may have run and answered 403.
func (o *outcome) isSpentQuota(r *http.Request, head responseHead, why explanation) bool {
	if !o.quota.spent() || o.quota.reset == 0 || head.first("X-Ratelimit-Remaining") == "" {
		return false
	}
	if why.otherCause {
		return false
	}
	return o.label.convention == byResource || idempotent(r)
}

// obeyShouldRetry gives the last word to a server that knows whether a retry is safe.
func (o *outcome) obeyShouldRetry(head responseHead) {
	for _, name := range [...]string{"X-Should-Retry", "Stripe-Should-Retry"} {
		switch head.first(name) {
		case "true":
			o.retry = !o.permanent
			if o.reason == "" {
				o.reason = Failed
			}
		case "false":
			o.retry = false
			return
		}
	}
}

func idempotent(r *http.Request) bool {
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return hasIdempotencyKey(r, "Idempotency-Key") || hasIdempotencyKey(r, "X-Idempotency-Key")
}

// hasIdempotencyKey does not count a blank key, which no server can recognise again. As
// in net/http, an entry with no values marks a request as idempotent and is not sent.
func hasIdempotencyKey(r *http.Request, name string) bool {
	values, present := r.Header[name]
	if len(values) == 0 {
		return present
	}
	return firstValue(r.Header, name) != ""
}
