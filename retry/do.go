package retry

import (
	"context"
	"errors"
	"time"

	"github.com/weir-go/weir"
)

// Do calls f until it succeeds, and backs off in between. It returns the last error
// when the attempts run out, or when the wait would be too long or pass ctx's
// deadline. If ctx ends during a wait, that error is joined to it.
func Do(ctx context.Context, f func(context.Context) error, options ...Option) error {
	c := newConfig(options)
	if err := ctx.Err(); err != nil {
		return err
	}
	for attempt := 0; ; attempt++ {
		err := f(ctx)
		if err == nil {
			return nil
		}
		advised, isAdvice := errors.AsType[advice](err)
		wait, again := c.nextWait(ctx, attempt, advised.wait)
		if !again || wait == weir.Never {
			return err
		}
		event := Event{Attempt: attempt, Reason: Failed, Wait: wait, Err: err}
		if isAdvice {
			event.Reason = Refused
		}
		c.onRetry(event)
		interrupted := sleep(ctx, wait)
		if interrupted != nil {
			return errors.Join(interrupted, err)
		}
	}
}

// After marks an error so that [Do] waits at least that long. It keeps nil nil.
func After(wait time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return advice{err, wait}
}

// Permanent marks an error so that [Do] returns it at once. It keeps nil nil.
func Permanent(err error) error { return After(weir.Never, err) }

// advice is an error that says when to try again. weir.Never means not at all.
type advice struct {
	error
	wait time.Duration
}

func (a advice) Unwrap() error { return a.error }

func sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
	return ctx.Err()
}
