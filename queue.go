package weir

import (
	"fmt"
	"slices"

	"github.com/weir-go/weir/driver"
)

// This file is what a leaky bucket asks of a call.

// checkOneQueue fails if the claims would have the caller wait in two queues.
func checkOneQueue(claims []Claim) error {
	var first *Claim
	for i := range claims {
		c := &claims[i]
		switch {
		case c.Limiter.queue == nil || !c.Mode.canRefuse():
		case first == nil:
			first = c
		case !first.sharesQueue(c):
			return twoQueues(first.Limiter.queue, c.Limiter.queue)
		}
	}
	return nil
}

// sharesQueue is for a claim that has a queue.
func (c *Claim) sharesQueue(other *Claim) bool {
	return other.Limiter.queue != nil && other.Limiter.queue.Identity() == c.Limiter.queue.Identity() && other.Key == c.Key
}

func twoQueues(a, b *meter) error {
	return fmt.Errorf("%w, and limits %q and %q are both queues; make one a token-bucket", ErrTwoQueues, a.limit, b.limit)
}

// shortenedQueue is an entry whose leaky bucket has been given less room for one call. The zero
// value is none.
type shortenedQueue struct {
	entry       *driver.Entry
	whole       *driver.Meter
	placesTaken int64
}

// shortenQueue gives a leaky bucket no more room than a claim's MaxDelay needs, so that the
// store refuses a place that the caller would give up. To take that place and give it back
// would not do, because only the tail of a queue can be given back.
func (c *call) shortenQueue(claims []Claim) shortenedQueue {
	claim := mostHurried(claims)
	if claim == nil {
		return shortenedQueue{}
	}
	queue := claim.Limiter.queue
	isItsQueue := func(e driver.Entry) bool {
		return e.Meter == &queue.Meter && e.Key == claim.Key && e.Group == 0 && e.Op.Checks()
	}
	e := &c.Entries[slices.IndexFunc(c.Entries, isItsQueue)]
	room := queue.roomWithin(claim.MaxDelay, e.Cost)
	if room == queue.limit.burst {
		return shortenedQueue{}
	}
	e.Meter = queue.WithBurst(room)
	return shortenedQueue{entry: e, whole: &queue.Meter, placesTaken: queue.limit.burst - room}
}

// undo makes the entry and its verdict those of the whole queue.
func (s shortenedQueue) undo() {
	if s.entry == nil {
		return
	}
	s.entry.Meter = s.whole
	if !s.entry.Refuses() {
		s.entry.Verdict.Remaining += s.placesTaken
	}
}

// mostHurried is the claim on a queue with the least MaxDelay, or nil if none has one.
func mostHurried(claims []Claim) *Claim {
	var found *Claim
	for i := range claims {
		c := &claims[i]
		if c.MaxDelay <= 0 || c.Mode != Enforce || c.Limiter.queue == nil {
			continue
		}
		if found == nil || c.MaxDelay < found.MaxDelay {
			found = c
		}
	}
	return found
}
