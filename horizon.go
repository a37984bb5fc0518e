package weir

import (
	"context"
	"slices"
	"time"
)

// This file keeps waiters of low priority from filling a leaky bucket. A turn that is booked cannot
// be taken back, so they book only within a horizon, and until then stay in line to be overtaken.

const (
	// leastHorizon keeps a late timer from leaving turns unused.
	leastHorizon = 10 * time.Millisecond

	// horizonRoundTrips does the same for a shared store. Room that one answer shows is used a round
	// trip later, and was freed up to a round trip before. That makes two, and the rest is for jitter.
	horizonRoundTrips = 4
)

func booksTurn(c Claim) bool { return c.Mode == Enforce && hasQueue(c) }

// booksLate reports whether a wait has a horizon.
func booksLate(ctx context.Context, claims []Claim) bool {
	return slices.ContainsFunc(claims, booksTurn) && PriorityOf(ctx) == PriorityLow
}

// horizon is how far ahead a claim of low priority may book its turn. It is at least one turn.
func horizon(c Claim, roundTrip time.Duration) time.Duration {
	turn := toDuration(c.Limiter.queue.timeToDrain(c.Cost))
	return max(turn, leastHorizon, horizonRoundTrips*roundTrip)
}

// withinHorizon returns the claims to ask for. At low priority, a queue refuses them a turn beyond
// the horizon.
func (w *wait) withinHorizon() []Claim {
	if w.waiter.priority != PriorityLow || !slices.ContainsFunc(w.claims, booksTurn) {
		return w.claims
	}
	roundTrip := waiting.roundTrip(w.waiter)
	limited := slices.Clone(w.claims)
	for i, c := range limited {
		if !booksTurn(c) {
			continue
		}
		limited[i].MaxDelay = horizon(c, roundTrip)
		if c.limitsDelay() {
			limited[i].MaxDelay = min(limited[i].MaxDelay, c.MaxDelay)
		}
	}
	return limited
}

// decide asks the store, and measures the round trip if a horizon may depend on it.
func (w *wait) decide(ctx context.Context, claims []Claim) (Decision, error) {
	if w.isLocal() || !slices.ContainsFunc(claims, booksTurn) {
		return w.holder.decide(uninterrupted(ctx), claims, w.each)
	}
	began := time.Now()
	d, err := w.holder.decide(uninterrupted(ctx), claims, w.each)
	if err == nil && !d.Degraded {
		w.roundTrip = time.Since(began)
		waiting.noteRoundTrip(w.waiter, w.roundTrip)
	}
	return d, err
}

// room is the cost that a claim's limits have left.
type room struct {
	whole         int64
	withinHorizon int64
}

func (r room) at(p Priority) int64 {
	if p == PriorityLow {
		return r.withinHorizon
	}
	return r.whole
}

// roomOn is what the decision that allowed the wait has left of a claim's limits.
func (w *wait) roomOn(claim int) room {
	c := w.claims[claim]
	own := w.each[claim]
	left := room{whole: own.Remaining, withinHorizon: own.Remaining}
	if booksTurn(c) {
		unbooked := horizon(c, w.roundTrip) - own.Delay
		turns := float64(unbooked) / c.Limiter.queue.timeToDrain(1)
		left.withinHorizon = int64(min(turns, float64(own.Remaining)))
	}
	return left
}
