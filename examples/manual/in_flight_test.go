package manual_test

import (
	"fmt"
	"log"
	"time"

	"github.com/weir-go/weir"
)

func Example_permit() {
	store := weir.NewMemory()
	streams, _ := weir.New(store, "streams", weir.InFlight(4))
	tokens, _ := weir.New(store, "tokens", weir.SlidingWindow(10_000, time.Minute))

	permit, err := weir.Acquire(ctx, streams.Claim("acme", 1), tokens.Claim("acme", 4000))
	defer permit.Release()
	if err != nil || !permit.Allowed {
		log.Print("refused by ", permit.Name(), err)
		return
	}
	// The work runs here, and turns out to cost 1,200 tokens.
	_ = permit.Settle(ctx, tokens, 1200)

	places, _ := streams.Peek(ctx, "acme", 1)
	left, _ := tokens.Peek(ctx, "acme", 1)
	fmt.Println(places.Remaining, left.Remaining)
	// Output: 3 8800
}
