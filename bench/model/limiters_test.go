package model

import (
	"context"
	"errors"

	"github.com/platinummonkey/go-concurrency-limits/core"

	"github.com/weir-go/weir/cmd/weir/bench/internal/peers"
	"github.com/weir-go/weir/internal/loadsim"
	"github.com/weir-go/weir/shed"
)

// contender is one column of the table.
type contender struct {
	name string
	// make's context ends with the run.
	make func(context.Context) loadsim.Limiter
	// needsClasses leaves it out of scenarios in which there is nobody to prefer.
	needsClasses bool
}

const (
	weirName      = "weir"
	referenceName = "vegas-lifo"
)

var contenders = []contender{
	{name: "none", make: noLimiter},
	{name: "gradient2", make: func(context.Context) loadsim.Limiter { return concurrencyLimits(peers.Gradient2()) }},
	{name: "failsafe", make: failsafe},
	{name: "failsafe-queue", make: failsafeQueue},
	{name: "failsafe-priorities", make: failsafePriorities, needsClasses: true},
	{name: referenceName, make: func(context.Context) loadsim.Limiter { return concurrencyLimits(peers.VegasLIFO()) }},
	{name: weirName, make: shedder},
}

var errRefused = errors.New("the limiter refused the call")

func noLimiter(context.Context) loadsim.Limiter {
	return func(context.Context, string) (func(error), error) { return func(error) {}, nil }
}

func shedder(context.Context) loadsim.Limiter {
	s := shed.New()
	return func(ctx context.Context, tenant string) (func(error), error) {
		permit, err := s.Acquire(ctx, tenant)
		return permit.Done, err
	}
}

// concurrencyLimits reports a failure as a drop, as the library's middleware does.
func concurrencyLimits(l core.Limiter) loadsim.Limiter {
	return func(ctx context.Context, _ string) (func(error), error) {
		listener, ok := l.Acquire(ctx)
		if !ok {
			return nil, errRefused
		}
		return func(err error) {
			if err != nil {
				listener.OnDropped()
				return
			}
			listener.OnSuccess()
		}, nil
	}
}

func failsafe(context.Context) loadsim.Limiter {
	l := peers.Failsafe()
	return func(ctx context.Context, _ string) (func(error), error) {
		permit, ok := l.TryAcquirePermit()
		if !ok {
			return nil, errRefused
		}
		return func(error) { peers.FailsafeDone(ctx, permit) }, nil
	}
}

func failsafeQueue(context.Context) loadsim.Limiter {
	l := peers.FailsafeQueue()
	return func(ctx context.Context, _ string) (func(error), error) {
		permit, err := l.AcquirePermit(ctx)
		return func(error) { peers.FailsafeDone(ctx, permit) }, err
	}
}

func failsafePriorities(run context.Context) loadsim.Limiter {
	l := peers.FailsafePriorities(run)
	return func(ctx context.Context, tenant string) (func(error), error) {
		permit, err := l.AcquirePermit(peers.FailsafeContext(ctx, tenant))
		return func(error) { peers.FailsafeDone(ctx, permit) }, err
	}
}
