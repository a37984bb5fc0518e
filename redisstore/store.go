// Package redisstore shares limits between processes through Redis 7 or later, or
// Valkey: standalone, behind Sentinel, or as a cluster.
//
// A decision is one script call on Redis's clock, however many limits and keys it
// has, and concurrent callers share a call. A script is never sent twice. When
// Redis is out of reach, a decision waits at most the store's timeout; then a
// [Policy] decides, with a nil error and the decision marked degraded. A wrong
// password or a failing script is no outage, and is returned as an error.
//
// Redis counts in microseconds, so periods are rounded up to a whole one.
package redisstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir"
)

// The defaults.
const (
	DefaultNamespace = "weir"
	DefaultTimeout   = 100 * time.Millisecond
)

// ErrClosed is the error of a decision on a store that has been closed.
var ErrClosed = errors.New("redisstore: the store is closed")

// Option configures a store.
type Option func(*config)

type config struct {
	namespace string
	timeout   time.Duration
	policy    Policy
	hybrid    bool
	logger    *slog.Logger
	now       func() time.Time // only tests replace Redis's clock
}

// WithNamespace sets the prefix of every Redis key. Nodes share limits, and count
// each other, within one namespace.
func WithNamespace(name string) Option { return func(c *config) { c.namespace = name } }

// WithTimeout sets how long a decision may wait for Redis.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithPolicy sets what decides during an outage. The default is [Local].
func WithPolicy(p Policy) Option { return func(c *config) { c.policy = p } }

// WithLogger sets where outages and recoveries are logged. The default is [slog.Default].
func WithLogger(l *slog.Logger) Option { return func(c *config) { c.logger = l } }

// Hybrid lets a node decide locally and report in the background. A node holds at
// most 2% of a limit unreported for each key, and past that asks Redis; so a fleet
// overshoots by at most nodes × 2%, and limits under 50 stay exact, as do leaky
// buckets. Several claims are no longer charged atomically across the fleet, and
// RetryAfter can be an estimate. [Store.Close] reports what is left.
func Hybrid() Option { return func(c *config) { c.hybrid = true } }

func newConfig(options []Option) (config, error) {
	c := config{namespace: DefaultNamespace, timeout: DefaultTimeout, policy: Local, logger: slog.Default()}
	for _, option := range options {
		option(&c)
	}
	switch {
	case c.namespace == "" || strings.ContainsAny(c.namespace, "{}"):
		return c, fmt.Errorf("redisstore: namespace %q is empty or has a brace, which would pin every key to one slot; choose another", c.namespace)
	case c.timeout <= 0:
		return c, fmt.Errorf("redisstore: timeout %v is not positive; the default is %v", c.timeout, DefaultTimeout)
	case c.policy != Local && c.policy != Allow && c.policy != Refuse:
		return c, fmt.Errorf("redisstore: unknown outage policy %q; use local, allow or refuse", c.policy)
	}
	return c, nil
}

// Store is a [weir.Store] on Redis. It is safe for concurrent use, and must be closed.
type Store struct {
	config
	link     atomic.Pointer[link]
	fallback *weir.Memory
	leases   *leases // in hybrid mode
	census   census

	closed  atomic.Bool
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open connects to a URL:
//
//	redis://user:password@host:6379/0      also rediss:// for TLS, and unix://
//	redis://host:7000?addr=host:7001       a cluster, which is also recognised from one address
//	redis://host:26379?master_name=main&addr=host2:26379&password=…   Sentinel
//
// Other parameters are those of go-redis. Open fails if Redis refuses the password
// or the scripts. If Redis cannot be reached it succeeds, and decisions are
// degraded until it can.
func Open(ctx context.Context, url string, options ...Option) (*Store, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	l, err := dial(url, c.patience())
	if err != nil {
		return nil, err
	}
	return start(ctx, c, l)
}

// New is [Open] for a client of your own: a *redis.Client or a *redis.ClusterClient.
// Its retries and timeouts do not affect decisions, and the store does not close it.
func New(client redis.UniversalClient, options ...Option) (*Store, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	l, err := borrow(client, c.patience())
	if err != nil {
		return nil, err
	}
	return start(context.Background(), c, l)
}

// patience bounds what no caller waits for, such as a probe or a TLS handshake.
func (c config) patience() time.Duration { return max(c.timeout, 500*time.Millisecond) }

// clock is this node's time.
func (c *config) clock() time.Time {
	if c.now != nil {
		return c.now()
	}
	return time.Now()
}

// Decide implements [weir.Store].
func (s *Store) Decide(ctx context.Context, call *weir.Call) error {
	if s.closed.Load() {
		return ErrClosed
	}
	if len(call.Entries) > maxCallEntries {
		return fmt.Errorf("redisstore: %d limits in one decision; the most is %d", len(call.Entries), maxCallEntries)
	}
	if len(call.Entries) == 0 {
		return nil
	}
	if call.Entries[0].Earlier.Degraded { // what the policy charged, the policy gives back
		return s.degrade(ctx, call)
	}
	var err error
	if s.leases != nil {
		err = s.leases.decide(ctx, call)
	} else {
		err = s.exact(ctx, call)
	}
	if isReset := call.Entries[0].Op == weir.OpReset; isReset {
		return errors.Join(err, s.fallback.Decide(ctx, call))
	} else if isOutage(err) {
		return s.degrade(ctx, call)
	}
	return err
}

// exact decides in Redis.
func (s *Store) exact(ctx context.Context, call *weir.Call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.spansSlots(call) {
		return s.acrossSlots(ctx, call)
	}
	deadline, hurried := ctx.Deadline()
	return s.submit(call, nil, !hurried || time.Until(deadline) > s.timeout).wait(ctx, call)
}

// Close reports what hybrid mode still holds, and stops the store. It returns an
// error if usage could not be reported.
func (s *Store) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	s.stop()
	s.running.Wait()
	var err error
	if s.leases != nil {
		err = s.leases.report()
	}
	s.leave()
	return errors.Join(err, s.link.Load().close())
}
