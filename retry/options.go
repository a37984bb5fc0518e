package retry

import (
	"context"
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

// Option configures [Do] or [NewTransport].
type Option func(*config)

// WithBackoff sets the base and the cap.
func WithBackoff(b Backoff) Option { return func(c *config) { c.backoff = b } }

// WithAttempts sets how often a call is tried in all.
func WithAttempts(n int) Option { return func(c *config) { c.attempts = max(n, 1) } }

// WithMaxWait sets the longest wait that a server may ask for. If it asks for more,
// its answer is returned at once, and a [Transport] refuses further calls on that
// quota itself until the rest of the wait is short enough.
func WithMaxWait(d time.Duration) Option { return func(c *config) { c.maxWait = d } }

// WithScope has a transport ask which quota a request counts against. Requests to one
// host with the same name share one quota, whatever their credentials, paths and
// models. For a request whose name is empty, the transport finds the quota itself.
func WithScope(name func(*http.Request) string) Option {
	return func(c *config) { c.scope = name }
}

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

type config struct {
	backoff  Backoff
	attempts int
	maxWait  time.Duration
	onRetry  func(Event)
	scope    func(*http.Request) string
	claims   func(*http.Request) []weir.Claim
}

func newConfig(options []Option) config {
	c := config{attempts: DefaultAttempts, maxWait: DefaultMaxWait, onRetry: func(Event) {}}
	for _, option := range options {
		option(&c)
	}
	return c
}

// nextWait is the wait before another attempt, and whether there is to be one.
func (c *config) nextWait(ctx context.Context, attempt int, retryAfter time.Duration) (time.Duration, bool) {
	backoff := min(c.backoff.Delay(attempt, 0), c.maxWait)
	wait := max(backoff, retryAfter)
	if attempt+1 >= c.attempts || wait > c.maxWait || ctx.Err() != nil {
		return wait, false
	}
	deadline, hasDeadline := ctx.Deadline()
	return wait, !hasDeadline || wait < time.Until(deadline)
}

// believable caps a server's wait, so that one absurd header cannot stop a transport for good.
func (c *config) believable(wait time.Duration) time.Duration {
	const longest = 24 * time.Hour
	return min(wait, max(longest, c.maxWait))
}
