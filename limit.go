package weir

import (
	"time"

	"github.com/weir-go/weir/internal/engine/algorithm"
)

// Algorithm is the name of a way to count, as the text form spells it.
type Algorithm string

// The algorithms. Each has a constructor of the same name, less the prefix.
const (
	AlgorithmFixedWindow    Algorithm = "fixed-window"
	AlgorithmSlidingLog     Algorithm = "sliding-log"
	AlgorithmSlidingWindow  Algorithm = "sliding-window"
	AlgorithmSlidingCounter Algorithm = "sliding-counter"
	AlgorithmTokenBucket    Algorithm = "token-bucket"
	AlgorithmLeakyBucket    Algorithm = "leaky-bucket"
	AlgorithmInFlight       Algorithm = "in-flight"
)

// IsBucket reports whether the algorithm refills steadily and has a burst.
func (a Algorithm) IsBucket() bool { return algorithm.IsBucket(string(a)) }

// CalendarUnit is the length of a calendar window.
type CalendarUnit string

// The calendar units. A week starts on Monday.
const (
	Day   CalendarUnit = "day"
	Week  CalendarUnit = "week"
	Month CalendarUnit = "month"
	Year  CalendarUnit = "year"
)

const day = 24 * time.Hour

// nominalPeriods stand for the lengths of calendar windows, which vary.
var nominalPeriods = map[CalendarUnit]time.Duration{Day: day, Week: 7 * day, Month: 30 * day, Year: 365 * day}

// The range of a limit.
const (
	MaxCount  = algorithm.MaxCount  // 10^12, for counts and bursts
	MinPeriod = algorithm.MinPeriod // a millisecond
	MaxPeriod = algorithm.MaxPeriod // 366 days
)

// Limit is how much cost may pass in a period, or be in flight at once. It is a
// comparable value, made by a constructor or by [ParseLimit], and checked by [New].
// A count of 0 refuses everything.
type Limit struct {
	algorithm Algorithm
	count     int64
	period    time.Duration
	burst     int64
	calendar  CalendarUnit
	zone      *time.Location // nil is UTC
}

// FixedWindow allows count in each window, counted from the Unix epoch. Twice the
// count can pass in a moment, on the two sides of a boundary.
func FixedWindow(count int64, period time.Duration) Limit {
	return Limit{algorithm: AlgorithmFixedWindow, count: count, period: period}
}

// CalendarWindow allows count in each day, week, month or year of a zone. A nil
// zone is UTC.
func CalendarWindow(count int64, unit CalendarUnit, zone *time.Location) Limit {
	if zone == time.UTC {
		zone = nil
	}
	l := FixedWindow(count, nominalPeriods[unit])
	l.calendar = unit
	l.zone = zone
	return l
}

// SlidingLog allows count in any span of one period, exactly. A key holds up to
// count entries.
func SlidingLog(count int64, period time.Duration) Limit {
	return Limit{algorithm: AlgorithmSlidingLog, count: count, period: period}
}

// SlidingWindow never allows more than count in any span of one period, and holds
// at most 121 entries a key. With a count above 120, quota can return up to
// period/120 later than in a [SlidingLog]. It is the default algorithm.
func SlidingWindow(count int64, period time.Duration) Limit {
	return Limit{algorithm: AlgorithmSlidingWindow, count: count, period: period}
}

// SlidingCounter estimates a sliding window from two fixed ones, as if the
// earlier one's cost had been spread evenly.
func SlidingCounter(count int64, period time.Duration) Limit {
	return Limit{algorithm: AlgorithmSlidingCounter, count: count, period: period}
}

// TokenBucket starts full, refills at count per period, and holds count tokens
// unless [Limit.WithBurst] says otherwise.
func TokenBucket(count int64, period time.Duration) Limit {
	return Limit{algorithm: AlgorithmTokenBucket, count: count, period: period, burst: count}
}

// LeakyBucket is a queue that drains at count per period, and has room for count
// unless [Limit.WithBurst] says otherwise. An allowed request must wait for its
// [Decision.Delay], so that requests leave evenly spaced; [Limiter.Wait] does that.
func LeakyBucket(count int64, period time.Duration) Limit {
	return Limit{algorithm: AlgorithmLeakyBucket, count: count, period: period, burst: count}
}

// InFlight has count places for work that is running. [Acquire] takes as many as its
// cost, and [Permit.Release] frees them. Nobody knows when that will be, so a refusal's
// RetryAfter is a second.
func InFlight(count int64) Limit { return Limit{algorithm: AlgorithmInFlight, count: count} }

// WithBurst sets the size of a token bucket or a leaky bucket.
func (l Limit) WithBurst(burst int64) Limit {
	l.burst = burst
	return l
}

// Grain is the step to which a sliding window rounds times up, and so how late its
// quota can return. It is a nanosecond where nothing is rounded.
func (l Limit) Grain() time.Duration {
	if l.algorithm == AlgorithmInFlight {
		return time.Nanosecond
	}
	return time.Duration(algorithm.NewLog(l.count, l.period, l.algorithm == AlgorithmSlidingWindow).Grain)
}

// Algorithm is how the limit counts.
func (l Limit) Algorithm() Algorithm { return l.algorithm }

// Count is the cost allowed per period, or in flight.
func (l Limit) Count() int64 { return l.count }

// Period is nominal for a calendar window: 30 days for a month, 365 for a year.
// It is 0 for an in-flight limit.
func (l Limit) Period() time.Duration { return l.period }

// Burst is the largest cost that can pass at once: a bucket's size, or the count.
func (l Limit) Burst() int64 {
	if l.algorithm.IsBucket() && l.count > 0 {
		return l.burst
	}
	return l.count
}

// Calendar is the unit and zone of a calendar window. The unit is empty for other limits.
func (l Limit) Calendar() (CalendarUnit, *time.Location) {
	if l.zone == nil {
		return l.calendar, time.UTC
	}
	return l.calendar, l.zone
}

// WindowEnd is when the fixed or calendar window that holds t ends. An in-flight limit, or
// one that is not valid, has no windows, and gives the zero Time.
func (l Limit) WindowEnd(t time.Time) time.Time {
	if l.Validate() != nil || l.algorithm == AlgorithmInFlight {
		return time.Time{}
	}
	p := l.params()
	return time.Unix(0, p.WindowEnd(t.UnixNano()))
}

// Validate reports what is wrong with the limit, if anything.
func (l Limit) Validate() error { return l.forDriver().Validate() }
