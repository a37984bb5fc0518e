package redisstore

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/weir-go/weir/internal/fleet"
)

// The defaults.
const (
	DefaultNamespace = "weir"
	DefaultTimeout   = 100 * time.Millisecond
	DefaultMaxBytes  = 128 << 20
)

// Policy is what decides while Redis is out of reach. Under every policy, a cost that
// can never fit is refused, and charges and refunds are reported afterwards.
type Policy string

const (
	// Local has each node spend its share of what it last saw left, and of what returns
	// with time. A share that is not empty admits at least one request that fits what was left.
	Local = Policy(fleet.Local)
	// Allow allows everything. What fitted the limit is reported afterwards.
	Allow = Policy(fleet.Allow)
	// Refuse refuses everything, with a RetryAfter of one second.
	Refuse = Policy(fleet.Refuse)
)

// Option configures a store.
type Option func(*config)

type config struct {
	namespace string
	timeout   time.Duration
	policy    Policy
	hybrid    bool
	nodes     int
	maxBytes  int64
	state     *io.SectionReader
	tls       *tls.Config
	logger    *slog.Logger
	now       func() time.Time // only tests replace Redis's clock
}

// WithNamespace sets the prefix of every Redis key. Nodes share limits, and count
// each other, within one namespace.
func WithNamespace(name string) Option { return func(c *config) { c.namespace = name } }

// WithTimeout sets how long Redis may be silent before the policy decides. Time in
// which callers queue for a Redis that answers, or this process is too busy to read a
// reply, does not count. A context's deadline bounds the whole wait.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithPolicy sets what decides during an outage. The default is [Local].
func WithPolicy(p Policy) Option { return func(c *config) { c.policy = p } }

// WithNodes sets the size of the fleet for a store that has never reached Redis, and so
// has not counted it. If [WithState] has one too, the greater holds. With neither, it is ten.
func WithNodes(n int) Option { return func(c *config) { c.nodes = n } }

// WithMaxBytes caps the memory in which the store remembers keys, at no less than 1 MiB.
// At the cap, keys are forgotten from the limits that fill it: those with the least at
// stake first, and spent ones last.
func WithMaxBytes(n int64) Option { return func(c *config) { c.maxBytes = max(n, 1<<20) } }

// WithState starts the store with what [Store.Save] wrote. Save again as soon as the
// store is open: a second store that starts from the same data would report its usage again.
func WithState(data []byte) Option { return WithStateFrom(bytes.NewReader(data), int64(len(data))) }

// WithStateFrom is [WithState] for size bytes of a file. The store holds little of the
// file at a time, and has finished with it once it is open.
func WithStateFrom(file io.ReaderAt, size int64) Option {
	return func(c *config) {
		if file != nil {
			c.state = io.NewSectionReader(file, 0, size)
		}
	}
}

// WithTLS sets the authorities to trust and the client certificate to present, for a
// rediss:// URL.
func WithTLS(settings *tls.Config) Option { return func(c *config) { c.tls = settings } }

// WithLogger sets where outages and recoveries are logged. The default is [slog.Default].
func WithLogger(l *slog.Logger) Option { return func(c *config) { c.logger = l } }

// Hybrid lets a node decide locally and report in the background. A node holds at
// most 2% of a limit unreported for each key, and past that asks Redis; so a fleet
// overshoots by at most nodes × 2%, and limits under 50 stay exact, as do leaky
// buckets. Several claims are no longer charged atomically across the fleet, and
// RetryAfter can be an estimate. [Store.Close] reports what is left.
func Hybrid() Option { return func(c *config) { c.hybrid = true } }

func newConfig(options []Option) (*config, error) {
	c := &config{namespace: DefaultNamespace, timeout: DefaultTimeout, policy: Local, maxBytes: DefaultMaxBytes}
	for _, option := range options {
		if option != nil {
			option(c)
		}
	}
	if c.logger == nil {
		c.logger = slog.Default()
	}
	const mostNodes = 1_000_000
	switch {
	case c.namespace == "" || strings.ContainsAny(c.namespace, "{}"):
		return nil, fmt.Errorf("redisstore: namespace %q is empty or has a brace, which would pin every key to one slot; choose another", c.namespace)
	case c.timeout <= 0:
		return nil, fmt.Errorf("redisstore: timeout %v is not positive; the default is %v", c.timeout, DefaultTimeout)
	case c.policy != Local && c.policy != Allow && c.policy != Refuse:
		return nil, fmt.Errorf("redisstore: unknown outage policy %q; use local, allow or refuse", c.policy)
	case c.nodes < 0 || c.nodes > mostNodes:
		return nil, fmt.Errorf("redisstore: a fleet of %d nodes is out of range; use 1 to %d", c.nodes, mostNodes)
	}
	return c, nil
}

func (c *config) forFleet() fleet.Config {
	return fleet.Config{
		Name: "Redis", Timeout: c.timeout, Policy: fleet.Policy(c.policy), Hybrid: c.hybrid, Nodes: c.nodes,
		MaxBytes: c.maxBytes, Logger: c.logger, Scope: c.namespace, State: c.state, Now: c.now,
	}
}

func (c *config) patience() time.Duration { return fleet.Patience(c.timeout) }

// clock is this node's time.
func (c *config) clock() time.Time {
	if c.now != nil {
		return c.now()
	}
	return time.Now()
}
