package manual_test

import (
	"fmt"
	"log"
	"time"

	"github.com/weir-go/weir"
)

func Example_bans() {
	store, _ := stoppedStore()
	login, err := weir.New(store, "login", weir.SlidingLog(3, time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	policy := weir.BanPolicy{For: 15 * time.Minute, UpTo: 24 * time.Hour}

	for range 4 {
		d, err := login.Allow(ctx, "203.0.113.9")
		if err != nil {
			log.Fatal(err)
		}
		if !d.Allowed {
			fmt.Println(d.Banned(), d.RetryAfter, login.Bans()[0].Label)
			continue
		}
		// The password is wrong. For a right one, Settle would give the cost back.
		if _, err := login.Strike(ctx, "203.0.113.9", 1, policy); err != nil {
			log.Print(err)
		}
	}
	// Output: true 15m0s 203.0.113.…
}
