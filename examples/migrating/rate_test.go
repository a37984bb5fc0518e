package migrating_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/weirtest"
)

var ctx = context.Background()

// stoppedStore returns a store whose time stands still, so that waits print exactly.
func stoppedStore() *weir.Memory {
	clock := weirtest.NewClock(time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC))
	return weir.NewMemory(weir.WithClock(clock.Now))
}

func Example_allow() {
	store := stoppedStore()

	limiter, err := weir.New(store, "api", weir.TokenBucket(10, time.Second).WithBurst(2))
	if err != nil {
		log.Fatal(err)
	}
	for _, key := range []string{"alice", "alice", "alice", "bob"} {
		d, _ := limiter.Allow(ctx, key)
		fmt.Println(key, d.Allowed, d.RetryAfter)
	}
	// Output:
	// alice true 0s
	// alice true 0s
	// alice false 100ms
	// bob true 0s
}

func Example_reserve() {
	store := stoppedStore()

	limiter, _ := weir.New(store, "api", weir.TokenBucket(10, time.Second).WithBurst(2))

	var d weir.Decision
	for range 4 {
		d, _ = limiter.Charge(ctx, "", 1) // Reserve
		fmt.Println(d.RetryAfter)         // Delay
	}
	_ = limiter.Settle(ctx, d, "", 1, 0) // Cancel the last one

	d, _ = limiter.Charge(ctx, "", 1)
	fmt.Println(d.RetryAfter)
	// Output:
	// 0s
	// 0s
	// 100ms
	// 200ms
	// 200ms
}

func Example_setLimit() {
	store := stoppedStore()

	var current atomic.Pointer[weir.Limiter]
	setLimit := func(perSecond, burst int64) error {
		limiter, err := weir.New(store, "api", weir.TokenBucket(perSecond, time.Second).WithBurst(burst))
		if err != nil {
			return err
		}
		current.Store(limiter)
		return nil
	}

	_ = setLimit(10, 20)
	before, _ := current.Load().AllowN(ctx, "", 15)
	_ = setLimit(100, 50)
	after, _ := current.Load().Peek(ctx, "", 1)

	fmt.Println(before.Remaining, after.Remaining)
	// Output: 5 35
}

type limitedReader struct {
	ctx     context.Context
	source  io.Reader
	limiter *weir.Limiter // with one limit, in bytes
	key     string
}

func (r *limitedReader) Read(p []byte) (int, error) {
	burst := r.limiter.Limits()[0].Burst()
	if int64(len(p)) > burst {
		p = p[:burst]
	}
	n, err := r.source.Read(p)
	if n == 0 {
		return 0, err
	}
	if err := r.limiter.WaitN(r.ctx, r.key, int64(n)); err != nil {
		return n, err
	}
	return n, err
}

func TestTheReaderKeepsToItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, err := weir.New(weir.NewMemory(), "bytes", weir.TokenBucket(1000, time.Second))
		if err != nil {
			t.Fatal(err)
		}
		source := strings.NewReader(strings.Repeat("x", 5000))
		reader := &limitedReader{ctx: t.Context(), source: source, limiter: limiter, key: "alice"}

		began := time.Now()
		n, err := io.Copy(io.Discard, reader)
		took := time.Since(began)
		if n != 5000 || err != nil || took != 4*time.Second {
			t.Errorf("read %d bytes in %v, with error %v; want 5000 in 4s", n, took, err)
		}
	})
}
