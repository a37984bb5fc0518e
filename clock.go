package weir

import (
	"sync"
	"time"

	"github.com/weir-go/weir/internal/table"
)

// clock counts monotonic time from a wall-clock anchor, so that windows line up
// with the calendar and no later change of the system's time can move them.
type clock struct {
	anchor     time.Time
	anchorUnix int64
	custom     *customClock
}

// customClock is a user's clock, held from running backwards.
type customClock struct {
	now   func() time.Time
	epoch int64 // the Unix second that is time 0

	mu     sync.Mutex
	latest int64

	// Timers keep real time, so callers drive the sweeps of this clock's.
	sweptAt    int64
	sinceSweep int // calls
	sweepFrom  int
}

func newClock(now func() time.Time) clock {
	if now == nil {
		anchor := time.Now()
		return clock{anchor: anchor, anchorUnix: anchor.UnixNano()}
	}
	// A clock may start before 1970, such as at the zero Time.
	return clock{custom: &customClock{now: now, epoch: min(now().Unix(), 0)}}
}

// now also returns how far a custom clock is behind the store's time.
func (m *Memory) now() (now int64, lag time.Duration) {
	if m.clock.custom != nil {
		return m.clock.custom.read(m.table)
	}
	return m.clock.system(), 0
}

// system reads one clock, where time.Now would read two.
func (c *clock) system() int64 { return c.anchorUnix + int64(time.Since(c.anchor)) }

// background is the time for sweeps, which must not call a user's clock.
func (c *clock) background() int64 {
	if c.custom == nil {
		return c.system()
	}
	c.custom.mu.Lock()
	defer c.custom.mu.Unlock()
	return c.custom.latest
}

// skipTo keeps the time of a store that is not in use yet from being before t.
func (c *clock) skipTo(t int64) {
	if c.custom != nil {
		c.custom.latest = max(c.custom.latest, t)
	} else if now := c.system(); now < t {
		c.anchorUnix += t - now
	}
}

// latestTime, in the year 2255, leaves room for the longest window within an int64.
const latestTime = 9e18

func (c *customClock) read(t *table.Table) (now int64, lag time.Duration) {
	clock := c.now()
	reading := max(min(clock.Unix()-c.epoch, latestTime/1e9), 0)*1e9 + int64(clock.Nanosecond())
	c.mu.Lock()
	c.latest = max(c.latest, reading)
	now = c.latest

	// A small table is left to the timer: a replay would free and remake it all the time.
	const callsPerSweep, entriesPerCall, small = 1024, 32 << 10, 256 << 10
	if c.sinceSweep++; c.sweepFrom > 0 || c.sinceSweep >= callsPerSweep && now-c.sweptAt >= int64(time.Second) && t.Bytes() > small {
		c.sweepFrom = t.Sweep(now, c.sweepFrom, entriesPerCall) % table.Shards
		c.sweptAt, c.sinceSweep = now, 0
	}
	c.mu.Unlock()
	return now, time.Duration(now - reading)
}
