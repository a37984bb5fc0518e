package shed

import "time"

// instant is a time in Unix nanoseconds that never runs backwards. 0 is no time.
type instant int64

func (t instant) add(d time.Duration) instant   { return t + instant(d) }
func (t instant) since(u instant) time.Duration { return time.Duration(t - u) }

// clock counts monotonic time from a reading of the wall clock, so that the probes of several
// processes fall together.
type clock struct {
	anchor     time.Time
	anchorUnix instant
}

func newClock() clock {
	now := time.Now()
	return clock{anchor: now, anchorUnix: instant(now.UnixNano())}
}

func (c *clock) now() instant { return c.anchorUnix.add(time.Since(c.anchor)) }
