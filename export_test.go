package weir

import "time"

// WithWallClock replaces the machine's wall clock, and leaves its monotonic one alone.
func WithWallClock(wall func() time.Time) MemoryOption {
	return func(c *memoryConfig) { c.wall = wall }
}
