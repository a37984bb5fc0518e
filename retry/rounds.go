package retry

import (
	"math/rand/v2"
	"time"
)

// stepsPerAttempt is how many steps of rounds stand for one attempt of a lone call. A
// round whose refusal names a wait is a whole attempt. One with a bare refusal is a
// single step: one request asks for all, so it can afford to ask twice as often.
const stepsPerAttempt = 2

// rounds turns refusals into pauses. A round ends with the first refusal of a request
// that was sent in it.
//
// Invariant: requests that were in flight together count as one refusal, so a crowd
// does not lengthen the backoff.
type rounds struct {
	sentBefore int64 // how many requests had been sent when this round began
	steps      int   // of all the rounds that have ended
	streak     int   // the steps since the server last served a request
}

func (r *rounds) isCurrent(f flight) bool { return f.number > r.sentBefore }

func (r *rounds) answered() { r.streak = 0 }

// end takes in the refusal that ends this round, and returns how long everyone waits.
func (r *rounds) end(o *outcome, t traffic, settings *config) time.Duration {
	attempt := r.streak / stepsPerAttempt
	steps := stepsPerAttempt
	wait := o.retryAfter
	switch {
	case o.escalating:
		wait = Backoff{Base: wait, Cap: time.Hour}.ceiling(attempt)
	case wait == 0:
		ceiling := max(min(settings.backoff.ceiling(attempt), settings.maxWait), 0)
		wait = ceiling/2 + rand.N(ceiling/2+1)
		steps = 1
	}
	r.sentBefore = t.sent
	r.steps += steps
	r.streak += steps
	return wait
}

// attemptsSince is how many attempts the streak amounts to, after an earlier count of steps.
func (r *rounds) attemptsSince(steps int) int {
	return min(r.streak, r.steps-steps) / stepsPerAttempt
}
