package weir_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/weirtest"
)

// waiter is a call of WaitAll in a goroutine of its own.
type waiter struct {
	cancel context.CancelFunc
	done   chan struct{}
	at     time.Time
	err    error
}

func startWaiter(claims ...weir.Claim) *waiter {
	ctx, cancel := context.WithCancel(ctx)
	w := &waiter{cancel: cancel, done: make(chan struct{})}
	go func() {
		_, w.err = weir.WaitAll(ctx, claims...)
		w.at = time.Now()
		close(w.done)
	}()
	synctest.Wait()
	return w
}

func (w *waiter) passes(t *testing.T, start time.Time, want time.Duration) {
	t.Helper()
	if <-w.done; w.err != nil || w.at.Sub(start) != want {
		t.Errorf("the waiter ended at %v with %v, want a pass at %v", w.at.Sub(start), w.err, want)
	}
}

func (w *waiter) leaves(t *testing.T) {
	t.Helper()
	w.cancel()
	if <-w.done; !errors.Is(w.err, context.Canceled) {
		t.Errorf("the cancelled waiter got %v", w.err)
	}
}

func TestCancelledWaitersCostNothing(t *testing.T) {
	for _, limit := range []string{"1/s burst 1", "1/s leaky-bucket burst 5", "1/s sliding-log"} {
		synctest.Test(t, func(t *testing.T) {
			claim, start := limiter(t, weir.NewMemory(), "a", limit).Claim("k", 1), time.Now()
			startWaiter(claim).passes(t, start, 0)
			b, c := startWaiter(claim), startWaiter(claim)
			time.Sleep(100 * time.Millisecond)
			c.leaves(t)
			b.leaves(t)
			time.Sleep(100 * time.Millisecond)
			startWaiter(claim).passes(t, start, time.Second)
		})
	}
}

func TestHopelessWaitsFailAtOnce(t *testing.T) {
	for _, limit := range []string{"1/s burst 1", "1/s leaky-bucket burst 9", "1/s fixed-window", "1/s"} {
		synctest.Test(t, func(t *testing.T) {
			store, start := weir.NewMemory(), time.Now()
			l := limiter(t, store, "a", limit)
			fails := func(ctx context.Context, l *weir.Limiter, cost int64, want error) {
				t.Helper()
				if err := l.WaitN(ctx, "k", cost); !errors.Is(err, want) || time.Since(start) != 0 {
					t.Errorf("%s: got %v after %v, want %v at once", limit, err, time.Since(start), want)
				}
			}
			within := func(d time.Duration) context.Context {
				ctx, cancel := context.WithTimeout(ctx, d)
				t.Cleanup(cancel)
				return ctx
			}
			fails(within(0), l, 1, context.DeadlineExceeded)
			fails(ctx, l, 10, weir.ErrNeverFits)
			fails(ctx, l, -1, weir.ErrNegativeCost)
			fails(ctx, limiter(t, store, "none", "0/s"), 1, weir.ErrNeverFits)

			startWaiter(l.Claim("k", 1)).passes(t, start, 0)
			fails(within(999*time.Millisecond), l, 1, weir.ErrDeadline)
			startWaiter(l.Claim("k", 1))
			startWaiter(l.Claim("k", 1))
			fails(within(2999*time.Millisecond), l, 1, weir.ErrDeadline)
			if err := l.Wait(within(3001*time.Millisecond), "k"); err != nil || time.Since(start) != 3*time.Second {
				t.Errorf("%s: got %v after %v, want a pass after 3s", limit, err, time.Since(start))
			}
		})
	}
}

func TestWaitersGoInArrivalOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := limiter(t, weir.NewMemory(), "a", "10/s burst 10"), time.Now()
		allowed(t, l, "k", 10)
		ctx, cancel := context.WithCancel(ctx)
		var loops sync.WaitGroup
		var mu sync.Mutex
		var order, want []int
		for i := range 100 {
			want = append(want, i)
			loops.Go(func() {
				for l.Wait(ctx, "k") == nil {
					mu.Lock()
					order = append(order, i)
					mu.Unlock()
				}
			})
			synctest.Wait()
		}
		startWaiter(l.Claim("k", 10)).passes(t, start, 11*time.Second)
		time.Sleep(10*time.Second + time.Millisecond)
		cancel()
		loops.Wait()
		if !slices.Equal(order, append(want, want...)) {
			t.Errorf("the order was %v", order)
		}
	})
}

func TestALeakyBucketReleasesEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := limiter(t, weir.NewMemory(), "a", "10/s leaky-bucket burst 5"), time.Now()
		var waiters []*waiter
		for range 20 {
			waiters = append(waiters, startWaiter(l.Claim("k", 1)))
		}
		for i, w := range waiters {
			w.passes(t, start, time.Duration(i)*100*time.Millisecond)
		}
	})
}

func TestOneUsersWaitDoesNotHoldUpTheirOrganisation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, start := weir.NewMemory(), time.Now()
		user, org := limiter(t, store, "user", "1/h"), limiter(t, store, "org", "1/s burst 1")
		wait := func(name string) *waiter { return startWaiter(org.Claim("acme", 1), user.Claim(name, 1)) }
		wait("alice").passes(t, start, 0)
		bob, again, third, carol := wait("bob"), wait("alice"), wait("alice"), wait("carol")
		bob.passes(t, start, time.Second)
		carol.passes(t, start, 2*time.Second)
		time.Sleep(time.Hour)
		again.passes(t, start, time.Hour)
		wait("dan").passes(t, start, time.Hour+2*time.Second)
		third.passes(t, start, 2*time.Hour)
	})
}

func TestAWaiterOnTwoBusyKeysIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter(t, weir.NewMemory(), "a", "1/s burst 1")
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		for i := range 4 {
			go func() {
				for l.Wait(ctx, strconv.Itoa(i/2)) == nil {
					continue
				}
			}()
			time.Sleep(300 * time.Millisecond)
		}
		start := time.Now()
		if _, err := weir.WaitAll(ctx, l.Claim("0", 1), l.Claim("1", 1)); err != nil || time.Since(start) > 8*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestSettlingWakesAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := limiter(t, weir.NewMemory(), "a", "100/h"), time.Now()
		d, _ := weir.WaitAll(ctx, l.Claim("k", 100))
		w := startWaiter(l.Claim("k", 60))
		time.Sleep(time.Second)
		if err := l.Settle(ctx, d, "k", 100, 40); err != nil {
			t.Fatal(err)
		}
		w.passes(t, start, time.Second)
	})
}

func TestARaisedLimitDoesNotWaitBehindTheOldOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := weir.NewMemory()
		start := time.Now()
		old := limiter(t, store, "a", "1/h burst 1")
		raised := limiter(t, store, "a", "36000/h burst 1")
		allowed(t, old, "k", 1)
		early := startWaiter(old.Claim("k", 1))
		startWaiter(raised.Claim("k", 1)).passes(t, start, 100*time.Millisecond)
		if err := raised.Reset(ctx, "k"); err != nil {
			t.Fatal(err)
		}
		early.passes(t, start, 100*time.Millisecond)
	})
}

func TestWaitFollowsAManualClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock, start := weirtest.NewClock(time.Now()), time.Now()
		l := limiter(t, weir.NewMemory(weir.WithClock(clock.Now)), "a", "1/day")
		allowed(t, l, "k", 1)
		w := startWaiter(l.Claim("k", 1))
		time.Sleep(999 * time.Millisecond)
		clock.Advance(24 * time.Hour)
		w.passes(t, start, time.Second)
	})
}
