package algorithm

import (
	"math"
	"time"
)

// Never is the wait of a cost that cannot fit.
const Never = time.Duration(math.MaxInt64)

// Mode says whether a step records its cost.
type Mode uint8

const (
	// Take records the cost if it fits.
	Take Mode = iota
	// Peek records nothing.
	Peek
	// Force always records the cost. Its RetryAfter lasts until any overdraft is repaid.
	Force
)

func (m Mode) records(fits bool) bool { return (m == Take && fits) || m == Force }

// Verdict is the outcome of a step. It describes the state that the step left.
//
// RetryAfter is therefore the wait for the pending cost, which is the cost that the step
// did not record. After a refusal or a peek, that is the whole cost. Otherwise it is 0,
// and a cost of 0 has to wait only while the key is overdrawn.
type Verdict struct {
	RetryAfter  time.Duration // until the cost fits; 0 if it did
	Remaining   int64         // the largest cost that fits now
	RefillAfter time.Duration // until Remaining grows
	Delay       time.Duration // until what was queued earlier has drained
}

// AddWait lengthens a RetryAfter. One that is 0 or Never stays so, and no other becomes Never.
func AddWait(wait, more time.Duration) time.Duration {
	if wait == 0 || wait == Never {
		return wait
	}
	return wait + min(more, Never-1-wait)
}
