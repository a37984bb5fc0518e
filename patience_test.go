package weir_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/weirtest"
)

func hurried(l *weir.Limiter, maxDelay time.Duration) weir.Claim {
	return weir.Claim{Limiter: l, Key: "k", Cost: 1, MaxDelay: maxDelay}
}

// failsAtOnce waits with a distant deadline, and with none.
func failsAtOnce(t *testing.T, claims ...weir.Claim) {
	t.Helper()
	distant, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	for _, ctx := range []context.Context{distant, ctx} {
		start := time.Now()
		_, err := weir.WaitAll(ctx, claims...)
		if !errors.Is(err, weir.ErrDeadline) || time.Since(start) != 0 {
			t.Errorf("got %v after %v, want ErrDeadline at once", err, time.Since(start))
		}
	}
}

func TestAWaitKeepsToMaxDelay(t *testing.T) {
	for limit, ahead := range map[string]int64{
		"1/s leaky-bucket burst 100": 20,
		"1/s leaky-bucket burst 20":  20,
		"3/min leaky-bucket burst 9": 1,
		"3/min burst 1":              1,
		"1/20s":                      1,
	} {
		synctest.Test(t, func(t *testing.T) {
			store := weir.NewMemory()
			start := time.Now()
			l := limiter(t, store, "a", limit)
			other := limiter(t, store, "other", "5/h")
			allowed(t, l, "k", ahead)
			before := remaining(t, l, "k")

			failsAtOnce(t, hurried(l, time.Second))
			failsAtOnce(t, hurried(l, 19500*time.Millisecond))
			failsAtOnce(t, other.Claim("k", 1), hurried(l, time.Second))
			if remaining(t, l, "k") != before || remaining(t, other, "k") != 5 {
				t.Errorf("%s: a wait that failed was charged", limit)
			}
			startWaiter(hurried(l, 20*time.Second)).passes(t, start, 20*time.Second)
		})
	}
}

func TestTheLeastMaxDelayOnAQueueHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter(t, weir.NewMemory(), "a", "1/s leaky-bucket burst 100")
		allowed(t, l, "k", 20)
		d, err := weir.AllowAll(ctx, hurried(l, time.Hour), hurried(l, time.Second))
		if err != nil || d.Allowed {
			t.Errorf("got %+v and %v, want a refusal", d, err)
		}
	})
}

func TestMaxDelayCountsTheWaitersAhead(t *testing.T) {
	for _, limit := range []string{"1/s burst 1", "1/s leaky-bucket burst 2"} {
		for _, claimsEach := range []int{1, 2} {
			synctest.Test(t, func(t *testing.T) {
				store := weir.NewMemory()
				start := time.Now()
				l := limiter(t, store, "a", limit)
				roomy := limiter(t, store, "roomy", "1000/s")
				claims := func(maxDelay time.Duration) []weir.Claim {
					return []weir.Claim{roomy.Claim("k", 1), hurried(l, maxDelay)}[2-claimsEach:]
				}
				for range 10 {
					startWaiter(claims(0)...)
				}
				failsAtOnce(t, claims(9500*time.Millisecond)...)
				startWaiter(claims(10*time.Second)...).passes(t, start, 10*time.Second)
			})
		}
	}
}

func TestAWaiterThatIsOvertakenGivesUpWithinMaxDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter(t, weir.NewMemory(), "a", "1/s burst 1")
		start := time.Now()
		allowed(t, l, "k", 1)
		first := startWaiter(l.Claim("k", 1))
		second := startWaiter(hurried(l, 3*time.Second))
		if _, err := l.Charge(ctx, "k", 60); err != nil {
			t.Fatal(err)
		}
		<-second.done
		if !errors.Is(second.err, weir.ErrDeadline) || second.at.Sub(start) > 3*time.Second {
			t.Errorf("got %v after %v", second.err, second.at.Sub(start))
		}
		first.leaves(t)
	})
}

func TestMaxDelayBindsOnlyItsOwnClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := weir.NewMemory()
		start := time.Now()
		slow := limiter(t, store, "slow", "1/20s")
		queue := limiter(t, store, "queue", "1/s leaky-bucket burst 9")
		allowed(t, slow, "k", 1)
		first := startWaiter(hurried(queue, time.Second), slow.Claim("k", 1))
		second := startWaiter(hurried(queue, time.Second), slow.Claim("k", 1))
		first.passes(t, start, 20*time.Second)
		second.passes(t, start, 40*time.Second)
	})
}

func TestHoldKeepsToMaxDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter(t, weir.NewMemory(), "a", "3/min leaky-bucket burst 9")
		allowed(t, l, "k", 1)
		d, _ := l.Allow(ctx, "k")
		err := weir.Hold(ctx, d, hurried(l, time.Second))
		if !errors.Is(err, weir.ErrDeadline) || remaining(t, l, "k") != 8 {
			t.Errorf("got %v, and %d remain", err, remaining(t, l, "k"))
		}
	})
}

func TestAWrappedStoreKeepsItsClock(t *testing.T) {
	for _, limit := range []string{"1/day", "1/day leaky-bucket burst 2"} {
		synctest.Test(t, func(t *testing.T) {
			clock := weirtest.NewClock(time.Now())
			start := time.Now()
			l := limiter(t, wrapped{weir.NewMemory(weir.WithClock(clock.Now))}, "a", limit)
			allowed(t, l, "k", 1)
			w := startWaiter(l.Claim("k", 1))
			time.Sleep(999 * time.Millisecond)
			clock.Advance(24 * time.Hour)
			w.passes(t, start, time.Second)
		})
	}
}
