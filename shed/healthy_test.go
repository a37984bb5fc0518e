package shed_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/shed"
)

var errDown = errors.New("the service is down")

// boundless is a service whose calls never contend, so none of them needs to be shed.
type boundless struct {
	shedder *shed.Shedder
	callers sync.WaitGroup
	shed    atomic.Int64
}

func newBoundless() *boundless { return &boundless{shedder: shed.New()} }

// send starts some calls with a gap after each, and does not wait for them.
func (b *boundless) send(calls int, gap, latency time.Duration, result error) {
	for range calls {
		b.callers.Go(func() {
			permit, err := b.shedder.Acquire(context.Background(), "")
			if err != nil {
				b.shed.Add(1)
				return
			}
			time.Sleep(latency)
			permit.Done(result)
		})
		time.Sleep(gap)
	}
}

func (b *boundless) wantNoneShed(t *testing.T) {
	t.Helper()
	b.callers.Wait()
	if b.shed.Load() > 0 {
		t.Errorf("%d calls were shed, and the shedder has %+v", b.shed.Load(), b.shedder.Stats())
	}
}

func TestSlowCallsAfterAFewQuickOnesAreNotShed(t *testing.T) {
	for name, c := range map[string]struct {
		quick, slow int
		gap         time.Duration
	}{
		"a burst after a health check":     {quick: 1, slow: 200},
		"a burst after a quiet spell":      {quick: 100, slow: 200},
		"a load after a health check":      {quick: 1, slow: 400, gap: 50 * time.Millisecond},
		"a wide load after a health check": {quick: 1, slow: 800, gap: 5 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBoundless()
				b.send(c.quick, time.Second, time.Millisecond, nil)
				b.send(c.slow, c.gap, 5*time.Second, nil)
				b.wantNoneShed(t)
			})
		})
	}
}

func TestTheLimitComesBackSoonAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const gap = 20 * time.Millisecond
		b := newBoundless()
		b.send(1000, gap, time.Second, nil)
		b.send(6000, gap, 3*time.Second, errDown)
		b.send(750, gap, time.Second, nil)
		b.shed.Store(0)
		b.send(1000, gap, time.Second, nil)
		b.wantNoneShed(t)
	})
}

func TestAServiceThatStartsLateIsNotTakenForOverloaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const gap = 5 * time.Millisecond
		b := newBoundless()
		b.send(1000, gap, time.Millisecond, errDown)
		for range 1000 {
			b.send(1, gap, 500*time.Millisecond, nil)
			stats := b.shedder.Stats()
			if stats.Overloaded {
				t.Errorf("got %+v", stats)
				break
			}
		}
		b.wantNoneShed(t)
	})
}

func TestAnOverloadIsForgottenAfterAnIdleHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoundless()
		pool := make(chan struct{}, 8)
		for range 10_000 {
			b.callers.Go(func() {
				permit, err := b.shedder.Acquire(t.Context(), "")
				if err != nil {
					return
				}
				pool <- struct{}{}
				time.Sleep(20 * time.Millisecond)
				<-pool
				permit.Done(nil)
			})
			time.Sleep(time.Millisecond)
		}
		if !b.shedder.Stats().Overloaded {
			t.Error("there was no overload")
		}
		time.Sleep(time.Hour)
		b.send(100, 0, 3*time.Second, nil)
		b.wantNoneShed(t)
	})
}
