package retry

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// Transport is an [http.RoundTripper] that stays inside its servers' quotas. Share
// one between all goroutines that share a quota.
//
// It retries any request that cannot have run: one that a rate limit refused, or whose
// connection could not be made. After a failure that leaves this open, such as a bare
// 503 or a broken connection, it retries only a request that is idempotent or has an
// Idempotency-Key. A body is sent again only if the request has GetBody, as
// [http.NewRequest] gives it for bytes and strings. When it gives up, it returns the
// last response with its whole body, and no error.
//
// While a server has asked for a pause, nothing is sent on that quota. A request waits
// for the end of the pause if it can. If the pause is longer than [WithMaxWait] allows,
// the transport answers it with a response that has the [PausedHeader]. If the pause
// passes the request's deadline, the request fails with [ErrPaused].
//
// Requests that wait go by the priority of their context, which
// [github.com/weir-go/weir.WithPriority] sets, and then in order of arrival.
type Transport struct {
	config    config
	base      http.RoundTripper
	scheduler scheduler
}

// NewTransport wraps base or, if that is nil, [http.DefaultTransport].
func NewTransport(base http.RoundTripper, options ...Option) *Transport {
	if base == nil {
		base = http.DefaultTransport
	}
	t := &Transport{config: newConfig(options), base: base}
	t.scheduler.config = &t.config
	return t
}

// CloseIdleConnections passes the call of [http.Client.CloseIdleConnections] on.
func (t *Transport) CloseIdleConnections() {
	base, ok := t.base.(interface{ CloseIdleConnections() })
	if ok {
		base.CloseIdleConnections()
	}
}

// RoundTrip implements [http.RoundTripper]. It does not change the request.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	first, route, err := describe(r, t.config.scope)
	if err != nil {
		return nil, err
	}
	c := t.scheduler.begin(ctx, route)
	defer t.scheduler.end(c)

	var previous *http.Response // the last attempt's, if all of its body is in memory
	for attempt := 0; ; attempt++ {
		out, err := requestFor(attempt, first)
		if err != nil {
			return nil, err
		}
		charge, err := t.admit(r, c)
		if err != nil {
			closeBody(out)
			return answerUnsent(r, previous, err)
		}
		response, o, err := t.send(out, c, charge)

		wait, again := t.planRetry(r, c, attempt, &o)
		if !again {
			retriesUsedUp := attempt > 0 && attempt+1 == t.config.attempts
			if o.permanent || retriesUsedUp {
				stopSDKRetries(r, response)
			}
			return response, err
		}
		event := Event{Attempt: attempt, Reason: o.reason, Wait: wait, Status: o.status, Request: r, Err: err}
		previous = drain(response)
		t.config.onRetry(event)
		// A refused call spends a pause in the queue, where it keeps its place.
		if o.reason == Failed || wait > o.retryAfter {
			if err := sleep(ctx, wait); err != nil {
				return nil, err
			}
		}
	}
}

// send makes one attempt, and reports its outcome to the scheduler and the claims.
func (t *Transport) send(out *http.Request, c *call, charge charge) (*http.Response, outcome, error) {
	defer charge.release()
	out = charge.attach(out)
	response, err := t.base.RoundTrip(out)

	var o outcome
	if err != nil {
		o = classifyError(out, err)
	} else {
		if announcesRefusal(response) {
			t.scheduler.suspend(c)
		}
		o = classifyResponse(out, response, time.Now())
		charge.expose(response, out)
	}
	pause := t.scheduler.finish(c, &o)
	o.retryAfter = max(o.retryAfter, pause)
	charge.correct(&o)
	charge.holdUntilRead(out.Context(), response)
	return response, o, err
}

// planRetry is the wait before another attempt, and whether there is to be one.
func (t *Transport) planRetry(r *http.Request, c *call, attempt int, o *outcome) (time.Duration, bool) {
	if !o.retry || !replayable(r) {
		return 0, false
	}
	wait, again := t.config.nextWait(r.Context(), attempt, o.retryAfter)
	if again && o.reason == Failed {
		again = t.scheduler.spendRetry(c)
	}
	return wait, again
}

// answerUnsent is the result of a call whose next attempt was not admitted.
func answerUnsent(r *http.Request, previous *http.Response, err error) (*http.Response, error) {
	if r.Context().Err() != nil {
		return nil, err
	}
	refusal, refusedLocally := errors.AsType[localRefusal](err)
	noTimeToWait := refusedLocally || errors.Is(err, context.DeadlineExceeded)
	switch {
	case noTimeToWait && previous != nil:
		stopSDKRetries(r, previous)
		return previous, nil
	case refusedLocally:
		return refusal.response(r, time.Now()), nil
	default:
		return nil, err
	}
}

// stopSDKRetries keeps an SDK above the transport from starting the attempts over, when
// they are used up or futile. OpenAI's and Anthropic's SDKs count their own retries in
// a request header, and obey X-Should-Retry.
func stopSDKRetries(r *http.Request, response *http.Response) {
	if response == nil || response.StatusCode < http.StatusBadRequest {
		return
	}
	if r.Header["X-Stainless-Retry-Count"] != nil && response.Header != nil {
		response.Header.Set("X-Should-Retry", "false")
	}
}

func replayable(r *http.Request) bool {
	return r.Body == nil || r.Body == http.NoBody || r.GetBody != nil
}

// requestFor gives each attempt after the first a body of its own.
func requestFor(attempt int, first *http.Request) (*http.Request, error) {
	if attempt == 0 || first.GetBody == nil {
		return first, nil
	}
	body, err := first.GetBody()
	if err != nil {
		return nil, err
	}
	return withBody(first, body), nil
}
