package weirtest

import (
	"time"

	"github.com/weir-go/weir"
)

// limitedKey is one key of a limiter. Its methods allowed, refused, remaining and timeline
// fail the test unless the store answers as they say.
type limitedKey struct {
	*weir.Limiter
	r   *rig
	key string
}

func (k *limitedKey) on(key string) *limitedKey {
	return &limitedKey{Limiter: k.Limiter, r: k.r, key: key}
}

func (k *limitedKey) claim(cost int64, mode weir.Mode) weir.Claim {
	return weir.Claim{Limiter: k.Limiter, Key: k.key, Cost: cost, Mode: mode}
}

func (k *limitedKey) ask(cost int64) weir.Decision {
	k.r.Helper()
	return k.r.decision(k.AllowN(k.r.Context(), k.key, cost))
}

func (k *limitedKey) peek(cost int64) weir.Decision {
	k.r.Helper()
	return k.r.decision(k.Peek(k.r.Context(), k.key, cost))
}

func (k *limitedKey) charge(cost int64) weir.Decision {
	k.r.Helper()
	return k.r.decision(k.Charge(k.r.Context(), k.key, cost))
}

func (k *limitedKey) settle(d weir.Decision, estimate, actual int64) {
	k.r.Helper()
	k.r.check(k.Settle(k.r.Context(), d, k.key, estimate, actual))
}

func (k *limitedKey) allowed(cost int64) weir.Decision {
	k.r.Helper()
	d := k.ask(cost)
	if !d.Allowed || d.RetryAfter != 0 {
		k.r.Fatalf("at %v, cost %d was refused: %+v", k.r.clock.Now().Sub(origin), cost, d)
	}
	return d
}

func (k *limitedKey) refused(cost int64, retryAfter time.Duration) weir.Decision {
	k.r.Helper()
	d := k.ask(cost)
	if d.Allowed || d.RetryAfter != retryAfter {
		k.r.Fatalf("at %v, cost %d: got %+v, want a refusal for %v", k.r.clock.Now().Sub(origin), cost, d, retryAfter)
	}
	return d
}

func (k *limitedKey) remaining(want int64) {
	k.r.Helper()
	if got := k.peek(0).Remaining; got != want {
		k.r.Fatalf("at %v, %d remain of %s, want %d", k.r.clock.Now().Sub(origin), got, k.Name(), want)
	}
}

// countAllowed makes n requests now, and counts those allowed.
func (k *limitedKey) countAllowed(n int) (allowed int) {
	k.r.Helper()
	for range n {
		d := k.ask(1)
		if d.Allowed {
			allowed++
		}
	}
	return allowed
}

// timeline makes one request at each time. want has a y or an n for each.
func (k *limitedKey) timeline(want string, times ...float64) {
	k.r.Helper()
	got := ""
	for _, t := range times {
		k.r.at(t)
		d := k.ask(1)
		if d.Allowed {
			got += "y"
		} else {
			got += "n"
		}
	}
	equal(k.r, "verdicts", got, want)
}
