package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	"github.com/ulule/limiter/v3"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/weir-go/weir"
)

var ctx = context.Background()

// allow is one decision through a limiter's public API.
type allow func(key string) bool

// contender makes a limiter of count per period.
type contender struct {
	name string
	make func(b *testing.B, count int64, period time.Duration) allow
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func weirAllow(store weir.Store, limits ...weir.Limit) allow {
	l := must(weir.New(store, "bench", limits...))
	return func(key string) bool {
		d, err := l.Allow(ctx, key)
		return err == nil && d.Allowed
	}
}

var algorithms = []func(int64, time.Duration) weir.Limit{
	weir.TokenBucket, weir.FixedWindow, weir.SlidingCounter, weir.SlidingWindow, weir.SlidingLog, weir.LeakyBucket,
}

func memoryContenders() []contender {
	all := []contender{
		{"sethvargo", func(b *testing.B, count int64, period time.Duration) allow {
			store := must(memorystore.New(&memorystore.Config{Tokens: uint64(count), Interval: period}))
			b.Cleanup(func() { _ = store.Close(ctx) })
			return func(key string) bool {
				_, _, _, ok, err := store.Take(ctx, key)
				return err == nil && ok
			}
		}},
		{"xtime", func(_ *testing.B, count int64, period time.Duration) allow {
			limiters := xsync.NewMap[string, *rate.Limiter]()
			fresh := func() (*rate.Limiter, bool) {
				return rate.NewLimiter(rate.Limit(float64(count)/period.Seconds()), int(count)), false
			}
			return func(key string) bool {
				l, ok := limiters.Load(key)
				if !ok {
					l, _ = limiters.LoadOrCompute(key, fresh)
				}
				return l.Allow()
			}
		}},
		{"throttled", func(_ *testing.B, count int64, period time.Duration) allow {
			quota := throttled.RateQuota{MaxRate: throttled.PerDuration(int(count), period), MaxBurst: int(count - 1)}
			l := must(throttled.NewGCRARateLimiterCtx(must(memstore.NewCtx(0)), quota))
			return func(key string) bool {
				limited, _, err := l.RateLimitCtx(ctx, key, 1)
				return err == nil && !limited
			}
		}},
		{"ulule", func(_ *testing.B, count int64, period time.Duration) allow {
			l := limiter.New(ululememory.NewStore(), limiter.Rate{Limit: count, Period: period})
			return func(key string) bool {
				c, err := l.Get(ctx, key)
				return err == nil && !c.Reached
			}
		}},
	}
	for _, limit := range algorithms {
		all = append(all, contender{"weir-" + string(limit(1, time.Second).Algorithm()), func(_ *testing.B, count int64, period time.Duration) allow {
			return weirAllow(weir.NewMemory(weir.WithMaxBytes(4<<30)), limit(count, period))
		}})
	}
	return all
}

// addresses returns n distinct keys like a server's clients, in an order that has
// nothing to do with the order in which a limiter first saw them.
func addresses(n int) (firstSeen, visited []string) {
	firstSeen = make([]string, n)
	for i := range firstSeen {
		a := uint32(i+1) * 2654435761
		firstSeen[i] = fmt.Sprintf("%d.%d.%d.%d", a>>24, a>>16&255, a>>8&255, a&255)
	}
	// Copies: a request's key is never the very string that a map has stored.
	random := rand.New(rand.NewPCG(1, 2))
	for len(visited) < 1<<17 { // longer than a branch predictor can learn
		for _, i := range random.Perm(n) {
			visited = append(visited, strings.Clone(firstSeen[i]))
		}
	}
	return firstSeen, visited
}

func show(allow allow, keys []string) {
	for _, key := range keys {
		allow(key)
	}
}

// warm shows every key to a limiter once.
func warm(allow allow, keys []string) allow {
	show(allow, keys)
	runtime.GC()
	return allow
}

// visit times decisions on keys in turn, and fails unless each one is want.
func visit(b *testing.B, allow allow, keys []string, want bool) {
	b.ReportAllocs()
	for next := 0; b.Loop(); {
		if allow(keys[next]) != want {
			b.Fatalf("a decision on %s was not %v", keys[next], want)
		}
		if next++; next == len(keys) {
			next = 0
		}
	}
}

// roomy never refuses within a run, yet refills slowly enough that a busy bucket
// is never full, which would be the cheaper case.
const roomyCount, roomyPeriod = 1_000_000_000, 300 * 24 * time.Hour

func eachSize(b *testing.B, run func(b *testing.B, c contender, firstSeen, visited []string)) {
	for _, n := range []int{1, 10_000, 1_000_000} {
		keys := sync.OnceValues(func() ([]string, []string) { return addresses(n) })
		for _, c := range memoryContenders() {
			b.Run(fmt.Sprintf("keys=%d/%s", n, c.name), func(b *testing.B) {
				firstSeen, visited := keys()
				run(b, c, firstSeen, visited)
			})
		}
	}
}

func BenchmarkAllow(b *testing.B) {
	eachSize(b, func(b *testing.B, c contender, firstSeen, visited []string) {
		visit(b, warm(c.make(b, roomyCount/int64(len(firstSeen)), roomyPeriod), firstSeen), visited, true)
	})
}

func BenchmarkRefuse(b *testing.B) {
	eachSize(b, func(b *testing.B, c contender, firstSeen, visited []string) {
		visit(b, warm(c.make(b, 1, roomyPeriod), firstSeen), visited, false)
	})
}

func BenchmarkAllCores(b *testing.B) {
	eachSize(b, func(b *testing.B, c contender, firstSeen, visited []string) {
		allow := warm(c.make(b, roomyCount/int64(len(firstSeen)), roomyPeriod), firstSeen)
		b.ResetTimer()
		b.RunParallel(func(pb *testing.PB) {
			for next := rand.IntN(len(visited)); pb.Next(); next = (next + 1) % len(visited) {
				allow(visited[next])
			}
		})
	})
}

func heap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkFirstSight fills an empty limiter with a million keys. A limiter that
// keeps the caller's strings is not charged for them.
func BenchmarkFirstSight(b *testing.B) {
	keys, _ := addresses(1_000_000)
	for _, c := range memoryContenders() {
		b.Run(c.name, func(b *testing.B) {
			var spent time.Duration
			for range b.N {
				before := heap()
				allow, start := c.make(b, 1000, roomyPeriod), time.Now()
				for _, key := range keys {
					allow(key)
				}
				spent += time.Since(start)
				b.ReportMetric((heap()-before)/float64(len(keys)), "B/key")
				runtime.KeepAlive(allow)
			}
			b.ReportMetric(float64(spent)/float64(b.N*len(keys)), "ns/op")
		})
	}
}

// BenchmarkStall times each call while a table grows to a million keys, and then
// while they expire and are swept. The idle row times no limiter at all: it shows
// the pauses of the machine and the collector.
func BenchmarkStall(b *testing.B) {
	keys, _ := addresses(1_000_000)
	idle := contender{"idle", func(*testing.B, int64, time.Duration) allow { return func(string) bool { return true } }}
	for _, c := range append(memoryContenders(), idle) {
		b.Run(c.name, func(b *testing.B) {
			allow := c.make(b, 1, 2*time.Second)
			runtime.GC()
			var worst time.Duration
			var slow float64
			for i, start := 0, time.Now(); time.Since(start) < 5*time.Second; i++ {
				key := keys[i%1000]
				if i < len(keys) {
					key = keys[i]
				}
				before := time.Now()
				allow(key)
				took := time.Since(before)
				if worst = max(worst, took); took > time.Millisecond {
					slow++
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(worst.Microseconds()), "worst-µs")
			b.ReportMetric(slow, "over-1ms")
		})
	}
}
