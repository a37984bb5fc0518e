package redisstore

import "time"

// WithClock replaces Redis's clock.
func WithClock(now func() time.Time) Option { return func(c *config) { c.now = now } }

// Flush reports all that hybrid mode holds.
func (s *Store) Flush() error { return s.leases.report() }

// Traffic counts the batches that have left, and the calls that have not.
func (s *Store) Traffic() (flying, queued int) {
	for _, l := range s.link.Load().lanes.Range {
		l := l.(*lane)
		l.mu.Lock()
		if flying += l.flying; l.gathering {
			flying--
		}
		for _, b := range l.queue {
			queued += b.calls
		}
		l.mu.Unlock()
	}
	return flying, queued
}
