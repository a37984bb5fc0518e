// Package roundup turns waits into whole units, so that a client that waits them is never early.
package roundup

import "time"

// Seconds is a wait in whole seconds.
func Seconds(wait time.Duration) int64 { return count(wait, time.Second) }

// Millis is a wait in whole milliseconds.
func Millis(wait time.Duration) int64 { return count(wait, time.Millisecond) }

// Micros is a wait in whole microseconds.
func Micros(wait time.Duration) int64 { return count(wait, time.Microsecond) }

// Unix is an instant in whole seconds since 1970.
func Unix(t time.Time) int64 { return t.Add(time.Second - 1).Unix() }

// count does not add before it divides, which would overflow for the longest wait.
func count(wait, unit time.Duration) int64 { return int64(wait/unit + min(wait%unit, 1)) }
