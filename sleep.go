package weir

import (
	"context"
	"time"
)

const (
	// watchCustomEvery is how often a sleeper reads a custom clock, which cannot call back.
	watchCustomEvery = 2 * time.Millisecond

	// watchSystemEvery bounds how late a sleeper wakes after the machine has slept, since
	// timers stand still meanwhile.
	watchSystemEvery = 10 * time.Second
)

// stopwatch measures a wait on the clock of a limiter's store.
type stopwatch struct {
	memory *Memory // nil for any other store, whose waits are measured in this process's time
	start  int64
	began  time.Time
}

func (l *Limiter) startStopwatch() stopwatch {
	s := stopwatch{memory: l.memory.Load(), began: time.Now()}
	if s.memory != nil {
		s.start, _ = s.memory.now()
	}
	return s
}

// stopwatchAt returns a stopwatch that started at a decision which has just been made.
func (l *Limiter) stopwatchAt(d Decision) stopwatch {
	s := stopwatch{memory: l.memory.Load(), start: d.at, began: time.Now()}
	if s.memory != nil && !d.Allowed {
		// The store's time stands still for this part of RetryAfter.
		_, lag := s.memory.now()
		s.start -= int64(min(lag, d.RetryAfter-1))
	}
	return s
}

func (s stopwatch) elapsed() time.Duration {
	if s.memory == nil {
		return time.Since(s.began)
	}
	now, _ := s.memory.now()
	elapsed := time.Duration(now - s.start)
	if s.memory.custom == nil {
		return max(elapsed, time.Since(s.began))
	}
	return elapsed
}

// sleepUntil returns once the stopwatch shows wait, or when woken.
func (s stopwatch) sleepUntil(ctx context.Context, wait time.Duration, wake <-chan struct{}) error {
	longest := watchSystemEvery
	switch {
	case s.memory == nil || wait == Never:
		longest = Never
	case s.memory.custom != nil:
		longest = watchCustomEvery
	}
	timer := time.NewTimer(min(wait, longest))
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-wake:
			return nil
		case <-timer.C:
		}
		rest := wait - s.elapsed()
		if rest <= 0 {
			return nil
		}
		timer.Reset(min(rest, longest))
	}
}
