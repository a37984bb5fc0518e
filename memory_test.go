package weir_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/weirtest"
)

var ctx = context.Background()

var everyAlgorithm = []string{"fixed-window", "sliding-log", "sliding-window", "sliding-counter", "token-bucket", "leaky-bucket"}

func limiter(t *testing.T, store weir.Store, name string, texts ...string) *weir.Limiter {
	t.Helper()
	limits := make([]weir.Limit, len(texts))
	for i, text := range texts {
		limits[i] = parse(t, text)
	}
	l, err := weir.New(store, name, limits...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func allowed(t *testing.T, l *weir.Limiter, key string, cost int64) bool {
	d, err := l.AllowN(ctx, key, cost)
	if err != nil {
		t.Fatal(err)
	}
	return d.Allowed
}

func flood(t *testing.T, l *weir.Limiter, from, to int) {
	for i := from; i < to; i++ {
		if !allowed(t, l, strconv.Itoa(i), 1) {
			t.Fatalf("fresh key %d was refused", i)
		}
	}
}

func heap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryConforms(t *testing.T) {
	weirtest.TestStore(t, time.Nanosecond, func(_ *testing.T, now func() time.Time) weir.Store {
		return weir.NewMemory(weir.WithClock(now))
	})
}

// wrapped hides a Memory, so that a single limit too goes through Decide.
type wrapped struct{ weir.Store }

func TestMemoryConformsThroughCalls(t *testing.T) {
	weirtest.TestStore(t, time.Nanosecond, func(_ *testing.T, now func() time.Time) weir.Store {
		return wrapped{weir.NewMemory(weir.WithClock(now))}
	})
}

func TestAClockMayStartAtTheZeroTime(t *testing.T) {
	clock := weirtest.NewClock(time.Time{})
	l := limiter(t, weir.NewMemory(weir.WithClock(clock.Now)), "a", "1/s")
	first, second := allowed(t, l, "k", 1), allowed(t, l, "k", 1)
	clock.Advance(time.Second)
	if third := allowed(t, l, "k", 1); !first || second || !third {
		t.Fatal(first, second, third)
	}
}

func TestMemoryComesBackWhileAFewKeysStayActive(t *testing.T) {
	for _, algorithm := range everyAlgorithm {
		clock := weirtest.NewClock(time.Now())
		store := weir.NewMemory(weir.WithClock(clock.Now))
		l := limiter(t, store, "a", "100/min "+algorithm)
		before := heap()
		flood(t, l, 0, 50_000)
		full := heap() - before
		for range 300 {
			clock.Advance(time.Second)
			flood(t, l, 0, 10)
		}
		if left, stats := heap()-before, store.Stats(); left > full/10 || stats.Keys > 10 || stats.Evicted > 0 {
			t.Errorf("%s: %d of %d bytes are left, %+v", algorithm, left, full, stats)
		}
	}
}

func TestAnIdleStoreGivesMemoryBackAndKeepsWhatCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := weir.NewMemory()
		yearly := limiter(t, store, "yearly", "5/365day")
		allowed(t, yearly, "spent", 5)
		time.Sleep(time.Hour)
		flood(t, limiter(t, store, "brief", "10/s"), 0, 50_000)
		time.Sleep(5 * time.Second)
		if stats := store.Stats(); stats.Keys != 1 || stats.Bytes > 1024 || allowed(t, yearly, "spent", 1) {
			t.Fatalf("%+v", stats)
		}
	})
}

func TestAFloodPastTheCapSparesThrottledKeys(t *testing.T) {
	for _, maxBytes := range []int64{1, 2 << 20} {
		for i, algorithm := range everyAlgorithm[2:5] {
			clock := weirtest.NewClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
			store := weir.NewMemory(weir.WithClock(clock.Now), weir.WithMaxBytes(maxBytes))
			same, other := limiter(t, store, "a", "5/365day "+algorithm), limiter(t, store, "b", "5/365day "+everyAlgorithm[i])
			for key := range 20 {
				allowed(t, same, "spent"+strconv.Itoa(key), 5)
				allowed(t, other, "spent"+strconv.Itoa(key), 5)
			}
			for day := range 10 {
				clock.Advance(24 * time.Hour)
				flood(t, same, day*8000, (day+1)*8000)
			}
			clock.Advance(20 * 24 * time.Hour)
			if stats := store.Stats(); stats.Bytes > max(maxBytes, 128<<10) || stats.Keys+stats.Evicted != 80_040 {
				t.Errorf("%s under %d bytes: %+v", algorithm, maxBytes, stats)
			}
			for key := range 20 {
				if allowed(t, same, "spent"+strconv.Itoa(key), 1) || allowed(t, other, "spent"+strconv.Itoa(key), 1) {
					t.Fatalf("%s under %d bytes: key %d was forgiven", algorithm, maxBytes, key)
				}
			}
		}
	}
}

func TestTheCapCountsLongLogs(t *testing.T) {
	clock := weirtest.NewClock(time.Now())
	store := weir.NewMemory(weir.WithClock(clock.Now), weir.WithMaxBytes(1<<20))
	l := limiter(t, store, "a", "1000/day sliding-log")
	before := heap()
	for range 400 {
		clock.Advance(time.Second)
		flood(t, l, 0, 500)
	}
	if grown, stats := heap()-before, store.Stats(); grown > 1<<20+100<<10 || stats.Evicted == 0 {
		t.Fatalf("the heap grew by %d; %+v", grown, stats)
	}
}

func TestBytesPerKeyMatchesTheHeap(t *testing.T) {
	const keys = 100_000
	for _, algorithm := range everyAlgorithm {
		store := weir.NewMemory(weir.WithClock(weirtest.NewClock(time.Now()).Now))
		l := limiter(t, store, "a", "10000/h "+algorithm)
		before := heap()
		flood(t, l, 0, keys)
		got := (heap() - before) / keys
		if want, _ := l.Limits()[0].BytesPerKey(); got < want*9/10 || got > want*11/10 {
			t.Errorf("%s takes %d bytes a key, and says %d", algorithm, got, want)
		}
	}
}

func TestDroppedStoresLeaveNothing(t *testing.T) {
	goroutines := runtime.NumGoroutine()
	var last weak.Pointer[weir.Memory]
	before := heap()
	for range 20_000 {
		store := weir.NewMemory()
		l, _ := weir.New(store, "a", weir.TokenBucket(1, time.Hour))
		allowed(t, l, "k", 1)
		last = weak.Make(store)
	}
	// The slack is for timers that are firing.
	if left := heap() - before; runtime.NumGoroutine() > goroutines+100 || last.Value() != nil || left > 20<<20 {
		t.Fatalf("%d goroutines and %d bytes are left", runtime.NumGoroutine()-goroutines, left)
	}
}

func TestAllowDoesNotAllocate(t *testing.T) {
	for _, algorithm := range everyAlgorithm {
		l := limiter(t, weir.NewMemory(), "a", "50/h "+algorithm)
		allowed(t, l, "k", 1)
		if n := testing.AllocsPerRun(100, func() { allowed(t, l, "k", 1) }); n > 0 {
			t.Errorf("%s allocates %v times", algorithm, n)
		}
	}
}
