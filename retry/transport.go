package retry

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/gate"
)

// Transport is an [http.RoundTripper] that stays inside its servers' quotas. Share
// one between all goroutines that share a quota.
//
// It retries 429 and 503, a 403 that says when to come back, and a connection that
// could not be made. Other failures that may pass (408, 500, 502, 504, a broken
// connection) it retries only for a request that is idempotent or has an
// Idempotency-Key. A body is sent again only if the request has GetBody, as
// [http.NewRequest] gives it for bytes and strings.
//
// When it gives up it returns the last response, unread, and no error.
type Transport struct {
	config
	base  http.RoundTripper
	hosts *hosts
}

// NewTransport wraps base or, if that is nil, [http.DefaultTransport].
func NewTransport(base http.RoundTripper, options ...Option) *Transport {
	if base == nil {
		base = http.DefaultTransport
	}
	return &Transport{newConfig(options), base, newHosts()}
}

// WithClaims has a transport wait for claims before every attempt, retries
// included. On a Redis store, a whole fleet then shares one quota.
func WithClaims(claims func(*http.Request) []weir.Claim) Option {
	return func(c *config) { c.claims = claims }
}

// Settle corrects the claims of the attempt that gave a response, once their actual
// cost is known. It applies to the limiters with the given names or, with none, to all.
func Settle(response *http.Response, actual int64, names ...string) error {
	if response.Request != nil {
		if p, ok := response.Request.Context().Value(claimsKey{}).(*gate.Passage); ok {
			return p.Settle(actual, names)
		}
	}
	return errors.New("retry: the response has no claims to settle; make the transport with retry.WithClaims")
}

type claimsKey struct{}

// CloseIdleConnections passes the call of [http.Client.CloseIdleConnections] on.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, p := r.Context(), t.hosts.enter(r)
	defer t.hosts.leave(p)
	p.budget.call()

	var kept *http.Response // the last response, if all of it has been read
	for attempt := 0; ; attempt++ {
		out, f, last, err := t.prepare(r, p, attempt)
		if err != nil && kept != nil && ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
			return kept, nil
		} else if err != nil {
			return nil, err
		}
		response, err := t.base.RoundTrip(out)
		now := time.Now()
		o := judge(r, response, err, now)
		p.release(f, &o, now, &t.config)
		if response != nil && t.claims != nil {
			response.Request = out
		}
		if !o.retry || last || !replayable(r) {
			return response, err
		}

		paused := p.paused()
		wait, again := t.next(ctx, attempt, max(o.told, paused))
		if !again || o.reason == Failed && !p.budget.retry(now) {
			return response, err
		}
		event := Event{Attempt: attempt, Reason: o.reason, Wait: wait, Request: r, Err: err}
		if kept = nil; err == nil {
			event.Status, kept = response.StatusCode, drain(response)
		}
		t.onRetry(event)
		if o.reason == Failed || wait > max(o.told, paused) { // otherwise it waits in line
			if err := sleep(ctx, wait); err != nil {
				return nil, err
			}
		}
	}
}

func replayable(r *http.Request) bool {
	return r.Body == nil || r.Body == http.NoBody || r.GetBody != nil
}

// prepare waits until an attempt may be sent, and returns its request. The caller's
// own is never changed.
func (t *Transport) prepare(r *http.Request, p *pacer, attempt int) (out *http.Request, f flight, last bool, err error) {
	if out = r; attempt > 0 && r.GetBody != nil {
		out = r.WithContext(r.Context())
		if out.Body, err = r.GetBody(); err != nil {
			return nil, f, false, err
		}
	}
	if t.claims != nil {
		out, err = t.waitForClaims(out, r, p)
	}
	if err == nil {
		f, last, err = p.acquire(r.Context(), t.attempts)
	}
	if err != nil && out.Body != nil {
		out.Body.Close()
	}
	return out, f, last, err
}

// waitForClaims sits out a pause first, so that claims are charged close to the sending.
func (t *Transport) waitForClaims(out, original *http.Request, p *pacer) (*http.Request, error) {
	ctx := out.Context()
	if paused := p.paused(); !inTime(ctx, paused) {
		return out, ErrPaused
	} else if paused > 0 {
		if err := sleep(ctx, paused); err != nil {
			return out, err
		}
	}
	passage, err := gate.Wait(ctx, t.claims(original))
	return out.WithContext(context.WithValue(ctx, claimsKey{}, passage)), err
}

// drain frees a response's connection. It returns the response with its body in
// memory, or nil if the body is large or slow.
func drain(response *http.Response) *http.Response {
	const most, patience = 256 << 10, time.Second
	source := response.Body
	if source == nil {
		return response
	}
	defer source.Close()
	defer time.AfterFunc(patience, func() { source.Close() }).Stop()
	body, err := io.ReadAll(io.LimitReader(source, most))
	if err != nil || len(body) == most {
		return nil
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response
}
