package weir_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/weirtest"
)

// A bucket must be refunded alike whether it is a decision's only limit, the deciding one of
// several, or neither.
func TestARefundDoesNotDependOnTheOtherLimits(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	clock := weirtest.NewClock(time.Unix(1e9, 0))
	store := weir.NewMemory(weir.WithClock(clock.Now))
	alone := limiter(t, store, "alone", "1/s burst 30")
	among := limiter(t, store, "among", "1/s burst 30")
	for range 2000 {
		cost := 1 + random.Int64N(2)*random.Int64N(4)
		other := limiter(t, store, "other", []string{"5/ms", "100/ms", "9/ms burst 9"}[random.IntN(3)])
		first, _ := alone.AllowN(ctx, "k", cost)
		second, _ := weir.AllowAll(ctx, other.Claim("k", 1), among.Claim("k", cost))
		clock.Advance(time.Duration(1+random.IntN(1500)) * time.Millisecond)
		if random.IntN(3) == 0 {
			_ = alone.Settle(ctx, first, "k", cost, 0)
			_ = among.Settle(ctx, second, "k", cost, 0)
		}
		want, _ := alone.Peek(ctx, "k", 30)
		got, _ := among.Peek(ctx, "k", 30)
		if got.RetryAfter != want.RetryAfter {
			t.Fatalf("the bucket is full in %v, want %v", got.RetryAfter, want.RetryAfter)
		}
	}
}

func TestClaimsThatWereMergedAreEachRefundedInFull(t *testing.T) {
	clock := weirtest.NewClock(time.Unix(1e9, 0))
	store := weir.NewMemory(weir.WithClock(clock.Now))
	both := limiter(t, store, "a", "1/s burst 30", "1/h burst 10")
	each := make([]weir.Decision, 2)
	_, _ = weir.AllowEach(ctx, []weir.Claim{both.Claim("k", 4), both.Claim("k", 3)}, each)
	clock.Advance(3 * time.Second)
	if err := both.Settle(ctx, each[1], "k", 3, 0); err != nil {
		t.Fatal(err)
	}
	if d, _ := limiter(t, store, "a", "1/s burst 30").Peek(ctx, "k", 0); d.Remaining != 29 {
		t.Errorf("%d are left, want 29", d.Remaining)
	}
}
