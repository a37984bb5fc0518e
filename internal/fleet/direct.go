package fleet

import (
	"context"
	"time"
)

// DirectServer is a [Server] that a lone caller can use from its own goroutine. Handing
// a batch to a sender and back wakes two threads, which on a fast network takes a third
// as long as the round trip.
type DirectServer interface {
	Server

	// SendBriefly is Send, but returns within about patience. If it has not finished by
	// then, it returns a function that does the rest.
	SendBriefly(batch *Batch, patience time.Duration) (rest func())
}

// directPatience is how long a caller sends for itself. Meanwhile nothing can release it.
func (f *Fleet) directPatience() time.Duration { return min(f.config.Timeout/5, 20*time.Millisecond) }

// canWaitDirectly reports whether a caller's deadline leaves it the time to send for itself.
func (f *Fleet) canWaitDirectly(ctx context.Context) bool {
	deadline, hasDeadline := ctx.Deadline()
	return !hasDeadline || time.Until(deadline) > f.directPatience()
}

// isQuiet reports whether a request would be alone, on a fast network. It needs b.mu.
func (b *batcher) isQuiet() bool {
	alone := b.inFlight == 0 && len(b.queue) == 0 && !b.lastWasShared
	return alone && b.direct != nil && b.roundTrip < b.fleet.directPatience()/10
}

// sendDirectly sends an active batch on the caller's goroutine, and
// leaves to another what takes long.
func (b *batcher) sendDirectly(batch *Batch) {
	batch.prepare()
	rest := b.direct.SendBriefly(batch, b.fleet.directPatience())
	complete := func() {
		b.complete(batch)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dispatch()
	}
	if rest == nil {
		complete()
		return
	}
	go func() {
		rest()
		complete()
	}()
}
