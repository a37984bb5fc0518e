package bench

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/semaphore"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/testredis"
)

const placesOfAKey = 1000

// placeContender takes a place for a key, and frees it again unless it is to be kept.
type placeContender func(key string, keep bool) bool

func weirPlaces(store weir.Store) placeContender {
	l := must(weir.New(store, "bench", weir.InFlight(placesOfAKey)))
	return func(key string, keep bool) bool {
		permit, err := weir.Acquire(ctx, l.Claim(key, 1))
		if !keep {
			permit.Release()
		}
		return err == nil && permit.Allowed
	}
}

// semaphorePlaces never forgets a key, which spares it a second look into the map.
func semaphorePlaces() placeContender {
	var mu sync.Mutex
	byKey := map[string]*semaphore.Weighted{}
	return func(key string, keep bool) bool {
		mu.Lock()
		places := byKey[key]
		if places == nil {
			places = semaphore.NewWeighted(placesOfAKey)
			byKey[key] = places
		}
		mu.Unlock()
		allowed := places.TryAcquire(1)
		if allowed && !keep {
			places.Release(1)
		}
		return allowed
	}
}

// BenchmarkPlaces takes and frees places on all cores. With held=true, each key also has a
// place that is held throughout.
func BenchmarkPlaces(b *testing.B) {
	firstSeen, visited := addresses(10_000)
	contenders := map[string]func() placeContender{
		"semaphores": semaphorePlaces,
		"weir":       func() placeContender { return weirPlaces(weir.NewMemory()) },
	}
	for _, held := range []bool{false, true} {
		for _, name := range []string{"semaphores", "weir"} {
			b.Run(fmt.Sprintf("held=%v/%s", held, name), func(b *testing.B) {
				take := contenders[name]()
				warm(func(key string) bool { return take(key, held) }, firstSeen)
				b.ReportAllocs()
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					for next := rand.IntN(len(visited)); pb.Next(); next = (next + 1) % len(visited) {
						allowed := take(visited[next], false)
						if !allowed {
							b.Error("a place was refused")
						}
					}
				})
			})
		}
	}
}

// sortedSetTake keeps each place as a member of a sorted set, scored by when it lapses.
var sortedSetTake = redis.NewScript(`
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[1]) then
  return 0
end
redis.call('ZADD', KEYS[1], now + ARGV[3], ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return 1`)

// sortedSetPlaces frees a place with one plain command, which is faster than a second script.
func sortedSetPlaces(client redis.UniversalClient) placeContender {
	return func(key string, keep bool) bool {
		id := strconv.FormatUint(rand.Uint64(), 36)
		allowed := must(sortedSetTake.Run(ctx, client, []string{key}, placesOfAKey, id, weir.LeaseTime.Milliseconds()).Bool())
		if allowed && !keep {
			must(client.ZRem(ctx, key, id).Result())
		}
		return allowed
	}
}

func BenchmarkPlacesOnRedis(b *testing.B) {
	server := testredis.Start(b)
	takeAndFree := func(take placeContender) allow {
		return func(key string) bool { return take(key, false) }
	}
	contenders := []redisContender{
		{"sorted-set", func(b *testing.B, server *testredis.Server, _ int64, _ time.Duration) allow {
			return takeAndFree(sortedSetPlaces(peerClient(b, server)))
		}},
		{"weir", func(b *testing.B, server *testredis.Server, _ int64, _ time.Duration) allow {
			return takeAndFree(weirPlaces(openStore(b, server)))
		}},
	}
	for _, callers := range []int{1, 256} {
		for _, c := range contenders {
			b.Run(fmt.Sprintf("callers=%d/%s", callers, c.name), func(b *testing.B) { timeOnRedis(b, c, callers, server) })
		}
	}
}

var scriptCalls = regexp.MustCompile(`cmdstat_eval(?:sha)?:calls=(\d+)`)

// scriptsIn counts the scripts that Redis runs in a span of time.
func scriptsIn(server *testredis.Server, span time.Duration) (calls float64) {
	server.Do("config", "resetstat")
	time.Sleep(span)
	for _, match := range scriptCalls.FindAllStringSubmatch(server.Do("info", "commandstats"), -1) {
		calls += must(strconv.ParseFloat(match[1], 64))
	}
	return calls
}

// BenchmarkOpenPlaces counts a node's calls while it holds 100,000 places, and while it holds
// none. Most are heartbeats.
func BenchmarkOpenPlaces(b *testing.B) {
	const span = 12 * time.Second
	for _, open := range []int{0, 100_000} {
		b.Run(fmt.Sprint("open=", open), func(b *testing.B) {
			server := testredis.Start(b)
			store := openStore(b, server)
			take := weirPlaces(store)
			keys, _ := addresses(100_000)
			load(256, open+1, 1, keys, func(_ int, key string) bool { return take(key, open > 0) })
			b.ReportMetric(scriptsIn(server, span)/span.Seconds(), "calls/s")
		})
	}
}
