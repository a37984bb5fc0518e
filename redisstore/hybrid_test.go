package redisstore_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/testredis"
	"github.com/weir-go/weir/redisstore"
	"github.com/weir-go/weir/weirtest"
)

func midnight() *weirtest.Clock {
	return weirtest.NewClock(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
}

func TestHybridOnOneNodeMatchesExactMode(t *testing.T) {
	t.Parallel()
	url := testredis.Start(t).URL()
	for seed, algorithm := range everyAlgorithm {
		clock, random := midnight(), rand.New(rand.NewPCG(uint64(seed), 4))
		in := func(namespace string, options ...redisstore.Option) (*redisstore.Store, *weir.Limiter) {
			store := openInOrder(t, url, append(options, redisstore.WithClock(clock.Now), redisstore.WithNamespace(namespace))...)
			return store, limiter(t, store, "a", "1000/5s "+algorithm)
		}
		_, exact := in("exact")
		store, hybrid := in("hybrid", redisstore.Hybrid())
		for step := range 60 {
			requests, cost := random.IntN(40), 1+random.Int64N(9)
			got := passing(t, 3, requests, func(int) weir.Decision { return ask(t, hybrid, "k", cost) })
			want := passing(t, 3, requests, func(int) weir.Decision { return ask(t, exact, "k", cost) })
			if got != want {
				t.Fatalf("%s, step %d: hybrid allowed %d, and exact mode %d", algorithm, step, got, want)
			}
			clock.Advance(time.Duration(20+random.IntN(700)) * time.Millisecond)
		}
		equal(t, "close", store.Close(), nil)
		_, after := in("hybrid")
		equal(t, algorithm+": left in Redis", ask(t, after, "k", 0).Remaining, ask(t, exact, "k", 0).Remaining)
	}
}

func TestHybridDecidesLocallyAndFlushesOnClose(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	clock := redisstore.WithClock(midnight().Now) // the view stays fresh, however long the test takes
	store := open(t, server.URL(), redisstore.Hybrid(), clock)
	l := limiter(t, store, "a", "100000/day", "50000/day token-bucket")
	ask(t, l, "k", 1)
	server.Freeze()
	equal(t, "allowed without Redis", passing(t, 4, 250, func(int) weir.Decision { return ask(t, l, "k", 1) }), 1000)
	server.Thaw()
	equal(t, "close", store.Close(), nil)
	equal(t, "left in Redis", ask(t, limiter(t, open(t, server.URL(), clock), "a", "100000/day"), "k", 0).Remaining, 100000-1001)
}

func TestAHybridFleetOvershootsByAtMostItsSlack(t *testing.T) {
	t.Parallel()
	const nodes = 4
	relay, clock := testredis.StartRelay(t, testredis.Start(t).Addr), midnight()
	var fleet []*redisstore.Store
	for range nodes {
		fleet = append(fleet, open(t, relay.URL(), redisstore.Hybrid(), redisstore.WithClock(clock.Now)))
	}
	relay.SetRoundTrip(6 * time.Millisecond)
	for _, algorithm := range everyAlgorithm[:5] {
		for _, count := range []int64{49, 2000} {
			var limiters []*weir.Limiter
			for _, store := range fleet {
				limiters = append(limiters, limiter(t, store, strconv.Itoa(int(count)), strconv.Itoa(int(count))+"/h "+algorithm))
			}
			allowed := passing(t, 4*nodes, int(count)/4, func(i int) weir.Decision { return ask(t, limiters[i%nodes], "k", 1) })
			if slack := count / 50; allowed < count || allowed > count+nodes*slack {
				t.Errorf("%d/h %s allowed %d", count, algorithm, allowed)
			}
		}
	}
}

// Redis is frozen while the nodes spend, so that none of them can hear of the others.
func TestHybridNodesThatSawTheSameRoomEachSpendTheirSlack(t *testing.T) {
	t.Parallel()
	const nodes, count, slack = 4, 2000, 40
	server := testredis.Start(t)
	clock := redisstore.WithClock(midnight().Now)
	exact := open(t, server.URL(), clock)
	var fleet []*redisstore.Store
	for range nodes {
		fleet = append(fleet, open(t, server.URL(), redisstore.Hybrid(), clock))
	}
	for _, algorithm := range everyAlgorithm[:5] {
		limit := "2000/h " + algorithm
		ask(t, limiter(t, exact, "a", limit), "k", count-slack)
		var limiters []*weir.Limiter
		for _, store := range fleet {
			l := limiter(t, store, "a", limit)
			equal(t, algorithm+": remaining", ask(t, l, "k", 0).Remaining, slack)
			limiters = append(limiters, l)
		}
		request := func(node int) weir.Decision { return ask(t, limiters[node], "k", 1) }
		server.Freeze()
		equal(t, algorithm+": allowed within the slack", passing(t, nodes, slack, request), nodes*slack)
		server.Thaw()
		equal(t, algorithm+": allowed beyond it", passing(t, nodes, 5, request), 0)
	}
}

func TestHybridUsageFromAnEndedWindowIsDropped(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	relay, clock := testredis.StartRelay(t, server.Addr), midnight()
	store := open(t, relay.URL(), redisstore.Hybrid(), redisstore.WithClock(clock.Now))
	observer := open(t, server.URL(), redisstore.WithClock(clock.Now))
	for _, algorithm := range everyAlgorithm[:5] {
		ask(t, limiter(t, store, "a", "1000/min "+algorithm), "k", 1)
	}
	// Once the store knows that Redis is gone, it keeps its reports.
	relay.CutOff.Store(true)
	for range 5 {
		ask(t, limiter(t, store, "other", "1/s"), "k", 1)
	}
	for _, algorithm := range everyAlgorithm[:5] {
		l := limiter(t, store, "a", "1000/min "+algorithm)
		equal(t, "allowed", passing(t, 1, 20, func(int) weir.Decision { return ask(t, l, "k", 1) }), 20)
		equal(t, "degraded past the slack", ask(t, l, "k", 1).Degraded, true)
	}
	clock.Advance(3 * time.Minute)
	for _, algorithm := range everyAlgorithm[:5] {
		ask(t, limiter(t, observer, "a", "1000/min "+algorithm), "k", 5)
	}
	relay.CutOff.Store(false)
	isBack(t, store)
	equal(t, "close", store.Close(), nil) // it waits for the reports that are under way, too
	for _, algorithm := range everyAlgorithm[:5] {
		equal(t, algorithm, ask(t, limiter(t, observer, "a", "1000/min "+algorithm), "k", 0).Remaining, 995)
	}
}

func TestHybridSettlesResetsAndSpansACluster(t *testing.T) {
	t.Parallel()
	store := open(t, testredis.Cluster(t)[0].URL(), redisstore.Hybrid(), redisstore.WithClock(midnight().Now))
	user, global := limiter(t, store, "user", "1000/h"), limiter(t, store, "global", "1500/h fixed-window")
	ask(t, user, "k", 1)
	equal(t, "settle", user.Settle(ctx, ask(t, user, "k", 15), "k", 15, 5), nil)
	equal(t, "remaining", ask(t, user, "k", 0).Remaining, 994)
	reported := ask(t, user, "k", 10)
	equal(t, "flush", store.Flush(), nil)
	equal(t, "settle", user.Settle(ctx, reported, "k", 10, 4), nil)
	equal(t, "remaining in Redis", ask(t, user, "k", 2000).Remaining, 990)
	ask(t, user, "k", 3)
	equal(t, "reset", user.Reset(ctx, "k"), nil)
	equal(t, "remaining", ask(t, user, "k", 0).Remaining, 1000)

	random := rand.New(rand.NewPCG(1, 7))
	equal(t, "allowed", passing(t, 1, 2000, func(int) weir.Decision {
		d, err := weir.AllowAll(ctx, user.Claim(strconv.Itoa(random.IntN(3)), 1), global.Claim("all", 1))
		equal(t, "error", err, nil)
		return d
	}), 1500)
}

func TestHybridRefusesACostOfNothingWhileOverdrawn(t *testing.T) {
	t.Parallel()
	store := open(t, testredis.Start(t).URL(), redisstore.Hybrid(), redisstore.WithClock(midnight().Now))
	for _, algorithm := range everyAlgorithm[:5] {
		l, rounds := limiter(t, store, algorithm, "100/h "+algorithm), 0
		for ; rounds < 30 && ask(t, l, "k", 0).Allowed; rounds++ {
			_, err := l.Charge(ctx, "k", 60)
			equal(t, "charge", err, nil)
		}
		equal(t, algorithm+": rounds", rounds, 2)
	}
}
