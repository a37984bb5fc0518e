package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/platinummonkey/go-concurrency-limits/core"

	"github.com/weir-go/weir/cmd/weir/bench/internal/peers"
	"github.com/weir-go/weir/shed"
)

// shedders each take a permit and end it at once. The peers take no notice of the tenant.
var shedders = []struct {
	name string
	make func() allow
}{
	{"weir", weirShedder},
	{"vegas-lifo", func() allow { return concurrencyLimits(peers.VegasLIFO()) }},
	{"gradient2", func() allow { return concurrencyLimits(peers.Gradient2()) }},
	{"failsafe", failsafeShedder},
}

func weirShedder() allow {
	s := shed.New()
	return func(tenant string) bool {
		permit, err := s.Acquire(ctx, tenant)
		permit.Done(nil)
		return err == nil
	}
}

func concurrencyLimits(l core.Limiter) allow {
	return func(string) bool {
		listener, ok := l.Acquire(ctx)
		if ok {
			listener.OnSuccess()
		}
		return ok
	}
}

func failsafeShedder() allow {
	l := peers.Failsafe()
	return func(string) bool {
		permit, ok := l.TryAcquirePermit()
		if ok {
			permit.Record()
		}
		return ok
	}
}

// BenchmarkShed measures a call when there is no overload.
func BenchmarkShed(b *testing.B) {
	for _, count := range []int{1, 10_000} {
		_, tenants := addresses(count)
		for _, s := range shedders {
			b.Run(fmt.Sprintf("one-core/tenants=%d/%s", count, s.name), func(b *testing.B) {
				b.ReportAllocs()
				callInTurn(b, s.make(), tenants, b.Loop)
			})
			b.Run(fmt.Sprintf("all-cores/tenants=%d/%s", count, s.name), func(b *testing.B) {
				call := s.make()
				b.ReportAllocs()
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) { callInTurn(b, call, tenants, pb.Next) })
			})
		}
	}
}

func callInTurn(b *testing.B, call allow, tenants []string, hasMore func() bool) {
	next := rand.IntN(len(tenants))
	for hasMore() {
		allowed := call(tenants[next])
		if !allowed {
			b.Error("a call was shed")
			return
		}
		next++
		if next == len(tenants) {
			next = 0
		}
	}
}
