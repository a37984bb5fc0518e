package retry

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/weir-go/weir/internal/roundup"
)

// ErrPaused is matched by the error of a request that was not sent, because its
// server had asked for a pause that lasts past its deadline. It matches
// [context.DeadlineExceeded].
var ErrPaused = fmt.Errorf("retry: the server's quota returns after the deadline: %w", context.DeadlineExceeded)

// PausedHeader is set on a response that a [Transport] has made itself, because the
// server had asked for a pause too long to wait for. The request was not sent. The
// status is 429, or 503 if the server's was, and Retry-After has the rest of the pause.
const PausedHeader = "Weir-Paused"

// pause is a time before which nothing may be sent. It only ever moves later.
type pause struct {
	until       time.Time
	unavailable bool // the server answered 503, so no quota is to blame
}

func (p *pause) extend(other pause) {
	if other.until.After(p.until) {
		*p = other
	}
}

// localRefusal is the error with which the scheduler gives up on a pause. The caller
// gets it as a response, because that is where programs and SDKs look for a rate limit.
type localRefusal struct{ pause }

func (localRefusal) Error() string { return "retry: the server has asked for a pause" }

// localRefusalBody has its message where GitHub's and Discord's clients read it, and
// again where OpenAI's, Anthropic's and Stripe's do.
const localRefusalBody = `{"message":%[1]q,"retry_after":%[2]d,"error":{"type":"rate_limit_error","code":"rate_limit_exceeded","message":%[1]q}}`

func (l localRefusal) response(r *http.Request, now time.Time) *http.Response {
	seconds := roundup.Seconds(max(l.until.Sub(now), 1))
	message := fmt.Sprintf("The request was not sent, as the server has asked for a pause. Try again in %d s.", seconds)
	body := fmt.Appendf(nil, localRefusalBody, message, seconds)

	header := http.Header{}
	header.Set(PausedHeader, "1")
	header.Set("Content-Type", "application/json")
	header.Set("Cache-Control", "no-store")
	header.Set("Retry-After", strconv.FormatInt(seconds, 10))
	header.Set("X-Should-Retry", "false")
	status := http.StatusServiceUnavailable
	if !l.unavailable {
		status = http.StatusTooManyRequests
		reset := later(l.until, now).Add(time.Second - 1).Unix()
		header.Set("X-Ratelimit-Remaining", "0")
		header.Set("X-Ratelimit-Reset", strconv.FormatInt(reset, 10))
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", status, http.StatusText(status)),
		StatusCode:    status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        header,
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       r,
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
