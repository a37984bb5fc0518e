package weirtest

import (
	"math"
	"testing"
	"time"

	"github.com/weir-go/weir"
)

// NewStore returns an empty store that takes its time from now.
type NewStore func(t *testing.T, now func() time.Time) weir.Store

// TestStore checks a store against worked examples, a naive model and concurrent
// callers. tick is the store's resolution: a nanosecond or a microsecond.
func TestStore(t *testing.T, tick time.Duration, newStore NewStore) {
	for _, group := range [][]scenario{algorithmScenarios, operationScenarios, modelScenarios} {
		for _, s := range group {
			t.Run(s.name, func(t *testing.T) { s.run(newRig(t, tick, newStore)) })
		}
	}
}

type scenario struct {
	name string
	run  func(r *rig)
}

// origin is time 0 of a scenario: a midnight, and a multiple of a week.
var origin = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

var everyAlgorithm = []string{"fixed-window", "sliding-log", "sliding-window", "sliding-counter", "token-bucket", "leaky-bucket"}

var bothBuckets = []string{"token-bucket", "leaky-bucket"}

// rig is a store on a manual clock.
type rig struct {
	*testing.T
	tick     time.Duration
	newStore NewStore
	clock    *Clock
	store    weir.Store
}

func newRig(t *testing.T, tick time.Duration, newStore NewStore) *rig {
	clock := NewClock(origin)
	return &rig{t, tick, newStore, clock, newStore(t, clock.Now)}
}

// each runs a scenario on a fresh store for each variant.
func (r *rig) each(variants []string, run func(r *rig, variant string)) {
	for _, variant := range variants {
		r.Run(variant, func(t *testing.T) { run(newRig(t, r.tick, r.newStore), variant) })
	}
}

func seconds(s float64) time.Duration { return time.Duration(math.Round(s*1e6)) * time.Microsecond }

func (r *rig) at(s float64) { r.clock.Set(origin.Add(seconds(s))) }

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) decision(d weir.Decision, err error) weir.Decision {
	r.Helper()
	r.check(err)
	if d.Degraded {
		r.Fatal("the decision is degraded")
	}
	return d
}

func (r *rig) limiter(name string, texts ...string) *subject {
	r.Helper()
	limits := make([]weir.Limit, len(texts))
	for i, text := range texts {
		r.check(limits[i].UnmarshalText([]byte(text)))
	}
	l, err := weir.New(r.store, name, limits...)
	r.check(err)
	return &subject{l, r, "key"}
}

// subject is one key of a limiter.
type subject struct {
	*weir.Limiter
	r   *rig
	key string
}

func (s *subject) on(key string) *subject { return &subject{s.Limiter, s.r, key} }

func (s *subject) claim(cost int64, mode weir.Mode) weir.Claim {
	return weir.Claim{Limiter: s.Limiter, Key: s.key, Cost: cost, Mode: mode}
}

func (s *subject) ask(cost int64) weir.Decision {
	s.r.Helper()
	return s.r.decision(s.AllowN(s.r.Context(), s.key, cost))
}

func (s *subject) peek(cost int64) weir.Decision {
	s.r.Helper()
	return s.r.decision(s.Peek(s.r.Context(), s.key, cost))
}

func (s *subject) charge(cost int64) weir.Decision {
	s.r.Helper()
	return s.r.decision(s.Charge(s.r.Context(), s.key, cost))
}

func (s *subject) settle(d weir.Decision, estimate, actual int64) {
	s.r.Helper()
	s.r.check(s.Settle(s.r.Context(), d, s.key, estimate, actual))
}

func (s *subject) allowed(cost int64) weir.Decision {
	s.r.Helper()
	d := s.ask(cost)
	if !d.Allowed || d.RetryAfter != 0 {
		s.r.Fatalf("at %v, cost %d was refused: %+v", s.r.clock.Now().Sub(origin), cost, d)
	}
	return d
}

func (s *subject) refused(cost int64, retryAfter time.Duration) weir.Decision {
	s.r.Helper()
	d := s.ask(cost)
	if d.Allowed || d.RetryAfter != retryAfter {
		s.r.Fatalf("at %v, cost %d: got %+v, want a refusal for %v", s.r.clock.Now().Sub(origin), cost, d, retryAfter)
	}
	return d
}

func (s *subject) remaining(want int64) {
	s.r.Helper()
	if got := s.peek(0).Remaining; got != want {
		s.r.Fatalf("at %v, %d remain of %s, want %d", s.r.clock.Now().Sub(origin), got, s.Name(), want)
	}
}

// passing makes n requests now, and counts those allowed.
func (s *subject) passing(n int) (allowed int) {
	s.r.Helper()
	for range n {
		if s.ask(1).Allowed {
			allowed++
		}
	}
	return allowed
}

// timeline makes one request at each time. want has a y or an n for each.
func (s *subject) timeline(want string, times ...float64) {
	s.r.Helper()
	got := ""
	for _, t := range times {
		s.r.at(t)
		got += []string{"n", "y"}[s.passing(1)]
	}
	equal(s.r, "verdicts", got, want)
}

func equal[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
