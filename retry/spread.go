package retry

import (
	"math/rand/v2"
	"time"
)

const (
	widestSpread = 2 * time.Second
	timerSlack   = 2 * time.Millisecond // how late a timer usually is
)

// spread keeps the requests that waited together from leaving together. They leave at
// random gaps over about a tenth of the time that the first of them waited, and over
// about 2 s at most.
//
// Invariant: it spaces only as many requests as were queued when the wait ended.
type spread struct {
	meanGap   time.Duration
	gapsLeft  int
	notBefore time.Time
}

func (s *spread) begin(waited time.Duration, queued int) {
	s.meanGap = min(waited/10, widestSpread) / time.Duration(queued)
	s.gapsLeft = queued - 1
}

// send sets when the next request may follow.
func (s *spread) send(now time.Time) {
	if s.gapsLeft == 0 {
		return
	}
	s.gapsLeft--
	// Counting from the plan, if that is not far behind, keeps late timers from adding up.
	planned := later(s.notBefore, now.Add(-max(s.meanGap, timerSlack)))
	s.notBefore = planned.Add(rand.N(2*s.meanGap + 1))
}
