package weir_test

import (
	"fmt"
	"time"

	"github.com/weir-go/weir"
)

func ExampleLimiter_Strike() {
	login, _ := weir.New(weir.NewMemory(), "login", weir.SlidingLog(2, time.Minute))
	for range 2 {
		_, _ = login.Allow(ctx, "alice")
		started, _ := login.Strike(ctx, "alice", 1, weir.BanPolicy{For: time.Hour}) // the password was wrong
		fmt.Println("a ban starts:", started)
	}
	d, _ := login.Allow(ctx, "alice")
	fmt.Println("banned:", d.Banned())

	_ = login.Unban(ctx, "alice")
	d, _ = login.Allow(ctx, "alice")
	fmt.Println("allowed:", d.Allowed)
	// Output:
	// a ban starts: false
	// a ban starts: true
	// banned: true
	// allowed: true
}
