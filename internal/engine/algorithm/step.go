// Package algorithm holds the arithmetic of every limit as steps from
// (parameters, state, time, cost) to (verdict, state). It has no clock, lock or
// I/O. Times are nanoseconds since the Unix epoch, and never run backwards for
// one state. The zero value of each state is a key that was never seen.
//
// Decisions use integers alone. The floats kept in a state rank keys for
// eviction, where the limit's parameters are not at hand.
package algorithm

import (
	"math"
	"time"
)

const (
	// Never is the wait of a cost that cannot fit.
	Never = time.Duration(math.MaxInt64)

	// MaxCount bounds counts and bursts.
	MaxCount = 1_000_000_000_000

	// MaxUsed bounds costs and overdrafts, so that sums cannot overflow here or
	// pass 53 bits in Lua. It is above every count, so clamping changes no verdict.
	MaxUsed = 4 * MaxCount

	// WindowGrains is how finely a sliding window divides its period.
	WindowGrains = 120
)

// Kind names the state, and so the step, that a limit uses.
type Kind uint8

// The four steps.
const (
	KindBucket Kind = iota
	KindWindow
	KindCounter
	KindLog
)

// Mode says whether a step records its cost.
type Mode uint8

const (
	// Take records the cost if it fits.
	Take Mode = iota
	// Peek records nothing.
	Peek
	// Force always records the cost. Its Wait lasts until any overdraft is repaid.
	Force
)

func (m Mode) records(fits bool) bool { return m == Take && fits || m == Force }

// Verdict is the outcome of a step. It describes the state that the step left.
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

// Params is a validated limit, in the form that the steps use.
type Params struct {
	Kind     Kind
	Queue    bool  // a leaky bucket
	Count    int64 // per period
	Period   int64
	Capacity int64 // the largest cost that can fit; -1 when Count is 0, so that none does
	Grain    int64 // a log's stamps are rounded up to a multiple of this
	Calendar Calendar

	full     wide    // a bucket's Capacity × Period
	brim     uint16  // see Bucket.Load
	perCount float32 // 1 / Count
}

func newParams(kind Kind, count, capacity int64, period time.Duration) Params {
	if count == 0 {
		capacity = -1
	}
	return Params{Kind: kind, Count: count, Capacity: capacity, Period: int64(period), perCount: 1 / float32(max(count, 1))}
}

// Records reports whether a step would write to a key that has no state yet.
func (p *Params) Records(cost int64, mode Mode) bool {
	return cost > 0 && p.Count > 0 && mode.records(cost <= p.Capacity)
}

// share is the part of a limit that is in use, for eviction: 1 means throttled.
func share(used int64, perCount float32) float32 {
	const roundingSlack = 1 + 1e-6
	return min(float32(used)*perCount*roundingSlack, 1)
}

// noteCount follows a refusal, so that a key which a lower count has throttled ranks as
// throttled. It writes only a change, which leaves the cache line clean.
func noteCount(perCount *float32, p *Params) {
	if *perCount != p.perCount {
		*perCount = p.perCount
	}
}
