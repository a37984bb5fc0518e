package redisstore_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/testenv"
	"github.com/weir-go/weir/internal/testredis"
)

// Sixty workers are six seconds of work under each limit, so a call behind them would miss its deadline.
func TestAnInteractiveCallGoesAheadOfSixtyWorkers(t *testing.T) {
	t.Parallel()
	store := open(t, testredis.Start(t).URL())
	for _, limit := range []string{"10/s burst 1", "10/s leaky-bucket burst 100", "1 in-flight"} {
		t.Run(limit, func(t *testing.T) {
			claim := limiter(t, store, "a", limit).Claim("k", 1)
			batch := weir.WithPriority(t.Context(), weir.PriorityLow)
			var passes atomic.Int64
			var workers sync.WaitGroup
			t.Cleanup(workers.Wait)
			for range 60 {
				workers.Go(func() {
					permit, err := weir.AcquireWait(batch, claim)
					defer permit.Release()
					if err == nil {
						passes.Add(1)
						time.Sleep(100 * time.Millisecond)
					}
				})
			}
			testenv.Eventually(t, "the workers are under way", func() bool { return passes.Load() >= 3 })

			interactive, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			permit, err := weir.AcquireWait(interactive, claim)
			defer permit.Release()
			equal(t, "the error of the wait", err, nil)
		})
	}
}
