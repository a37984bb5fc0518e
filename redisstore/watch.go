package redisstore

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir"
)

const (
	// beat is how often a node says that it is alive, and probes servers that are down.
	beat = 250 * time.Millisecond
	// lifetime is how long a silent node is still counted.
	lifetime = 1500 * time.Millisecond
)

var nodesScript = redis.NewScript(luaSource("nodes"))

// census counts the nodes that share the namespace.
type census struct {
	id    string
	nodes atomic.Int64
	// After a gap the others have yet to report again, so for a while a lower count
	// is not believed. Only the watching goroutine uses these.
	last, doubtUntil time.Time
}

// Nodes is the number of stores last seen in the namespace, this one included.
func (s *Store) Nodes() int { return int(max(s.census.nodes.Load(), 1)) }

// start makes first contact, and keeps watch from then on.
func start(ctx context.Context, c config, l *link) (*Store, error) {
	s := &Store{config: c, fallback: weir.NewMemory(weir.WithClock(c.now))}
	s.link.Store(l)
	s.census.id = rand.Text()
	background, stop := context.WithCancel(context.Background())
	s.stop = stop
	if c.hybrid {
		s.leases = newLeases(s)
		s.running.Go(func() { s.leases.keepReporting(background) })
	}

	first := make(chan error, 1)
	s.running.Go(func() { s.watch(background, first) })
	var err error
	select {
	case err = <-first:
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(2 * c.patience()):
		err = errTimeout
	}
	if isOutage(err) {
		c.logger.Warn("Redis is out of reach; the outage policy decides until it answers", "policy", c.policy, "cause", err)
	} else if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) watch(ctx context.Context, first chan<- error) {
	err := s.round(ctx)
	first <- err
	for ticker := time.NewTicker(beat); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		before, wasReady := err, s.link.Load().ready.Load()
		if err = s.round(ctx); err != nil && !isOutage(err) && (before == nil || isOutage(before)) && ctx.Err() == nil {
			s.logger.Error("Redis refuses this node", "cause", err)
		} else if !wasReady && s.link.Load().ready.Load() {
			s.logger.Info("Redis is back")
		}
	}
}

func (s *Store) round(background context.Context) error {
	ctx, cancel := context.WithTimeout(background, s.patience())
	defer cancel()
	if l := s.link.Load(); !l.ready.Load() {
		if err := classify(s.learnLayout(ctx, l)); err != nil {
			s.link.Load().unready.Store(&err)
			return err
		}
	}
	for _, l := range s.link.Load().lanes.Range {
		if l := l.(*lane); l.startProbe() {
			s.running.Go(func() { l.probe(background) })
		}
	}
	return s.count(ctx)
}

// learnLayout finds out whether the server is part of a cluster and, if so, where
// the slots are.
func (s *Store) learnLayout(ctx context.Context, l *link) error {
	if l.cluster == nil {
		// This needs no more rights than decisions do: a cluster refuses keys in two slots.
		err := l.client.MGet(ctx, s.namespace+":{a}", s.namespace+":{b}").Err()
		_, moved := redis.IsMovedError(err)
		if inCluster := moved || redis.HasErrorPrefix(err, "CROSSSLOT"); inCluster && l.asCluster != nil {
			defer l.close()
			l = l.asCluster()
			s.link.Store(l)
		} else if err != nil {
			return err
		}
	}
	if l.cluster != nil {
		if _, err := l.cluster.MasterForKey(ctx, s.nodesKey()); err != nil {
			return err
		}
	}
	l.ready.Store(true)
	return nil
}

func (s *Store) nodesKey() string { return s.namespace + ":nodes" }

func (s *Store) count(ctx context.Context) error {
	c := &s.census
	n, err := nodesScript.Run(ctx, s.link.Load().client, []string{s.nodesKey()}, c.id, lifetime.Milliseconds()).Int64()
	now := time.Now()
	if err != nil || now.Sub(c.last) > 2*beat {
		c.doubtUntil = now.Add(lifetime)
	}
	if c.last = now; err == nil && (n > c.nodes.Load() || now.After(c.doubtUntil)) {
		c.nodes.Store(n)
	}
	return classify(err)
}

// leave takes this node out of the count, which otherwise drops it after lifetime.
func (s *Store) leave() {
	if l := s.link.Load(); l.ready.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
		defer cancel()
		l.client.ZRem(ctx, s.nodesKey(), s.census.id)
	}
}

// startProbe says whether the lane needs a probe. A cluster's server that no key
// has led to for a while has been replaced, and is forgotten.
func (l *lane) startProbe() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.down() || l.probing {
		return false
	}
	if l.link.cluster != nil && time.Since(l.wanted) > time.Minute {
		l.link.lanes.Delete(l.server)
		return false
	}
	l.probing = true
	return true
}

// probe runs an empty script, which a replica or a full server refuses too. It may
// take its time to connect, but counts only if a decision would have been in time.
func (l *lane) probe(background context.Context) {
	ctx, cancel := context.WithTimeout(background, l.store.patience())
	defer cancel()
	sc, began := newScript(), time.Now()
	runScripts(ctx, l.server, []*script{sc}, &l.store.config)
	if sc.err == nil && time.Since(began) > l.store.timeout {
		sc.err = errTimeout
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.probing = false
	l.observe(sc.err)
}
