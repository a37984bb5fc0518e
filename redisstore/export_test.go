package redisstore

import (
	"context"
	"time"

	"github.com/weir-go/weir/internal/fleet"
)

// WithClock replaces Redis's clock.
func WithClock(now func() time.Time) Option { return func(c *config) { c.now = now } }

// OpenWithoutHeartbeats opens a store that takes itself for the only node, and so writes
// nothing to Redis unless it is asked to.
func OpenWithoutHeartbeats(url string, options ...Option) (*Store, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	l, err := dial(url, c)
	if err != nil {
		return nil, err
	}
	b := newBackend(c, l)
	b.layout.Store(int32(oneServer))
	f, err := fleet.Start(context.Background(), onlyNode{b}, c.forFleet())
	return &Store{fleet: f, backend: b}, err
}

type onlyNode struct{ *backend }

func (onlyNode) Connect(context.Context) error { return nil }

func (n onlyNode) Announce(context.Context, string, time.Duration) (fleet.NodeCount, error) {
	return fleet.NodeCount{Nodes: 1, Server: n.only}, nil
}

// Flush reports all that the store holds.
func (s *Store) Flush() error { return s.fleet.Report(context.Background()) }

// FollowsSlots reports whether the store has taken its server for a cluster.
func (s *Store) FollowsSlots() bool { return layout(s.backend.layout.Load()) == cluster }
