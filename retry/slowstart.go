package retry

import (
	"math/bits"
	"time"
)

const (
	initialInFlight  = 4
	doublingInterval = 200 * time.Millisecond
	longestSlowStart = time.Second
)

// slowStart keeps a crowd from rushing a server that has not yet said what it allows.
// Four requests may be in flight at first, and twice as many after each 200 ms without
// an answer. The first answer ends it.
//
// Invariant: it holds requests for at most a second after the first was sent, and a
// request with a deadline for at most a quarter of its time.
type slowStart struct {
	began time.Time
	ended bool
}

func (s *slowStart) nextSend(t traffic) time.Time {
	if s.ended || t.inFlight() < initialInFlight {
		return time.Time{}
	}
	doublings := bits.Len64(uint64(t.inFlight() / initialInFlight))
	return s.began.Add(min(time.Duration(doublings)*doublingInterval, longestSlowStart))
}

// exemptFrom is when a queued call has waited all that its deadline can spare.
func (s *slowStart) exemptFrom(c *call) (time.Time, bool) {
	spare := c.deadline.Sub(c.queuedAt) / 4
	if s.ended || c.deadline.IsZero() || spare >= longestSlowStart {
		return time.Time{}, false
	}
	return c.queuedAt.Add(spare), true
}

// send starts the clock, and starts it again if the earlier requests all failed long ago.
func (s *slowStart) send(t traffic, now time.Time) {
	if s.ended {
		return
	}
	quiet := t.inFlight() == 0 && now.Sub(t.lastSent) > staleAfter
	if s.began.IsZero() || quiet {
		s.began = now
	}
}

func (s *slowStart) end() { s.ended = true }
