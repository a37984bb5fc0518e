package weir_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
)

// failingRefunds is a store that fails its next few refunds.
type failingRefunds struct {
	*weir.Memory
	failures int
}

func (s *failingRefunds) Decide(ctx context.Context, call *driver.Call) error {
	if call.Entries[0].Op == driver.OpRefund && s.failures > 0 {
		s.failures--
		return errors.New("no refund today")
	}
	return s.Memory.Decide(ctx, call)
}

func settleToken(t *testing.T, l *weir.Limiter, token string, actual int64) error {
	d, estimate, err := l.ParseToken(token, "k")
	if err != nil {
		return err
	}
	return l.Settle(t.Context(), d, "k", estimate, actual)
}

func wantRemaining(t *testing.T, l *weir.Limiter, want int64) {
	t.Helper()
	if d, _ := l.Peek(t.Context(), "k", 0); d.Remaining != want {
		t.Errorf("%d remain, want %d", d.Remaining, want)
	}
}

func TestATokenIsSettledOnce(t *testing.T) {
	for _, limit := range []weir.Limit{weir.SlidingWindow(100, time.Hour), weir.FixedWindow(100, time.Hour), weir.TokenBucket(100, time.Hour)} {
		synctest.Test(t, func(t *testing.T) {
			l, _ := weir.New(weir.NewMemory(), "api", limit)
			var tokens [3]string // of one instant and cost
			for i := range tokens {
				d, _ := l.AllowN(t.Context(), "k", 30)
				tokens[i] = l.Token(d, "k", 30)
			}
			settle := func(token string, actual int64) {
				var repeats sync.WaitGroup
				for range 3 {
					repeats.Go(func() {
						if err := settleToken(t, l, token, actual); err != nil {
							t.Error(err)
						}
					})
				}
				repeats.Wait()
			}
			settle(tokens[0], 10)
			wantRemaining(t, l, 30)
			settle(tokens[1], 35)
			wantRemaining(t, l, 25)
			settle(tokens[2], 30)
			settle(tokens[2], 0)
			wantRemaining(t, l, 25)
		})
	}
}

func TestASettleThatFailedCanBeRepeated(t *testing.T) {
	l, _ := weir.New(&failingRefunds{weir.NewMemory(), 1}, "api", weir.SlidingWindow(100, time.Hour))
	d, _ := l.AllowN(t.Context(), "k", 50)
	token := l.Token(d, "k", 50)
	if settleToken(t, l, token, 10) == nil {
		t.Fatal("the failure was not reported")
	}
	if err := errors.Join(settleToken(t, l, token, 10), settleToken(t, l, token, 10)); err != nil {
		t.Fatal(err)
	}
	wantRemaining(t, l, 90)
}

func TestSettledTokensCrowdOutNoUsage(t *testing.T) {
	store := weir.NewMemory(weir.WithMaxBytes(1 << 20))
	monthly, _ := weir.New(store, "monthly", weir.FixedWindow(100, 30*24*time.Hour))
	const customers = 10_000
	for i := range customers {
		_, _ = monthly.AllowN(t.Context(), strconv.Itoa(i), 50)
	}
	busy, _ := weir.New(store, "busy", weir.FixedWindow(weir.MaxCount, time.Hour))
	for range 50_000 {
		d, _ := busy.AllowN(t.Context(), "k", 2)
		if err := settleToken(t, busy, busy.Token(d, "k", 2), 1); err != nil {
			t.Fatal(err)
		}
	}
	for i := range customers {
		if d, _ := monthly.Peek(t.Context(), strconv.Itoa(i), 0); d.Remaining != 50 || store.Stats().Evicted == 0 {
			t.Fatalf("customer %d has %d left, after %d evictions", i, d.Remaining, store.Stats().Evicted)
		}
	}
}
