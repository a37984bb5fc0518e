package bench

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/grpclimit"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/internal/testredis"
	"github.com/weir-go/weir/redisstore"
)

// BenchmarkShape has traffic that the other benchmarks do not.
func BenchmarkShape(b *testing.B) {
	each := func(shape string, run func(b *testing.B, c contender)) {
		for _, c := range memoryContenders() {
			b.Run(shape+"/"+c.name, func(b *testing.B) { run(b, c) })
		}
	}
	million := sync.OnceValues(func() ([]string, []string) { return addresses(1_000_000) })
	each("skewed", func(b *testing.B, c contender) {
		keys, _ := million()
		zipf, visited := rand.NewZipf(rand.New(rand.NewPCG(1, 9)), 1.1, 1, uint64(len(keys)-1)), make([]string, 1<<20)
		for i := range visited {
			visited[i] = strings.Clone(keys[zipf.Uint64()])
		}
		visit(b, warm(c.make(b, roomyCount/100, roomyPeriod), keys), visited, true)
	})
	each("200-byte-keys", func(b *testing.B, c contender) {
		firstSeen, visited := addresses(10_000)
		for _, keys := range [][]string{firstSeen, visited} {
			for i, key := range keys {
				keys[i] = strings.Repeat("k", 200-len(key)) + key
			}
		}
		visit(b, warm(c.make(b, roomyCount/10_000, roomyPeriod), firstSeen), visited, true)
	})
	each("churn", func(b *testing.B, c contender) { // every key is new, and expires in a tenth of a second
		allow := c.make(b, 1, 100*time.Millisecond)
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			allow(strconv.Itoa(i))
		}
	})
	each("at-the-limit", func(b *testing.B, c contender) { // logs are full, and entries expire all the time
		firstSeen, visited := addresses(10_000)
		allow := c.make(b, 100, 100*time.Millisecond)
		for began := time.Now(); time.Since(began) < 200*time.Millisecond; {
			show(allow, firstSeen)
		}
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			allow(visited[i%len(visited)])
		}
	})
	tenMillion := sync.OnceValues(func() ([]string, []string) { return addresses(10_000_000) })
	each("10M-keys", func(b *testing.B, c contender) {
		firstSeen, visited := tenMillion()
		allow := warm(c.make(b, 1000, roomyPeriod), firstSeen)
		for i := 0; b.Loop(); i++ {
			allow(visited[i%len(visited)])
		}
	})
}

// BenchmarkOperation times each method on 10,000 keys: in memory from one
// goroutine, and on Redis from 64.
func BenchmarkOperation(b *testing.B) {
	keys, _ := addresses(10_000)
	server := testredis.Start(b)
	for _, kind := range []string{"memory", "redis", "hybrid"} {
		for _, name := range []string{"allow", "peek", "charge", "allow-and-settle", "allow-and-reset", "wait", "three-limits", "two-keys"} {
			b.Run(kind+"/"+name, func(b *testing.B) {
				store, callers := weir.Store(weir.NewMemory()), 1
				if server.Do("flushall"); kind == "redis" {
					store, callers = openStore(b, server), 64
				} else if kind == "hybrid" {
					store, callers = openStore(b, server, redisstore.Hybrid()), 64
				}
				const count = 1_000_000
				one := must(weir.New(store, "one", weir.SlidingWindow(count, time.Hour)))
				three := must(weir.New(store, "three", weir.TokenBucket(count, time.Hour), weir.SlidingWindow(count, time.Hour), weir.CalendarWindow(count, weir.Month, nil)))
				operation := map[string]func(key string) bool{
					"allow":  func(key string) bool { return must(one.Allow(ctx, key)).Allowed },
					"peek":   func(key string) bool { return must(one.Peek(ctx, key, 1)).Allowed },
					"charge": func(key string) bool { return must(one.Charge(ctx, key, 1)).Allowed },
					"allow-and-settle": func(key string) bool {
						return one.Settle(ctx, must(one.AllowN(ctx, key, 9)), key, 9, 1) == nil
					},
					"allow-and-reset": func(key string) bool { return must(one.Allow(ctx, key)).Allowed && one.Reset(ctx, key) == nil },
					"wait":            func(key string) bool { return one.Wait(ctx, key) == nil },
					"three-limits":    func(key string) bool { return must(three.Allow(ctx, key)).Allowed },
					"two-keys": func(key string) bool {
						return must(weir.AllowAll(ctx, one.Claim(key, 1), one.Claim(key[1:], 1))).Allowed
					},
				}[name]
				call := func(_ int, key string) bool { return operation(key) }
				load(callers, 5*len(keys), 1, keys, call)
				b.ReportAllocs()
				b.ResetTimer()
				if passed, _ := load(callers, b.N, 32, keys, call); passed < int64(b.N) {
					b.Fatalf("%d of %d passed", passed, b.N)
				}
			})
		}
	}
}

// BenchmarkWaiters has 10,000 goroutines wait on one key that allows 100,000 a
// second. Lateness is how much longer they took than the limit demands.
func BenchmarkWaiters(b *testing.B) {
	const waiters, rate, rounds = 10_000, 100_000, 10
	for _, limit := range []weir.Limit{weir.TokenBucket(rate, time.Second).WithBurst(1000), weir.LeakyBucket(rate, time.Second).WithBurst(1000), weir.SlidingWindow(rate/100, 10*time.Millisecond)} {
		b.Run(string(limit.Algorithm()), func(b *testing.B) {
			l := must(weir.New(weir.NewMemory(), "a", limit))
			var passed atomic.Int64
			for b.Loop() {
				var group sync.WaitGroup
				for range waiters {
					group.Go(func() {
						for range rounds {
							if l.Wait(ctx, "k") == nil {
								passed.Add(1)
							}
						}
					})
				}
				group.Wait()
			}
			b.ReportMetric(100*(b.Elapsed().Seconds()*rate/float64(passed.Load())-1), "%-late")
		})
	}
}

type address string

func (a address) Network() string { return "tcp" }
func (a address) String() string  { return string(a) }

func BenchmarkInterceptor(b *testing.B) {
	keys, _ := addresses(10_000)
	var calls []context.Context
	for _, key := range keys {
		calls = append(calls, peer.NewContext(ctx, &peer.Peer{Addr: address(key + ":50001")}))
	}
	limit, info := grpclimit.New(must(weir.New(weir.NewMemory(), "api", weir.SlidingWindow(plenty, roomyPeriod)))), &grpc.UnaryServerInfo{FullMethod: "/shop.Cart/Add"}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		must(limit.Unary(calls[i%len(calls)], nil, info, func(context.Context, any) (any, error) { return nil, nil }))
	}
}

// BenchmarkConcurrent has 64 callers go through the middleware and the interceptor, on each store.
func BenchmarkConcurrent(b *testing.B) {
	keys, _ := addresses(10_000)
	for i := range keys {
		keys[i] += ":50001"
	}
	const callers = 64
	run := func(b *testing.B, call func(caller int, peer string) bool) {
		load(callers, 2*len(keys), 1, keys, call)
		b.ResetTimer()
		if passed, _ := load(callers, b.N, 32, keys, call); passed < int64(b.N) {
			b.Fatalf("%d of %d passed", passed, b.N)
		}
	}
	limit := weir.SlidingWindow(plenty, roomyPeriod)
	eachStore(b, "middleware", func(b *testing.B, store weir.Store) {
		handler := httplimit.New(must(weir.New(store, "api", limit)))(nothing)
		var sinks [callers]sink
		var requests [callers]*http.Request
		for i := range callers {
			sinks[i].header, requests[i] = http.Header{}, httptest.NewRequest(http.MethodGet, "/", nil)
		}
		run(b, func(caller int, from string) bool {
			w, r := &sinks[caller], requests[caller]
			clear(w.header)
			r.RemoteAddr = from
			handler.ServeHTTP(w, r)
			return w.status == 0
		})
	})
	eachStore(b, "interceptor", func(b *testing.B, store weir.Store) {
		interceptor, info := grpclimit.New(must(weir.New(store, "api", limit))), &grpc.UnaryServerInfo{FullMethod: "/shop.Cart/Add"}
		run(b, func(_ int, from string) bool {
			_, err := interceptor.Unary(peer.NewContext(ctx, &peer.Peer{Addr: address(from)}), nil, info, func(context.Context, any) (any, error) { return nil, nil })
			return err == nil
		})
	})
}
