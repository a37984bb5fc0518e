// Limit is the program in docs/tutorial.md. It allows each user three requests a minute.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weir-go/weir"
)

func main() {
	store := weir.NewMemory()
	api, err := weir.New(store, "api", weir.SlidingWindow(3, time.Minute))
	if err != nil {
		log.Fatal(err)
	}

	for _, user := range []string{"alice", "alice", "alice", "alice", "bob"} {
		d, err := api.Allow(context.Background(), user)
		if err != nil {
			log.Fatal(err)
		}
		if d.Allowed {
			fmt.Printf("%s: allowed, %d left\n", user, d.Remaining)
		} else {
			fmt.Printf("%s: refused, retry in %v\n", user, d.RetryAfter.Round(time.Minute))
		}
	}
}
