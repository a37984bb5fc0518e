package fleet

import (
	"context"
	"time"
)

// This file has what the background goroutines share.

// signal wakes whoever waits on a channel that has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// sleep returns after d, or sooner if it is woken or ctx ends.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
}

// restAfter is the pause that keeps background work to a tenth of the time.
func restAfter(began time.Time) time.Duration { return max(heartbeatEvery, 9*time.Since(began)) }
