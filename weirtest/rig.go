package weirtest

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-go/weir"
)

// origin is time 0 of a scenario: a midnight, and a multiple of a week.
var origin = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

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
	return &rig{T: t, tick: tick, newStore: newStore, clock: clock, store: newStore(t, clock.Now)}
}

// each runs a scenario on a fresh store for each variant.
func (r *rig) each(variants []string, run func(r *rig, variant string)) {
	for _, variant := range variants {
		r.Run(variant, func(t *testing.T) { run(newRig(t, r.tick, r.newStore), variant) })
	}
}

func seconds(s float64) time.Duration { return time.Duration(math.Round(s*1e6)) * time.Microsecond }

// at sets the clock to s seconds after the origin.
func (r *rig) at(s float64) { r.clock.Set(origin.Add(seconds(s))) }

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// decision fails the test unless the store itself made the decision.
func (r *rig) decision(d weir.Decision, err error) weir.Decision {
	r.Helper()
	r.check(err)
	if d.Degraded {
		r.Fatal("the decision is degraded")
	}
	return d
}

// limiter makes a limiter from limits in the text form, and returns one of its keys.
func (r *rig) limiter(name string, texts ...string) *limitedKey {
	r.Helper()
	limits := make([]weir.Limit, len(texts))
	for i, text := range texts {
		r.check(limits[i].UnmarshalText([]byte(text)))
	}
	l, err := weir.New(r.store, name, limits...)
	r.check(err)
	return &limitedKey{Limiter: l, r: r, key: "key"}
}

// allowEach decides claims together, and returns the decision of the call and of each claim.
func (r *rig) allowEach(claims ...weir.Claim) (weir.Decision, []weir.Decision) {
	r.Helper()
	each := make([]weir.Decision, len(claims))
	return r.decision(weir.AllowEach(r.Context(), claims, each)), each
}

// race has 8 callers make 50 decisions each, and counts those allowed.
func (r *rig) race(claims func(caller int) []weir.Claim) int64 {
	var allowed atomic.Int64
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for range 50 {
				d, err := weir.AllowAll(r.Context(), claims(caller)...)
				switch {
				case err != nil:
					r.Error(err)
				case d.Allowed:
					allowed.Add(1)
				}
			}
		})
	}
	callers.Wait()
	return allowed.Load()
}

func equal[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
