// Package peers builds the limiters of concurrency that package shed is compared with, each at its
// defaults.
package peers

import (
	"context"
	"net/http"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/priority"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"

	"github.com/weir-go/weir"
)

// VegasLIFO is the default limiter of go-concurrency-limits behind its default queue.
func VegasLIFO() core.Limiter {
	vegas := limit.NewDefaultVegasLimit("vegas", limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance)
	return limiter.NewQueueBlockingLimiterWithDefaults(withDefaultWindow(vegas))
}

// Gradient2 is from go-concurrency-limits, and has no queue.
func Gradient2() core.Limiter {
	return withDefaultWindow(limit.NewDefaultGradient2Limit("gradient2", limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance))
}

// withDefaultWindow repeats the settings of limiter.NewDefaultLimiterWithDefaults, which takes no
// algorithm.
func withDefaultWindow(algorithm core.Limit) core.Limiter {
	const (
		window   = int64(time.Second)
		leastRTT = int64(100 * time.Microsecond)
		samples  = 100
	)
	places := strategy.NewSimpleStrategy(algorithm.EstimatedLimit())
	l, err := limiter.NewDefaultLimiter(algorithm, window, window, leastRTT, samples, places, limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance)
	if err != nil {
		panic(err) // the settings are constant
	}
	return l
}

// Failsafe is failsafe-go's adaptive limiter, which has no queue.
func Failsafe() adaptivelimiter.AdaptiveLimiter[*http.Response] {
	return adaptivelimiter.NewWithDefaults[*http.Response]()
}

// FailsafeQueue has the queue that failsafe-go gives a prioritized limiter by default.
func FailsafeQueue() adaptivelimiter.AdaptiveLimiter[*http.Response] {
	return adaptivelimiter.NewBuilder[*http.Response]().WithQueueing(2, 3).Build()
}

// FailsafePriorities chooses by priority and by tenants' usage, until the context ends. The
// library has no default for the numbers here. Calibrating less often serves fewer calls of high
// priority.
func FailsafePriorities(ctx context.Context) adaptivelimiter.PriorityLimiter[*http.Response] {
	usage := priority.NewUsageTracker(5*time.Second, 1000)
	prioritizer := adaptivelimiter.NewPrioritizerBuilder().WithUsageTracker(usage).Build()
	l := adaptivelimiter.NewBuilder[*http.Response]().BuildPrioritized(prioritizer)
	prioritizer.ScheduleCalibrations(ctx, 10*time.Millisecond)
	return l
}

// FailsafeContext gives failsafe-go a context's [weir.Priority], and a tenant.
func FailsafeContext(ctx context.Context, tenant string) context.Context {
	level := priority.Medium + priority.Priority(weir.PriorityOf(ctx))
	return priority.ContextWithUser(level.AddTo(ctx), tenant)
}

// FailsafeDone records every call that was not cancelled, as the library's executor does.
func FailsafeDone(ctx context.Context, permit adaptivelimiter.Permit) {
	if ctx.Err() != nil {
		permit.Drop()
		return
	}
	permit.Record()
}
