package manual_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/weirtest"
)

var ctx = context.Background()

// stoppedStore returns a store whose time moves only when the example moves it.
func stoppedStore() (*weir.Memory, *weirtest.Clock) {
	clock := weirtest.NewClock(time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC))
	return weir.NewMemory(weir.WithClock(clock.Now)), clock
}

func Example_limiter() {
	store := weir.NewMemory()
	api, err := weir.New(store, "api",
		weir.TokenBucket(10, time.Second).WithBurst(20),
		weir.SlidingWindow(5000, time.Hour))
	if err != nil {
		log.Fatal(err)
	}

	d, err := api.Allow(ctx, "alice")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Allowed, d.Remaining, d.Limit())
	// Output: true 19 10/s burst 20
}

func Example_claims() {
	store := weir.NewMemory()

	requests, _ := weir.New(store, "requests", weir.SlidingWindow(60, time.Minute))
	tokens, _ := weir.New(store, "tokens", weir.SlidingWindow(10_000, time.Minute))

	first, _ := weir.AllowAll(ctx, requests.Claim("alice", 1), tokens.Claim("acme", 6000))
	second, _ := weir.AllowAll(ctx, requests.Claim("alice", 1), tokens.Claim("acme", 6000))
	left, _ := requests.Peek(ctx, "alice", 1)

	fmt.Println(first.Allowed, second.Allowed, second.Name(), left.Remaining)
	// Output: true false tokens 59
}

func Example_waiting() {
	store := weir.NewMemory()

	reports, _ := weir.New(store, "reports", weir.SlidingWindow(1, time.Hour))
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	first := reports.Wait(ctx, "alice")
	second := reports.Wait(ctx, "alice") // would take an hour, so it fails at once

	fmt.Println(first, errors.Is(second, weir.ErrDeadline))
	// Output: <nil> true
}

func Example_settling() {
	store := weir.NewMemory()

	tokens, _ := weir.New(store, "tokens", weir.SlidingWindow(10_000, time.Minute))

	const estimate, actual = 4000, 1200
	d, _ := tokens.AllowN(ctx, "acme", estimate)
	_ = tokens.Settle(ctx, d, "acme", estimate, actual)

	left, _ := tokens.Peek(ctx, "acme", 1)
	fmt.Println(d.Remaining, left.Remaining)
	// Output: 6000 8800
}

func Example_settlingABucket() {
	store, clock := stoppedStore()

	bucket, _ := weir.New(store, "bucket", weir.TokenBucket(10, time.Second).WithBurst(100))

	d, _ := bucket.AllowN(ctx, "acme", 60) // 40 tokens are left
	clock.Advance(4 * time.Second)         // 40 of the 60 are refilled: 80
	_, _ = bucket.AllowN(ctx, "acme", 50)  // another request: 30
	_ = bucket.Settle(ctx, d, "acme", 60, 0)

	left, _ := bucket.Peek(ctx, "acme", 1)
	fmt.Println(left.Remaining)
	// Output: 50
}

func Example_testing() {
	clock := weirtest.NewClock(time.Now())
	store := weir.NewMemory(weir.WithClock(clock.Now))
	api, _ := weir.New(store, "api", weir.SlidingWindow(1, time.Minute))

	_, _ = api.Allow(ctx, "alice")
	clock.Advance(45 * time.Second)
	early, _ := api.Allow(ctx, "alice")
	clock.Advance(early.RetryAfter)
	onTime, _ := api.Allow(ctx, "alice")

	fmt.Println(early.Allowed, early.RetryAfter, onTime.Allowed)
	// Output: false 15s true
}
