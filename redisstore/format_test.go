package redisstore_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/testredis"
	"github.com/weir-go/weir/redisstore"
	"github.com/weir-go/weir/weirtest"
)

var sampleLimits = []string{
	"60/day fixed-window", "60/day calendar Europe/Berlin", "60/day sliding-log", "600/day", "60/day sliding-counter", "60/day token-bucket", "60/day leaky-bucket",
}

// useSample spends 10 under each limit at three times, and leaves the clock after them.
func useSample(t *testing.T, store weir.Store, clock *weirtest.Clock) {
	for range 3 {
		for _, limit := range sampleLimits {
			ask(t, limiter(t, store, "a", limit), "k", 10)
		}
		clock.Advance(20 * time.Minute)
	}
}

// restored is a server with the keys and values of a file.
func restored(t *testing.T, file string) *testredis.Server {
	var stored map[string][]byte
	text, _ := os.ReadFile(file)
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	server := testredis.Start(t)
	for key, value := range stored {
		server.Do("set", key, string(value))
	}
	return server
}

// The file has the keys and values that the first version of the format wrote for
// useSample. It must never be rewritten.
func TestFormatOneStillOpens(t *testing.T) {
	server, clock := restored(t, "testdata/format-1.json"), midnight()
	memory, store := weir.NewMemory(weir.WithClock(clock.Now)), open(t, server.URL(), redisstore.WithClock(clock.Now))
	useSample(t, memory, clock)
	for _, limit := range sampleLimits {
		want, got := limiter(t, memory, "a", limit), limiter(t, store, "a", limit)
		cost := want.Limits()[0].Count() - 15
		if w, g := ask(t, want, "k", cost), ask(t, got, "k", cost); !sameDecision(w, g) || g.Allowed {
			t.Errorf("%s: got %+v, want %+v", limit, g, w)
		}
	}
}

// useSecondSample fills a log, and refunds far back in it.
func useSecondSample(t *testing.T, store weir.Store, clock *weirtest.Clock) *weir.Limiter {
	l := limiter(t, store, "a", "1000/day sliding-log")
	var decisions []weir.Decision
	for range 150 {
		decisions = append(decisions, ask(t, l, "k", 5))
		clock.Advance(time.Minute)
	}
	for i := range 4 {
		equal(t, "settle", l.Settle(ctx, decisions[3*i], "k", 5, int64(i%2)), nil)
	}
	return l
}

// The file has the log in format 2 that useSecondSample left, with its history. It must
// never be rewritten.
func TestFormatTwoStillOpens(t *testing.T) {
	server, clock := restored(t, "testdata/format-2.json"), midnight()
	want := useSecondSample(t, weir.NewMemory(weir.WithClock(clock.Now)), clock)
	got := limiter(t, open(t, server.URL(), redisstore.WithClock(clock.Now)), "a", "1000/day sliding-log")
	for cost := int64(270); cost < 330; cost++ {
		if w, g := ask(t, want, "k", cost), ask(t, got, "k", cost); !sameDecision(w, g) || g.Allowed {
			t.Errorf("cost %d: got %+v, want %+v", cost, g, w)
		}
	}
}

// useSlowedSample lowers the rate of a bucket that is in debt, and returns it as it is then.
func useSlowedSample(t *testing.T, store weir.Store, clock *weirtest.Clock) *weir.Limiter {
	ask(t, limiter(t, store, "a", "600/day token-bucket"), "k", 50)
	clock.Advance(time.Hour)
	slowed := limiter(t, store, "a", "60/day token-bucket")
	ask(t, slowed, "k", 10)
	return slowed
}

// The file has the bucket in format 2 that useSlowedSample left. It must never be rewritten.
func TestABucketOfFormatTwoStillOpens(t *testing.T) {
	server := restored(t, "testdata/format-2-bucket.json")
	clock := midnight()
	want := ask(t, useSlowedSample(t, weir.NewMemory(weir.WithClock(clock.Now)), clock), "k", 40)
	got := ask(t, limiter(t, open(t, server.URL(), redisstore.WithClock(clock.Now)), "a", "60/day token-bucket"), "k", 40)
	if !sameDecision(want, got) || got.Remaining != 25 {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// The file is what a store saved after useSample, an outage in which it spent 5 more under
// each limit, and Close. It must never be rewritten.
func TestSavedViewsOfFormatOneStillOpen(t *testing.T) {
	state, err := os.ReadFile("testdata/views-1.state")
	if err != nil {
		t.Fatal(err)
	}
	clock := midnight()
	memory := weir.NewMemory(weir.WithClock(clock.Now))
	useSample(t, memory, clock)
	store := open(t, testredis.Start(t).URL(), redisstore.WithClock(clock.Now), redisstore.WithState(state))
	for _, limit := range sampleLimits {
		want := ask(t, limiter(t, memory, "a", limit), "k", 5).Remaining
		equal(t, limit, ask(t, limiter(t, store, "a", limit), "k", 0).Remaining, want)
	}
}

// The file has, at midnight, a node's 2 places and a lease of 3, with that node's own lease. It must
// never be rewritten.
func TestPlacesOfFormatOneStillOpen(t *testing.T) {
	clock := midnight()
	streams := limiter(t, open(t, restored(t, "testdata/places-1.json").URL(), redisstore.WithClock(clock.Now)), "a", "9 in-flight")
	equal(t, "free places", freePlaces(t, streams, "k"), 4)
	clock.Advance(weir.LeaseTime)
	equal(t, "free places once the lease has lapsed", freePlaces(t, streams, "k"), 7)
}
