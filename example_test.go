package weir_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weir-go/weir"
)

func Example() {
	ctx := context.Background()
	api, err := weir.New(weir.NewMemory(), "api",
		weir.TokenBucket(1, time.Second).WithBurst(2), weir.SlidingWindow(5000, time.Hour))
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		d, err := api.Allow(ctx, "alice")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(d.Allowed, d.Remaining, d.RetryAfter.Round(time.Second))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 1s
}

func ExampleAllowAll() {
	ctx, store := context.Background(), weir.NewMemory()
	perUser, _ := weir.New(store, "user-requests", weir.SlidingWindow(60, time.Minute))
	perOrg, _ := weir.New(store, "org-tokens", weir.SlidingWindow(10_000, time.Minute))

	for range 2 {
		d, _ := weir.AllowAll(ctx, perUser.Claim("alice", 1), perOrg.Claim("acme", 6000))
		fmt.Println(d.Allowed, d.Name(), d.Limit())
	}
	d, _ := perUser.Peek(ctx, "alice", 1)
	fmt.Println(d.Remaining) // the refusal charged nothing
	// Output:
	// true user-requests 60/min
	// false org-tokens 10000/min
	// 59
}

func ExampleLimiter_Settle() {
	ctx := context.Background()
	tokens, _ := weir.New(weir.NewMemory(), "tokens", weir.SlidingWindow(10_000, time.Minute))

	const estimate, actual = 4000, 1200
	d, _ := weir.WaitAll(ctx, tokens.Claim("acme", estimate))
	_ = tokens.Settle(ctx, d, "acme", estimate, actual)

	d, _ = tokens.Peek(ctx, "acme", 1)
	fmt.Println(d.Remaining)
	// Output: 8800
}

func ExampleParseLimit() {
	for _, text := range []string{"100 per minute", "0.5/s burst 5", "100/mn"} {
		if limit, err := weir.ParseLimit(text); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(limit, limit.Algorithm())
		}
	}
	// Output:
	// 100/min sliding-window
	// 1/2s burst 5 token-bucket
	// "100/mn": unknown period "mn"; use s, min, h, day, week, month or year
}

func ExampleAcquire() {
	ctx := context.Background()
	streams, _ := weir.New(weir.NewMemory(), "streams", weir.InFlight(1))

	first, _ := weir.Acquire(ctx, streams.Claim("acme", 1))
	second, _ := weir.Acquire(ctx, streams.Claim("acme", 1))
	first.Release()
	third, _ := weir.Acquire(ctx, streams.Claim("acme", 1))
	defer third.Release()

	fmt.Println(first.Allowed, second.Allowed, third.Allowed)
	// Output: true false true
}
