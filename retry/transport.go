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
// included. On a Redis store, a whole fleet then shares one quota. An attempt
// that the server refuses did no work, and keeps a cost of at most 1 of each claim.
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
			if response.Request = out; o.reason == Refused {
				_ = out.Context().Value(claimsKey{}).(*gate.Passage).Reduce(1) // if that fails, too much stays charged
			}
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
	if t.claims == nil {
		f, last, err = p.acquire(r.Context(), t.attempts)
	} else {
		var passage *gate.Passage
		passage, f, last, err = t.claim(r, p)
		out = out.WithContext(context.WithValue(r.Context(), claimsKey{}, passage))
	}
	if err != nil && out.Body != nil {
		out.Body.Close()
	}
	return out, f, last, err
}

// claim waits for the claims and then for the pacer. If the pacer holds the request
// back, the claims are made again: they must count from when it really leaves.
func (t *Transport) claim(r *http.Request, p *pacer) (passage *gate.Passage, f flight, last bool, err error) {
	ctx, claims := r.Context(), t.claims(r)
	if passage, err = gate.Wait(ctx, claims); err != nil {
		return passage, f, false, err
	}
	claimed := time.Now()
	if f, last, err = p.acquire(ctx, t.attempts); err == nil && time.Since(claimed) < probeGap {
		return passage, f, last, nil
	}
	if failure := passage.Settle(0, nil); err != nil {
		return passage, f, last, errors.Join(err, failure)
	}
	if passage, err = gate.Wait(ctx, claims); err == nil {
		if err = sleep(ctx, p.paused()); err != nil {
			_ = passage.Settle(0, nil) // ctx's error matters more
		}
	}
	if err != nil {
		p.release(f, &outcome{reason: Failed}, time.Now(), &t.config)
	}
	return passage, f, last, err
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
