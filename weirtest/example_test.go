package weirtest_test

import (
	"context"
	"fmt"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/weirtest"
)

func ExampleClock() {
	clock := weirtest.NewClock(time.Now())
	logins, _ := weir.New(weir.NewMemory(weir.WithClock(clock.Now)), "logins", weir.SlidingLog(1, time.Hour))

	for range 3 {
		d, _ := logins.Allow(context.Background(), "alice")
		fmt.Println(d.Allowed, d.RetryAfter)
		clock.Advance(30 * time.Minute)
	}
	// Output:
	// true 0s
	// false 30m0s
	// true 0s
}
