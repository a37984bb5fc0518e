package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/retry"
)

func TestDelayIsUniformUpToItsCeiling(t *testing.T) {
	check := func(b retry.Backoff, attempt int, ceiling time.Duration) {
		t.Helper()
		var quarters [4]int
		for range 4000 {
			d := b.Delay(attempt, 0)
			if d < 0 || d > ceiling {
				t.Fatalf("attempt %d gave %v", attempt, d)
			}
			quarters[min(d/(ceiling/4), 3)]++
		}
		for _, n := range quarters {
			if n < 800 || n > 1200 { // over seven standard deviations
				t.Errorf("attempt %d: the quarters of %v got %v", attempt, ceiling, quarters)
			}
		}
	}
	for attempt := range 5 {
		check(retry.Backoff{}, attempt, 500*time.Millisecond<<attempt)
	}
	for _, attempt := range []int{6, 34, 63, 64, 10_000, math.MaxInt} {
		check(retry.Backoff{Base: 0}, attempt, 30*time.Second)
	}
	check(retry.Backoff{}, -1, 500*time.Millisecond)
	check(retry.Backoff{Base: time.Millisecond, Cap: time.Hour}, 3, 8*time.Millisecond)
	check(retry.Backoff{Cap: math.MaxInt64}, 70, math.MaxInt64)
	if d := retry.Delay(0, 12*time.Second); d != 12*time.Second {
		t.Errorf("a Retry-After of 12 s gave %v", d)
	}
}

func TestDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := func(ctx context.Context, wantCalls int, want error, results ...error) time.Duration {
			t.Helper()
			calls, began := 0, time.Now()
			err := retry.Do(ctx, func(context.Context) error {
				calls++
				return results[min(calls, len(results))-1]
			})
			if calls != wantCalls || !errors.Is(err, want) {
				t.Errorf("got %v after %d calls, want %v after %d", err, calls, want, wantCalls)
			}
			return time.Since(began)
		}
		run(t.Context(), 3, nil, io.EOF, io.EOF, nil)
		run(t.Context(), retry.DefaultAttempts, io.EOF, io.EOF)
		run(t.Context(), 1, io.EOF, fmt.Errorf("wrapped: %w", retry.Permanent(io.EOF)))
		if took := run(t.Context(), 2, nil, retry.After(time.Minute, io.EOF), nil); took != time.Minute {
			t.Errorf("told to wait a minute, it waited %v", took)
		}
		hurried, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		if took := run(hurried, 1, io.EOF, retry.After(time.Minute, io.EOF)); took != 0 {
			t.Errorf("it waited %v in vain", took)
		}
		time.AfterFunc(time.Second, cancel)
		run(hurried, 1, context.Canceled, retry.After(5*time.Second, io.EOF))
	})
}

func TestAttemptsCanBeSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		err := retry.Do(t.Context(), func(context.Context) error { calls++; return io.EOF }, retry.WithAttempts(2))
		if calls != 2 || !errors.Is(err, io.EOF) {
			t.Errorf("got %v after %d calls", err, calls)
		}
	})
}

func ExampleDo() {
	calls := 0
	err := retry.Do(context.Background(), func(context.Context) error {
		calls++
		if calls < 3 {
			return retry.After(time.Millisecond, errors.New("busy"))
		}
		return nil
	}, retry.WithBackoff(retry.Backoff{Base: time.Millisecond}))
	fmt.Println(calls, err)
	// Output: 3 <nil>
}
