package retry

import (
	"cmp"
	"math/rand/v2"
	"time"
)

// Backoff is exponential, with full jitter. A field that is not positive has its default.
type Backoff struct{ Base, Cap time.Duration }

// Delay is [Backoff.Delay] with the defaults.
func Delay(attempt int, retryAfter time.Duration) time.Duration {
	return Backoff{}.Delay(attempt, retryAfter)
}

// Delay is how long to wait after a failed attempt, counted from 0: a random time up
// to min(Cap, Base × 2^attempt), and never less than retryAfter.
func (b Backoff) Delay(attempt int, retryAfter time.Duration) time.Duration {
	return max(retryAfter, rand.N(b.ceiling(attempt)))
}

func (b Backoff) ceiling(attempt int) time.Duration {
	base := cmp.Or(max(b.Base, 0), DefaultBase)
	limit := cmp.Or(max(b.Cap, 0), DefaultCap)
	doublings := max(attempt, 0)
	if base > limit>>doublings {
		return limit
	}
	return base << doublings
}
