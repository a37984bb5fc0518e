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

// The file has the keys and values that the first version of the format wrote for
// useSample. It must never be rewritten.
func TestFormatOneStillOpens(t *testing.T) {
	var stored map[string][]byte
	text, _ := os.ReadFile("testdata/format-1.json")
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	server, clock := testredis.Start(t), midnight()
	for key, value := range stored {
		server.Do("set", key, string(value))
	}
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
