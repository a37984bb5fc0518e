package shed_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/shed"
)

// fill takes every place of a shedder that has seen no call end.
func fill(t *testing.T, s *shed.Shedder) (permits []*shed.Permit) {
	t.Helper()
	for range s.Stats().Limit {
		permit, err := s.Acquire(t.Context(), "")
		if err != nil {
			t.Fatal(err)
		}
		permits = append(permits, permit)
	}
	return permits
}

func TestAHigherPriorityGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shed.New()
		permits := fill(t, s)
		admitted := make(chan weir.Priority, 3)
		for _, p := range []weir.Priority{weir.PriorityLow, weir.PriorityNormal, weir.PriorityHigh} {
			go func() {
				if _, err := s.Acquire(weir.WithPriority(t.Context(), p), ""); err == nil {
					admitted <- p
				}
			}()
			synctest.Wait()
		}
		var order []weir.Priority
		for _, permit := range permits[:3] {
			permit.Cancel()
			permit.Done(nil) // which frees no second place
			synctest.Wait()
			order = append(order, <-admitted)
			if len(admitted) > 0 {
				t.Fatal("one place has admitted two calls")
			}
		}
		if !slices.Equal(order, []weir.Priority{weir.PriorityHigh, weir.PriorityNormal, weir.PriorityLow}) {
			t.Errorf("the order was %v", order)
		}
	})
}

func TestAWaiterLeavesInTimeAndHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shed.New()
		running := len(fill(t, s))
		wait := func(ctx context.Context) (time.Duration, error) {
			start := time.Now()
			permit, err := s.Acquire(weir.WithPriority(ctx, weir.PriorityLow), "")
			permit.Done(nil)
			return time.Since(start), err
		}

		if waited, err := wait(t.Context()); !errors.Is(err, shed.ErrOverloaded) || waited != 2*time.Second {
			t.Errorf("with no deadline: %v after %v", err, waited)
		}
		hurried, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if waited, err := wait(hurried); !errors.Is(err, shed.ErrOverloaded) || waited >= 100*time.Millisecond {
			t.Errorf("with a deadline: %v after %v", err, waited)
		}
		leaving, leave := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, leave)
		if waited, err := wait(leaving); !errors.Is(err, context.Canceled) || waited != time.Millisecond {
			t.Errorf("cancelled: %v after %v", err, waited)
		}

		stats := s.Stats()
		if stats.Running != running || stats.Queued != 0 || stats.Shed(weir.PriorityLow) != 2 || stats.Shed(weir.PriorityNormal) != 0 {
			t.Errorf("got %+v", stats)
		}
	})
}

func TestAFloodFillsNoEndlessQueueAndPushesOutNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shed.New()
		fill(t, s)
		var callers sync.WaitGroup
		callers.Go(func() { _, _ = s.Acquire(weir.WithPriority(t.Context(), weir.PriorityHigh), "") })
		synctest.Wait()
		for i := range 12_000 {
			callers.Go(func() { _, _ = s.Acquire(t.Context(), strconv.Itoa(i)) })
			if i%1000 == 0 {
				synctest.Wait()
			}
		}
		synctest.Wait()
		if stats := s.Stats(); stats.Queued > 10_100 || stats.Shed(weir.PriorityHigh) != 0 {
			t.Errorf("got %+v", stats)
		}
		callers.Wait()
	})
}

// One call in a hundred is never done. Were those to keep their places, they would soon have all.
func TestCallsThatStayOpenDoNotFillTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shed.New()
		var callers sync.WaitGroup
		for i := range 6000 {
			time.Sleep(5 * time.Millisecond)
			callers.Go(func() {
				permit, err := s.Acquire(t.Context(), "")
				if err != nil {
					t.Error(err)
				}
				if i%100 != 0 {
					time.Sleep(10 * time.Millisecond)
					permit.Done(nil)
				}
			})
		}
		callers.Wait()
		if stats := s.Stats(); stats.Running > 10 {
			t.Errorf("got %+v", stats)
		}
	})
}

// This test is not parallel, so the heap is its own.
func TestAnyNumberOfTenantsTakesNoMemory(t *testing.T) {
	s := shed.New()
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	for i := range 400_000 {
		permit, _ := s.Acquire(context.Background(), strconv.Itoa(i/2))
		permit.Done(nil)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	if grown := int64(after.HeapAlloc) - int64(before.HeapAlloc); grown > 1<<20 || s.Stats().Running != 0 {
		t.Errorf("the heap grew by %d bytes, and the shedder has %+v", grown, s.Stats())
	}
}
