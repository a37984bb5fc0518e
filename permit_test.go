package weir_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
)

func limiterOn(t *testing.T, store weir.Store, name string, limits ...weir.Limit) *weir.Limiter {
	t.Helper()
	l, err := weir.New(store, name, limits...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func acquired(t *testing.T, claims ...weir.Claim) *weir.Permit {
	t.Helper()
	permit, err := weir.Acquire(t.Context(), claims...)
	if err != nil || !permit.Allowed {
		t.Fatalf("got %+v and %v, want a permit", permit.Decision, err)
	}
	return permit
}

func wantLeft(t *testing.T, l *weir.Limiter, key string, want int64) {
	t.Helper()
	d, err := l.Peek(t.Context(), key, 0)
	if err != nil || d.Remaining != want {
		t.Fatalf("%s has %d left for %s (%v), want %d", l.Name(), d.Remaining, key, err, want)
	}
}

func TestInFlightText(t *testing.T) {
	for _, text := range []string{"4 in-flight", "4 in flight", "4 InFlight", "4 requests in flight", "4 concurrent", "4 concurrent requests"} {
		limit, err := weir.ParseLimit(text)
		if err != nil || limit != weir.InFlight(4) || limit.String() != "4 in-flight" {
			t.Errorf("%q gives %v and %v", text, limit, err)
		}
	}
	for _, text := range []string{"in-flight", "4/s in-flight", "4 in-flight burst 2", "1.5 in-flight", "-1 in-flight"} {
		_, err := weir.ParseLimit(text)
		if err == nil || !strings.Contains(err.Error(), "like 4 in-flight") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestACallThatCannotReleaseNamesAcquire(t *testing.T) {
	streams := limiterOn(t, weir.NewMemory(), "streams", weir.InFlight(1))
	_, allowErr := streams.Allow(t.Context(), "key")
	_, chargeErr := streams.Charge(t.Context(), "key", 1)
	for _, err := range []error{allowErr, chargeErr, streams.Wait(t.Context(), "key")} {
		if !errors.Is(err, weir.ErrNeedsPermit) || !strings.Contains(err.Error(), "Acquire") {
			t.Errorf("got %v", err)
		}
	}
	wantLeft(t, streams, "key", 1)
}

func TestAPermitIsSafeAfterAnError(t *testing.T) {
	store := weir.NewMemory()
	streams := limiterOn(t, store, "streams", weir.InFlight(1))
	permit, err := weir.Acquire(t.Context(), streams.Claim("key", -1))
	permit.Release()
	if !errors.Is(err, weir.ErrNegativeCost) || permit.Allowed {
		t.Fatalf("got %+v and %v", permit.Decision, err)
	}
	other := limiterOn(t, store, "other", weir.SlidingLog(1, time.Hour))
	err = acquired(t, streams.Claim("key", 1)).Settle(t.Context(), other, 1)
	if err == nil || !strings.Contains(err.Error(), `no claim on limiter "other"`) {
		t.Fatalf("got %v", err)
	}
}

func TestPlacesOutlastTimeAndEviction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := weir.NewMemory(weir.WithMaxBytes(0))
		streams := limiterOn(t, store, "streams", weir.InFlight(2))
		flood := limiterOn(t, store, "flood", weir.FixedWindow(5, 24*time.Hour))
		var permits []*weir.Permit
		for i := range 20_000 {
			permits = append(permits, acquired(t, streams.Claim(fmt.Sprint(i), 1), flood.Claim(fmt.Sprint(i), 1)))
		}
		time.Sleep(time.Hour)
		if store.Stats().Evicted == 0 {
			t.Fatal("the store never reached its cap")
		}
		for i, permit := range permits {
			wantLeft(t, streams, fmt.Sprint(i), 1)
			permit.Release()
			wantLeft(t, streams, fmt.Sprint(i), 2)
		}
	})
}

func TestAPermitAllocatesAtMostOnce(t *testing.T) {
	streams := limiterOn(t, weir.NewMemory(), "streams", weir.InFlight(1))
	allocations := testing.AllocsPerRun(100, func() {
		permit, _ := weir.Acquire(context.Background(), streams.Claim("key", 1))
		permit.Release()
	})
	if allocations > 1 {
		t.Fatalf("%v allocations", allocations)
	}
}

// countingStore counts the calls that reach a store.
type countingStore struct {
	weir.Store
	calls atomic.Int64
}

func (s *countingStore) Decide(ctx context.Context, call *driver.Call) error {
	s.calls.Add(1)
	return s.Store.Decide(ctx, call)
}

func TestWaitersForPlacesAreWokenInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &countingStore{Store: weir.NewMemory()}
		streams := limiterOn(t, store, "streams", weir.InFlight(2))
		first := acquired(t, streams.Claim("key", 2))
		start := time.Now()
		passed := make(chan string, 3)
		for i, cost := range []int64{2, 1, 1} {
			go func() {
				permit, err := weir.AcquireWait(t.Context(), streams.Claim("key", cost))
				defer permit.Release()
				passed <- fmt.Sprint(i, err, time.Since(start))
				time.Sleep(100 * time.Millisecond)
			}()
			synctest.Wait()
		}
		before := store.calls.Load()
		time.Sleep(2500 * time.Millisecond)
		if polls := store.calls.Load() - before; polls != 0 {
			t.Errorf("the waiters asked %d times while nothing changed", polls)
		}
		first.Release()
		time.Sleep(time.Second)
		for _, want := range []string{"0 <nil> 2.5s", "1 <nil> 2.6s", "2 <nil> 2.6s"} {
			got := <-passed
			if got[1:] != want[1:] || (got[0] == '0') != (want[0] == '0') { // the last two pass at one instant
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestAWaitForPlacesThatFailsHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := weir.NewMemory()
		streams := limiterOn(t, store, "streams", weir.InFlight(1))
		queue := limiterOn(t, store, "queue", weir.LeakyBucket(1, time.Hour).WithBurst(5))
		first := acquired(t, streams.Claim("key", 1), queue.Claim("key", 1))

		// A deadline shorter than RetryAfter is no reason to give up, as that is a guess.
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		start := time.Now()
		_, err := weir.AcquireWait(ctx, streams.Claim("key", 1))
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 300*time.Millisecond {
			t.Fatalf("got %v after %v", err, time.Since(start))
		}
		hurried := streams.Claim("key", 1)
		hurried.MaxDelay = 5 * time.Second
		_, err = weir.AcquireWait(t.Context(), hurried)
		if !errors.Is(err, weir.ErrDeadline) || time.Since(start) != 5300*time.Millisecond {
			t.Fatalf("got %v after %v", err, time.Since(start))
		}

		first.Release()
		ctx, cancel = context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, cancel)
		_, err = weir.AcquireWait(ctx, streams.Claim("key", 1), queue.Claim("key", 1))
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
		wantLeft(t, streams, "key", 1)
		wantLeft(t, queue, "key", 4)
	})
}

// leasingStore is a store that does not keep leases by itself, and can be made to fail.
type leasingStore struct {
	weir.Store
	isDown atomic.Bool
}

func (s *leasingStore) Decide(ctx context.Context, call *driver.Call) error {
	if s.isDown.Load() {
		return errors.New("down")
	}
	call.Lease.IsLocal = false
	return s.Store.Decide(ctx, call)
}

func TestAPermitRenewsALeaseThatItsStoreDoesNotKeep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &leasingStore{Store: weir.NewMemory()}
		streams := limiterOn(t, store, "streams", weir.InFlight(1))
		permit := acquired(t, streams.Claim("key", 1))
		defer permit.Release()
		time.Sleep(time.Hour + time.Second)
		wantLeft(t, streams, "key", 0)

		store.isDown.Store(true)
		downAt := time.Now()
		<-permit.Lost()
		if took := time.Since(downAt); took < weir.LeaseTime/2 || took > weir.LeaseTime {
			t.Fatalf("the permit was lost after %v", took)
		}
		store.isDown.Store(false)
		wantLeft(t, streams, "key", 1)
	})
}

func TestABannedKeyGetsNoPlace(t *testing.T) {
	streams := limiterOn(t, weir.NewMemory(), "streams", weir.InFlight(1))
	if err := streams.Ban(t.Context(), "key", time.Hour); err != nil {
		t.Fatal(err)
	}
	permit, err := weir.Acquire(t.Context(), streams.Claim("key", 1))
	if err != nil || !permit.Banned() {
		t.Fatalf("got %+v and %v", permit.Decision, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := weir.AcquireWait(ctx, streams.Claim("key", 1)); !errors.Is(err, weir.ErrDeadline) {
		t.Fatalf("got %v", err)
	}
}

// Places are taken with and without the shard's lock, while new keys have the table drop old ones.
func TestNoWayOfTakingPlacesPassesTheLimit(t *testing.T) {
	store := weir.NewMemory()
	streams := limiterOn(t, store, "streams", weir.InFlight(2))
	other := limiterOn(t, store, "other", weir.InFlight(100))
	ways := []func(i int) (allowed bool, release func()){
		func(int) (bool, func()) {
			permit, _ := weir.Acquire(t.Context(), streams.Claim("key", 1))
			return permit.Allowed, permit.Release
		},
		func(i int) (bool, func()) {
			permit, _ := weir.Acquire(t.Context(), streams.Claim("key", 1), other.Claim(fmt.Sprint(i), 1))
			return permit.Allowed, permit.Release
		},
		func(int) (bool, func()) {
			each := make([]weir.Decision, 1)
			d, _ := weir.LeaseEach(t.Context(), []weir.Claim{streams.Claim("key", 1)}, each)
			return d.Allowed, func() { _ = streams.Settle(t.Context(), each[0], "key", 1, 1) }
		},
	}
	var running atomic.Int64
	var callers sync.WaitGroup
	for caller := range 6 {
		callers.Go(func() {
			for i := range 20_000 {
				allowed, release := ways[caller%len(ways)](caller<<20 + i)
				if allowed {
					now := running.Add(1)
					if now > 2 {
						t.Errorf("%d callers hold a place", now)
					}
					runtime.Gosched()
					running.Add(-1)
				}
				release()
			}
		})
	}
	callers.Wait()
	wantLeft(t, streams, "key", 2)
}

func TestKeysWithoutAPlaceTakeBoundedMemory(t *testing.T) {
	streams := limiterOn(t, weir.NewMemory(), "streams", weir.InFlight(2))
	held := acquired(t, streams.Claim("held", 1))
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	for i := range 600_000 {
		permit, _ := weir.Acquire(context.Background(), streams.Claim(strconv.Itoa(i), 1))
		permit.Release()
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	if grown := int64(after.HeapAlloc) - int64(before.HeapAlloc); grown > 12<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	wantLeft(t, streams, "held", 1)
	held.Release()
	wantLeft(t, streams, "held", 2)
}
