package weir_test

import (
	"bytes"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
)

// machine has a wall clock that can part from its monotonic one. A synctest bubble starts
// at midnight in UTC.
type machine struct{ offset atomic.Int64 }

func (m *machine) wall() time.Time { return time.Now().Round(0).Add(time.Duration(m.offset.Load())) }

// step moves the wall clock alone, as a sleep or a setting does, and lets a second pass.
func (m *machine) step(d time.Duration) {
	m.offset.Add(int64(d))
	time.Sleep(time.Second)
}

func (m *machine) newStore() *weir.Memory { return weir.NewMemory(weir.WithWallClock(m.wall)) }

func (m *machine) restart(t *testing.T, store *weir.Memory, meanwhile time.Duration) *weir.Memory {
	t.Helper()
	var saved bytes.Buffer
	if err := store.Save(&saved); err != nil {
		t.Fatal(err)
	}
	m.offset.Add(int64(meanwhile))
	loaded, err := weir.LoadMemory(saved.Bytes(), weir.WithWallClock(m.wall))
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func refusedFor(t *testing.T, l *weir.Limiter, want time.Duration) {
	t.Helper()
	d, err := l.Allow(ctx, "k")
	if err != nil || d.RetryAfter != want {
		t.Errorf("%v: got %+v and %v, want a refusal for %v", l.Limits(), d, err, want)
	}
}

func spends(t *testing.T, l *weir.Limiter) {
	t.Helper()
	if !allowed(t, l, "k", 1) {
		t.Errorf("%v: the request was refused", l.Limits())
	}
}

func TestWindowsFollowTheCalendarAcrossASleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m machine
		store := m.newStore()
		daily := limiter(t, store, "a", "1/day calendar")
		hourly := limiter(t, store, "a", "1/h burst 1")
		spends(t, hourly)
		m.step(16*time.Hour - time.Second)
		spends(t, hourly)
		spends(t, daily)
		refusedFor(t, daily, 8*time.Hour)

		time.Sleep(9 * time.Hour)
		spends(t, daily)
		refusedFor(t, limiter(t, m.restart(t, store, 0), "a", "1/day calendar"), 23*time.Hour)
	})
}

func TestAClockThatIsSetBackGivesNothingAndStopsNothing(t *testing.T) {
	for _, back := range []time.Duration{3 * time.Hour, 400 * 24 * time.Hour} {
		for _, algorithm := range everyAlgorithm {
			synctest.Test(t, func(t *testing.T) {
				var m machine
				l := limiter(t, m.newStore(), "a", "1/min "+algorithm)
				first, _ := l.Allow(ctx, "k")
				before, _ := l.Allow(ctx, "k")
				m.step(-back)
				refusedFor(t, l, before.RetryAfter-time.Second)
				time.Sleep(before.RetryAfter - time.Second)
				d, _ := l.Allow(ctx, "k")
				if !d.Allowed || d.Time().Before(first.Time()) || allowed(t, l, "k", 1) {
					t.Errorf("%s, %v back: %+v", algorithm, back, d)
				}
			})
		}
	}
}

func TestWindowsFollowAClockThatIsSetBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m machine
		store := m.newStore()
		daily := limiter(t, store, "a", "1/day calendar")
		time.Sleep(12*time.Hour - time.Second)
		spends(t, daily)
		m.step(-3 * time.Hour)
		refusedFor(t, daily, 15*time.Hour)
		time.Sleep(14 * time.Hour) // sweeps must keep the window
		refusedFor(t, daily, time.Hour)
		time.Sleep(time.Hour)

		d, _ := daily.Allow(ctx, "k")
		if err := daily.Settle(ctx, d, "k", 1, 0); err != nil {
			t.Fatal(err)
		}
		spends(t, daily)
		refusedFor(t, daily, 24*time.Hour)
		refusedFor(t, limiter(t, m.restart(t, store, 0), "a", "1/day calendar"), 24*time.Hour)
	})
}

func TestAClockThatIsSetBackAndForwardAgainGivesNothing(t *testing.T) {
	for _, limit := range []string{"1/h fixed-window", "1/h sliding-log", "1/h burst 1"} {
		synctest.Test(t, func(t *testing.T) {
			var m machine
			l := limiter(t, m.newStore(), "a", limit)
			spends(t, l)
			m.step(-48 * time.Hour)
			refusedFor(t, l, time.Hour-time.Second)
			m.step(48 * time.Hour)
			refusedFor(t, l, time.Hour-2*time.Second)
		})
	}
}

func TestARestartUnderAnEarlierClockGivesNothing(t *testing.T) {
	for _, limit := range []string{"1/h fixed-window", "1/h sliding-log", "1/h burst 1"} {
		synctest.Test(t, func(t *testing.T) {
			var m machine
			store := m.newStore()
			spends(t, limiter(t, store, "a", limit))
			l := limiter(t, m.restart(t, store, -48*time.Hour), "a", limit)
			refusedFor(t, l, time.Hour)
			time.Sleep(time.Hour)
			spends(t, l)
		})
	}
}

func TestAWaiterWakesSoonAfterASleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m machine
		start := time.Now()
		l := limiter(t, m.newStore(), "a", "1/day")
		spends(t, l)
		w := startWaiter(l.Claim("k", 1))
		m.step(25 * time.Hour)
		w.passes(t, start, 10*time.Second)
	})
}
