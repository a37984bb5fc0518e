package shed

import "time"

// This file is how the controller starts, before its first round is over.

const (
	// firstLimit holds until a call has succeeded.
	firstLimit     = 256
	firstRoundSize = 8

	// Until then, a queue of an eighth of the limit doubles it after each pause, up to the most. The
	// service may be one whose calls take many seconds.
	coldPause     = 500 * time.Millisecond
	mostColdLimit = 8192
)

// isCold reports whether no round has measured a success yet.
func (c *controller) isCold() bool { return c.uncontended == 0 }

func (c *controller) hasHadSuccess() bool { return c.mean != 0 }

func (c *controller) waitForFirstSuccess(now instant, queued int) {
	if queued == 0 || c.search.stalledSince == 0 {
		c.search.stalledSince = now
	}
	isDue := now.since(c.search.stalledSince) >= coldPause && queued >= c.limit/8
	if isDue && c.limit < mostColdLimit {
		c.search.stalledSince = now
		c.setLevel(2 * c.level)
	}
}

// afterFirstSuccess brings the limit near the load. The first one is for a slow service, and this
// one may be fast.
func (c *controller) afterFirstSuccess(res result) {
	c.mean = res.latency
	c.typical = res.latency
	c.setLevel(max(2*float64(res.endedAs), leastOpenLimit))
}

// afterFirstRound stops the concurrency where it is. The service has never been seen to keep up.
func (c *controller) afterFirstRound(m measurement, running int) {
	c.uncontended = m.latency
	c.recent = m
	c.phase = climbing
	c.search = search{reference: m}
	c.setLevel(float64(max(running, leastOpenLimit)))
}
