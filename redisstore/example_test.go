package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/redisstore"
)

func Example() {
	ctx := context.Background()
	store, err := redisstore.Open(ctx, "redis://localhost:6379")
	if err != nil {
		log.Fatal(err) // a wrong password, say; an outage is no error
	}
	defer store.Close()

	api, err := weir.New(store, "api", weir.SlidingWindow(100, time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	d, err := api.Allow(ctx, "alice")
	fmt.Println(d.Allowed, d.Degraded, err)
}
