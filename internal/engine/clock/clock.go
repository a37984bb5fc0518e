// Package clock keeps the time of a store on a machine that may sleep, and whose wall
// clock may be set in either direction.
package clock

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// checkEvery is how long a comparison with the wall clock is trusted.
	checkEvery = 50 * time.Microsecond

	// tolerance is the least difference that counts as a step of the wall clock. It is
	// well above the tick of any system's clock.
	tolerance = int64(100 * time.Millisecond)
)

// Steady is a time in Unix nanoseconds that never runs backwards and never stands still.
//
// It counts monotonic time, which is cheap to read but stops while the machine sleeps.
// Every so often it compares itself with the wall clock, which leaves it in one of two states:
//
//	in step  the lead is 0; if the wall clock was ahead, the steady time has jumped to it
//	leading  the wall clock has been set back, and the steady time runs on, ahead by the lead
//
// The invariant is that the steady time less the lead is the wall clock's time, within the
// tolerance. A step forward uses up the lead first: after the wall clock has gone back by an
// hour and then forward by 61 minutes, the steady time jumps by one minute.
//
// It is safe for concurrent use, and must not be copied.
type Steady struct {
	anchor  time.Time
	offset  atomic.Int64 // the steady time at the anchor
	checkAt atomic.Int64 // the time since the anchor from which the next comparison is due

	mu     sync.Mutex
	lead   int64
	wall   func() time.Time
	onLead func(lead int64)
}

// Start sets the clock going. It reads the wall clock from wall, and calls onLead with
// each new lead.
func (c *Steady) Start(wall func() time.Time, onLead func(lead int64)) {
	c.wall = wall
	c.onLead = onLead
	c.anchor = time.Now()
	c.offset.Store(wall().UnixNano())
}

// Now is the steady time.
func (c *Steady) Now() int64 {
	elapsed := c.Elapsed()
	if int64(elapsed) >= c.checkAt.Load() {
		c.followWall()
	}
	return c.offset.Load() + int64(elapsed)
}

// Elapsed is the monotonic time since the start.
func (c *Steady) Elapsed() time.Duration { return time.Since(c.anchor) }

// At is the steady time for a fresh result of [Steady.Elapsed], or 0 if [Steady.Now] must
// be asked instead. Unlike Now, these two are small enough to be inlined.
func (c *Steady) At(elapsed time.Duration) int64 {
	if int64(elapsed) >= c.checkAt.Load() {
		return 0
	}
	return c.offset.Load() + int64(elapsed)
}

// SkipTo keeps the time from being before t.
func (c *Steady) SkipTo(t int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	behind := t - (c.offset.Load() + int64(c.Elapsed()))
	if behind > 0 {
		c.offset.Add(behind)
		c.checkAt.Store(0) // The next reading then finds the new lead.
	}
}

// followWall compares the steady time with the wall clock, and takes up any step of that.
func (c *Steady) followWall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.Elapsed()
	wall := c.wall().UnixNano()
	after := c.Elapsed()
	if int64(after-before) > tolerance/4 {
		return // This goroutine was held up between the readings, so they cannot be compared.
	}

	lead := c.offset.Load() + int64(after) - wall
	wallHasStepped := lead > c.lead+tolerance || lead < c.lead-tolerance
	if wallHasStepped {
		wallAheadBy := max(-lead, 0)
		c.offset.Add(wallAheadBy)
		c.lead = max(lead, 0)
		c.onLead(c.lead)
	}
	c.checkAt.Store(int64(after + checkEvery))
}
