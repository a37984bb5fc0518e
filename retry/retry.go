// Package retry is the calling side of a rate limit.
//
// [NewTransport] makes an HTTP client stay inside a server's quota: it learns the
// quota from response headers, holds its goroutines back before the server has to
// refuse, and retries what is safe to retry. [Do] is a retry loop for other calls,
// and [Delay] the backoff that both use.
package retry

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/weir-go/weir"
)

// The defaults.
const (
	DefaultBase     = 500 * time.Millisecond
	DefaultCap      = 30 * time.Second
	DefaultAttempts = 6
	DefaultMaxWait  = 5 * time.Minute
)

// Backoff is exponential, with full jitter. A field that is not positive has its default.
type Backoff struct{ Base, Cap time.Duration }

// Delay is [Backoff.Delay] with the defaults.
func Delay(attempt int, retryAfter time.Duration) time.Duration {
	return Backoff{}.Delay(attempt, retryAfter)
}

// Delay is how long to wait after a failed attempt, counted from 0: a random time up
// to min(Cap, Base × 2^attempt), and never less than retryAfter.
func (b Backoff) Delay(attempt int, retryAfter time.Duration) time.Duration {
	return max(retryAfter, rand.N(b.ceiling(attempt)))
}

func (b Backoff) ceiling(attempt int) time.Duration {
	base, limit := cmp.Or(max(b.Base, 0), DefaultBase), cmp.Or(max(b.Cap, 0), DefaultCap)
	if attempt = max(attempt, 0); base > limit>>attempt {
		return limit
	}
	return base << attempt
}

// Option configures [Do] or [NewTransport].
type Option func(*config)

type config struct {
	backoff  Backoff
	attempts int
	maxWait  time.Duration
	onRetry  func(Event)
	claims   func(*http.Request) []weir.Claim
}

func newConfig(options []Option) config {
	c := config{attempts: DefaultAttempts, maxWait: DefaultMaxWait, onRetry: func(Event) {}}
	for _, option := range options {
		option(&c)
	}
	return c
}

// WithBackoff sets the base and the cap.
func WithBackoff(b Backoff) Option { return func(c *config) { c.backoff = b } }

// WithAttempts sets how often a call is tried in all.
func WithAttempts(n int) Option { return func(c *config) { c.attempts = max(n, 1) } }

// WithMaxWait sets the longest wait that a server may ask for. If it asks for
// more, its answer is returned at once.
func WithMaxWait(d time.Duration) Option { return func(c *config) { c.maxWait = d } }

// OnRetry is called before the wait for each retry.
func OnRetry(hook func(Event)) Option { return func(c *config) { c.onRetry = hook } }

// Reason is why a call is retried.
type Reason string

// The reasons.
const (
	Refused Reason = "refused" // by a rate limit, or by a server that said when to come back
	Failed  Reason = "failed"  // with an error or a status that may pass
)

// Event describes a retry.
type Event struct {
	Attempt int // the one that has just ended, counted from 0
	Reason  Reason
	Wait    time.Duration // at least

	Request *http.Request // nil in Do
	Status  int           // 0 if there was no response
	Err     error
}

// next is the wait before another attempt, if there is to be one.
func (c *config) next(ctx context.Context, attempt int, told time.Duration) (time.Duration, bool) {
	wait := max(min(c.backoff.Delay(attempt, 0), c.maxWait), told)
	return wait, attempt+1 < c.attempts && wait <= c.maxWait && ctx.Err() == nil && inTime(ctx, wait)
}

func inTime(ctx context.Context, wait time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return !ok || wait < time.Until(deadline)
}

func sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
	return ctx.Err()
}

// advice is an error that says when to try again. weir.Never means not at all.
type advice struct {
	error
	wait time.Duration
}

func (a advice) Unwrap() error { return a.error }

// After marks an error so that [Do] waits at least that long. It keeps nil nil.
func After(wait time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return advice{err, wait}
}

// Permanent marks an error so that [Do] returns it at once. It keeps nil nil.
func Permanent(err error) error { return After(weir.Never, err) }

// Do calls f until it succeeds, and backs off in between. It returns the last error
// when the attempts run out, or when the wait would be too long or pass ctx's
// deadline. If ctx ends during a wait, that error is joined to it.
func Do(ctx context.Context, f func(context.Context) error, options ...Option) error {
	c := newConfig(options)
	if err := ctx.Err(); err != nil {
		return err
	}
	for attempt := 0; ; attempt++ {
		err := f(ctx)
		advised, isAdvice := errors.AsType[advice](err)
		wait, again := c.next(ctx, attempt, advised.wait)
		if err == nil || !again || wait == weir.Never {
			return err
		}
		event := Event{Attempt: attempt, Reason: Failed, Wait: wait, Err: err}
		if isAdvice {
			event.Reason = Refused
		}
		c.onRetry(event)
		if cause := sleep(ctx, wait); cause != nil {
			return errors.Join(cause, err)
		}
	}
}
