package weir_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
)

const low, normal, high = weir.PriorityLow, weir.PriorityNormal, weir.PriorityHigh

// distantStore takes a round trip for each call, and counts them.
type distantStore struct {
	weir.Store
	roundTrip time.Duration
	calls     atomic.Int64
}

func (s *distantStore) Decide(ctx context.Context, call *driver.Call) error {
	s.calls.Add(1)
	time.Sleep(s.roundTrip / 2)
	defer time.Sleep(s.roundTrip / 2)
	return s.Store.Decide(ctx, call)
}

// startWorkers has each worker wait for the claims again and again, until the test ends. It
// returns the count of their passes.
func startWorkers(t *testing.T, workers int, priority weir.Priority, claims ...weir.Claim) *atomic.Int64 {
	ctx := weir.WithPriority(t.Context(), priority)
	var passes atomic.Int64
	var group sync.WaitGroup
	t.Cleanup(group.Wait)
	for range workers {
		group.Go(func() {
			for ctx.Err() == nil {
				_, err := weir.WaitAll(ctx, claims...)
				if err == nil {
					passes.Add(1)
				}
			}
		})
		synctest.Wait()
	}
	return &passes
}

// timeWait makes one call with a timeout, and returns how long it took.
func timeWait(priority weir.Priority, timeout time.Duration, claims ...weir.Claim) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(weir.WithPriority(ctx, priority), timeout)
	defer cancel()
	start := time.Now()
	_, err := weir.WaitAll(ctx, claims...)
	return time.Since(start), err
}

func TestAnInteractiveCallGoesAheadOfSixtyWorkers(t *testing.T) {
	const ms = time.Millisecond
	for _, test := range []struct {
		limit         string
		workers, call weir.Priority
		timeout, want time.Duration
	}{
		{"8/s burst 1", normal, normal, time.Minute, 7600 * ms},
		{"8/s burst 1", low, normal, 2 * time.Second, 100 * ms},
		{"8/s burst 1", normal, high, 2 * time.Second, 100 * ms},
		{"8/s sliding-log", normal, normal, time.Minute, 7975 * ms},
		{"8/s sliding-log", low, normal, 2 * time.Second, 975 * ms},
		{"8/s sliding-log", normal, high, 2 * time.Second, 975 * ms},
		{"8/s leaky-bucket burst 100", normal, normal, time.Minute, 7600 * ms},
		{"8/s leaky-bucket burst 100", low, normal, 2 * time.Second, 225 * ms}, // one turn is booked
		{"8/s leaky-bucket burst 4", normal, high, 2 * time.Second, 475 * ms},  // three are
		{"8/s leaky-bucket burst 100", normal, high, time.Minute, 7600 * ms},   // all are
		{"8/s leaky-bucket burst 4", normal, normal, time.Minute, 7600 * ms},
		{"8/s leaky-bucket burst 4", low, normal, 2 * time.Second, 225 * ms},
	} {
		for _, claimsEach := range []int{1, 2} {
			t.Run(fmt.Sprintf("%s, %v, %v, %d claims", test.limit, test.workers, test.call, claimsEach), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					store := weir.NewMemory()
					tight := limiter(t, store, "tight", test.limit)
					roomy := limiter(t, store, "roomy", "1000/s")
					claims := []weir.Claim{tight.Claim("k", 1), roomy.Claim("k", 1)}[:claimsEach]
					startWorkers(t, 60, test.workers, claims...)
					time.Sleep(20*time.Second + 25*ms)
					waited, err := timeWait(test.call, test.timeout, claims...)
					if err != nil || waited != test.want {
						t.Errorf("got %v after %v, want a pass after %v", err, waited, test.want)
					}
				})
			})
		}
	}
}

func TestWaitersGoByPriorityAndThenByArrival(t *testing.T) {
	for _, limit := range []string{"1/s burst 1", "1/s leaky-bucket burst 1", "1 in-flight"} {
		synctest.Test(t, func(t *testing.T) {
			claim := limiter(t, weir.NewMemory(), "a", limit).Claim("k", 1)
			first := acquired(t, claim)
			order := make(chan int)
			for i, priority := range []weir.Priority{low, normal, high, low, high, normal} {
				go func() {
					permit, err := weir.AcquireWait(weir.WithPriority(ctx, priority), claim)
					if err != nil {
						t.Error(err)
					}
					order <- i
					permit.Release()
				}()
				synctest.Wait()
			}
			first.Release()
			var got []int
			for range 6 {
				got = append(got, <-order)
			}
			if !slices.Equal(got, []int{2, 4, 1, 5, 0, 3}) {
				t.Errorf("%s: the order was %v", limit, got)
			}
		})
	}
}

func TestADeadlineCountsEveryHigherPriorityAndNoLowerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter(t, weir.NewMemory(), "a", "1/s burst 1")
		claim := l.Claim("k", 1)
		allowed(t, l, "k", 1)
		startWorkers(t, 60, low, claim)
		for _, priority := range []weir.Priority{normal, high, high} {
			go func() { _, _ = timeWait(priority, time.Hour, claim) }()
			synctest.Wait()
		}
		waited, err := timeWait(normal, 3999*time.Millisecond, claim)
		if !errors.Is(err, weir.ErrDeadline) || waited != 0 {
			t.Errorf("got %v after %v, want ErrDeadline at once", err, waited)
		}
		waited, err = timeWait(normal, 4001*time.Millisecond, claim)
		if err != nil || waited != 4*time.Second {
			t.Errorf("got %v after %v, want a pass after 4s", err, waited)
		}
	})
}

func TestAWaiterBehindHigherPrioritiesKeepsToItsBounds(t *testing.T) {
	const bound = 3 * time.Second
	for _, limit := range []string{"10/s burst 10", "10/s leaky-bucket burst 10"} {
		for _, claimsEach := range []int{1, 2} {
			for _, test := range []struct{ maxDelay, timeout time.Duration }{{bound, time.Hour}, {0, bound}} {
				synctest.Test(t, func(t *testing.T) {
					store := weir.NewMemory()
					l := limiter(t, store, "a", limit)
					roomy := limiter(t, store, "roomy", "1000/s")
					claims := func(maxDelay time.Duration) []weir.Claim {
						return []weir.Claim{hurried(l, maxDelay), roomy.Claim("k", 1)}[:claimsEach]
					}
					allowed(t, l, "k", 10)
					go func() {
						time.Sleep(time.Millisecond)
						startWorkers(t, 15, high, claims(0)...)
					}()
					waited, err := timeWait(low, test.timeout, claims(test.maxDelay)...)
					if !errors.Is(err, context.DeadlineExceeded) || waited != bound {
						t.Errorf("%s, %d claims, %v: got %v after %v", limit, claimsEach, test, err, waited)
					}
				})
			}
		}
	}
}

func TestBeingOvertakenCountsOnlyAgainstTheClaimThatIsShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := weir.NewMemory()
		slow := limiter(t, store, "slow", "1/20s")
		roomy := limiter(t, store, "roomy", "1000/s")
		allowed(t, slow, "k", 1)
		claims := []weir.Claim{hurried(roomy, time.Second), slow.Claim("k", 1)}
		go func() { _, _ = timeWait(high, time.Hour, claims...) }()
		synctest.Wait()
		waited, err := timeWait(low, time.Hour, claims...)
		if err != nil || waited != 40*time.Second {
			t.Errorf("got %v after %v, want a pass after 40s", err, waited)
		}
	})
}

func TestLowPriorityKeepsADistantStoreBusyAndYields(t *testing.T) {
	const roundTrip = 20 * time.Millisecond
	for _, limit := range []string{"500/s burst 100", "500/s leaky-bucket burst 1000"} {
		synctest.Test(t, func(t *testing.T) {
			store := &distantStore{Store: weir.NewMemory(), roundTrip: roundTrip}
			claim := limiter(t, store, "a", limit).Claim("k", 1)
			passes := startWorkers(t, 600, low, claim)
			time.Sleep(2 * time.Second)
			passes.Store(0)
			store.calls.Store(0)
			time.Sleep(4 * time.Second)
			passed := passes.Load()
			calls := store.calls.Load()
			if passed < 1960 || passed > 2040 || calls > 2*passed {
				t.Errorf("%s: %d passed with %d calls, want about 2000", limit, passed, calls)
			}
			waited, err := timeWait(normal, time.Second, claim)
			if err != nil || waited > 6*roundTrip {
				t.Errorf("%s: got %v after %v", limit, err, waited)
			}
		})
	}
}

// Waiters that block each other would leave the bubble deadlocked, which fails the test.
func TestWaitersOfAllPrioritiesOnCrossedKeysAllPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter(t, weir.NewMemory(), "a", "10/s burst 2")
		keys := []string{"a", "b", "c", "d"}
		var group sync.WaitGroup
		for i := range 300 {
			group.Go(func() {
				time.Sleep(time.Duration(i) * 17 * time.Millisecond)
				ctx := weir.WithPriority(ctx, weir.Priority(i%3-1))
				_, err := weir.WaitAll(ctx, l.Claim(keys[i%4], 1), l.Claim(keys[i/4%4], 1))
				if err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
	})
}

// A wait that fails at once joins the line, adds up the cost ahead and leaves.
func BenchmarkJoinALine(b *testing.B) {
	for _, waiters := range []int{10, 10_000} {
		l, err := weir.New(weir.NewMemory(), "a", weir.TokenBucket(1, 24*time.Hour))
		if err != nil {
			b.Fatal(err)
		}
		var started sync.WaitGroup
		started.Add(waiters)
		for i := range waiters {
			go func() {
				started.Done()
				_ = l.Wait(weir.WithPriority(b.Context(), weir.Priority(i%3-1)), "k")
			}()
		}
		started.Wait()
		for _, priority := range []weir.Priority{low, normal, high} {
			b.Run(fmt.Sprintf("%d/%v", waiters, priority), func(b *testing.B) {
				ctx := weir.WithPriority(ctx, priority)
				for b.Loop() {
					_, _ = weir.WaitAll(ctx, hurried(l, time.Second))
				}
			})
		}
	}
}
