// Package lograte keeps a line that any request can cause from flooding the log.
package lograte

import (
	"sync/atomic"
	"time"
)

// EverySecond lets a line through once in each second. The zero value is ready to use, and
// safe for concurrent use.
type EverySecond struct{ lastSecond atomic.Int64 }

// Due is true for the first call in each second.
func (e *EverySecond) Due() bool {
	now := time.Now().Unix()
	if e.lastSecond.Load() == now { // a read is cheaper than the swap
		return false
	}
	return e.lastSecond.Swap(now) != now
}
