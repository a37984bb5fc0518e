package fleet

import (
	"sync/atomic"
	"time"
)

// clock estimates the store's time as the node's monotonic time plus a skew.
type clock struct {
	custom     func() time.Time
	anchor     time.Time
	anchorUnix int64
	skew       atomic.Int64 // that of the server which answered last
}

func (c *clock) init(custom func() time.Time) {
	c.custom = custom
	c.anchor = time.Now()
	c.anchorUnix = c.anchor.UnixNano()
}

// local is the node's own time.
func (c *clock) local() int64 {
	if c.custom != nil {
		return c.custom().UnixNano()
	}
	return c.anchorUnix + int64(time.Since(c.anchor))
}

func (c *clock) now() int64 { return c.local() + c.skew.Load() }

// skewFromWall is the skew for a process that starts now. That process counts from the
// wall clock, which a sleep or a step may have parted from this one's own time.
func (c *clock) skewFromWall() int64 {
	if c.custom != nil {
		return c.skew.Load()
	}
	wall := time.Now()
	local := c.anchorUnix + int64(wall.Sub(c.anchor))
	return local + c.skew.Load() - wall.UnixNano()
}

// correctSkew moves an estimate no further than a reply proves it wrong. The server
// read its clock between the local times sent and received, so a reply that was slow,
// or was read late by a busy process, leaves a good estimate alone.
func correctSkew(skew, serverTime, sent, received int64) int64 {
	return min(max(skew, serverTime-received), serverTime-sent)
}
