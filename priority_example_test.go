package weir_test

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/weir-go/weir"
)

// The interactive call does not wait for the hour's batch work, whichever of them arrives first.
func ExampleWithPriority() {
	api, err := weir.New(weir.NewMemory(), "api", weir.TokenBucket(3600, time.Hour))
	if err != nil {
		log.Fatal(err)
	}
	_, _ = api.AllowN(context.Background(), "account", 3600)

	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	batch := weir.WithPriority(ctx, weir.PriorityLow)
	for range 60 {
		workers.Go(func() { _ = api.WaitN(batch, "account", 60) })
	}

	interactive, stop := context.WithTimeout(ctx, 10*time.Second)
	defer stop()
	fmt.Println(api.Wait(interactive, "account"))
	// Output: <nil>
}
