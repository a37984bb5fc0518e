package redisstore

import "time"

// WithClock replaces Redis's clock.
func WithClock(now func() time.Time) Option { return func(c *config) { c.now = now } }

// Flush reports all that hybrid mode holds.
func (s *Store) Flush() error { return s.leases.report() }

// Queued counts the batches that have not left yet.
func (s *Store) Queued() (n int) {
	for _, l := range s.link.Load().lanes.Range {
		l := l.(*lane)
		l.mu.Lock()
		n += len(l.queue)
		l.mu.Unlock()
	}
	return n
}
