package algorithm

import "time"

// The names of the algorithms, as the text form spells them. They are part of every stored format.
const (
	FixedWindow    = "fixed-window"
	SlidingLog     = "sliding-log"
	SlidingWindow  = "sliding-window"
	SlidingCounter = "sliding-counter"
	TokenBucket    = "token-bucket"
	LeakyBucket    = "leaky-bucket"
	InFlight       = "in-flight"
)

// IsKnown reports whether a name is that of an algorithm.
func IsKnown(name string) bool {
	switch name {
	case FixedWindow, SlidingLog, SlidingWindow, SlidingCounter, TokenBucket, LeakyBucket, InFlight:
		return true
	}
	return false
}

// IsBucket reports whether an algorithm refills steadily and has a burst.
func IsBucket(name string) bool { return name == TokenBucket || name == LeakyBucket }

// New returns the parameters of a valid limit. Only a bucket has a burst, and only a fixed
// window a calendar.
func New(name string, count int64, period time.Duration, burst int64, calendar Calendar) Params {
	switch name {
	case FixedWindow:
		return NewWindow(count, period, calendar)
	case SlidingCounter:
		return NewCounter(count, period)
	case TokenBucket, LeakyBucket:
		return NewBucket(count, period, burst, name == LeakyBucket)
	case InFlight:
		return NewPlaces(count)
	default:
		return NewLog(count, period, name == SlidingWindow)
	}
}
