package weirtest

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir"
)

// inFlightScenarios are those of in-flight limits, under permits and under leases.
var inFlightScenarios = []scenario{
	{"places are held until they are released, once", func(r *rig) {
		l := r.limiter("streams", "5 in-flight")
		first := r.acquired(l.claim(3, weir.Enforce))
		second := r.acquired(l.claim(2, weir.Enforce))
		equal(r, "remaining", [2]int64{first.Remaining, second.Remaining}, [2]int64{2, 0})
		refused := r.acquire(l.claim(1, weir.Enforce))
		equal(r, "wait", refused.RetryAfter, time.Second)
		equal(r, "wait for 6 of 5", r.acquire(l.claim(6, weir.Enforce)).RetryAfter, weir.Never)
		refused.Release()
		l.remaining(0)
		l.on("other").remaining(5)
		second.Release()
		second.Release()
		l.remaining(2)
		first.Release()
		l.remaining(5)
	}},
	{"places and rates are charged all or nothing", func(r *rig) {
		r.each(everyAlgorithm, func(r *rig, algorithm string) {
			streams := r.limiter("streams", "1 in-flight").on("alice")
			tokens := r.limiter("tokens", "100/h "+algorithm).on("acme")
			permit := r.acquired(streams.claim(1, weir.Enforce), tokens.claim(60, weir.Enforce))
			equal(r, "refused by", r.acquire(streams.claim(1, weir.Enforce), tokens.claim(10, weir.Enforce)).Name(), "streams")
			tokens.remaining(40)
			permit.Release()
			tokens.remaining(40)
			equal(r, "allowed", r.acquire(streams.claim(1, weir.Enforce), tokens.claim(41, weir.Enforce)).Allowed, false)
			streams.remaining(1)
		})
	}},
	{"a permit settles its rates once and keeps its places", func(r *rig) {
		both := r.limiter("both", "100/h", "50 in-flight")
		rates := r.limiter("both", "100/h")
		places := r.limiter("both", "50 in-flight")
		permit := r.acquired(both.claim(30, weir.Enforce))
		for _, actual := range []int64{10, 10, 70, 70} {
			r.check(permit.Settle(r.Context(), both.Limiter, actual))
			rates.remaining(100 - actual)
			places.remaining(20)
		}
		r.check(both.Reset(r.Context(), both.key))
		rates.remaining(100)
		places.remaining(20)
		permit.Release()
		places.remaining(50)
	}},
	{"places on one key are added, and a new count applies at once", func(r *rig) {
		l := r.limiter("streams", "5 in-flight")
		equal(r, "wait for 6 of 5", r.acquire(l.claim(3, weir.Enforce), l.claim(3, weir.Enforce)).RetryAfter, weir.Never)
		permit := r.acquired(l.claim(1, weir.Enforce), l.claim(3, weir.Enforce))
		r.limiter("streams", "9 in-flight").remaining(5)
		equal(r, "allowed under a lower count", r.acquire(r.limiter("streams", "2 in-flight").claim(1, weir.Enforce)).Allowed, false)
		equal(r, "wait under a count of 0", r.acquire(r.limiter("streams", "0 in-flight").claim(1, weir.Enforce)).RetryAfter, weir.Never)
		permit.Release()
		l.remaining(5)
	}},
	{"a shadow claim holds the places that it would have got", func(r *rig) {
		l := r.limiter("streams", "1 in-flight")
		fitted := r.acquired(l.claim(1, weir.Shadow))
		r.acquired(l.claim(1, weir.Shadow)).Release()
		l.remaining(0)
		fitted.Release()
		l.remaining(1)
	}},
	{"a lease lapses unless it is renewed", func(r *rig) {
		l := r.limiter("streams", "2 in-flight")
		renewed := l.lease(1)
		forgotten := l.lease(1)
		r.at(9)
		r.check(l.Renew(r.Context(), renewed, l.key))
		r.clock.Set(origin.Add(weir.LeaseTime - r.tick))
		l.remaining(0)
		r.at(11)
		l.remaining(1)
		equal(r, "a late renewal fails", errors.Is(l.Renew(r.Context(), forgotten, l.key), weir.ErrLeaseLost), true)
		r.at(20)
		l.remaining(2)
	}},
	{"a lease is renewed under a lower count", func(r *rig) {
		l := r.limiter("streams", "2 in-flight")
		d := l.lease(2)
		r.at(9)
		r.check(r.limiter("streams", "0 in-flight").Renew(r.Context(), d, l.key))
		r.at(18)
		l.remaining(0)
	}},
	{"a token keeps and frees its own places", func(r *rig) {
		l := r.limiter("streams", "3 in-flight", "100/h")
		l.lease(1)
		d, estimate, err := l.ParseToken(l.Token(l.lease(2), l.key, 2), l.key)
		r.check(err)
		r.check(l.Renew(r.Context(), d, l.key))
		l.remaining(0)
		for _, wantFirst := range []bool{true, false} {
			first, err := l.SettleOnce(r.Context(), d, l.key, estimate, 40)
			r.check(err)
			equal(r, "first", first, wantFirst)
			l.remaining(2)
			r.limiter("streams", "100/h").remaining(59)
		}
		equal(r, "a settled lease is lost", errors.Is(l.Renew(r.Context(), d, l.key), weir.ErrLeaseLost), true)
	}},
	{"concurrent callers never hold more places than there are", func(r *rig) {
		l := r.limiter("streams", "3 in-flight")
		var running atomic.Int64
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for range 25 {
					permit, err := weir.AcquireWait(r.Context(), l.claim(1, weir.Enforce))
					if err != nil {
						r.Error(err)
						return
					}
					now := running.Add(1)
					if now > 3 {
						r.Errorf("%d callers hold a place", now)
					}
					time.Sleep(100 * time.Microsecond)
					running.Add(-1)
					permit.Release()
				}
			})
		}
		callers.Wait()
		l.remaining(3)
	}},
	{"random traces of leases agree with a naive model", func(r *rig) {
		for seed := range uint64(10) {
			traceLeases(newRig(r.T, r.tick, r.newStore), seed)
		}
	}},
}

func (r *rig) acquire(claims ...weir.Claim) *weir.Permit {
	r.Helper()
	permit, err := weir.Acquire(r.Context(), claims...)
	r.Cleanup(permit.Release)
	r.decision(permit.Decision, err)
	return permit
}

func (r *rig) acquired(claims ...weir.Claim) *weir.Permit {
	r.Helper()
	permit := r.acquire(claims...)
	if !permit.Allowed {
		r.Fatalf("the claims were refused: %+v", permit.Decision)
	}
	return permit
}

// lease returns the claim's own decision, which may be a refusal.
func (k *limitedKey) lease(cost int64) weir.Decision {
	k.r.Helper()
	each := make([]weir.Decision, 1)
	k.r.decision(weir.LeaseEach(k.r.Context(), []weir.Claim{k.claim(cost, weir.Enforce)}, each))
	return each[0]
}

// modelLease is a lease as its definition states it: it counts until it is settled, or until
// LeaseTime has passed since it was last taken or renewed.
type modelLease struct {
	decision  weir.Decision
	cost      int64
	renewedAt time.Time
	isSettled bool
}

func (l *modelLease) counts(now time.Time) bool {
	return !l.isSettled && now.Sub(l.renewedAt) < weir.LeaseTime
}

// traceLeases takes, renews and settles leases at random. Its clock moves in whole seconds,
// because a store may be a part of one late to end a lease.
func traceLeases(r *rig, seed uint64) {
	const count = 12
	random := rand.New(rand.NewPCG(seed, 2))
	l := r.limiter("trace", "12 in-flight")
	var leases []*modelLease
	free := func() int64 {
		left := int64(count)
		for _, lease := range leases {
			if lease.counts(r.clock.Now()) {
				left -= lease.cost
			}
		}
		return left
	}
	recent := func() *modelLease { return leases[len(leases)-1-random.IntN(min(len(leases), 8))] }

	for range 100 {
		action := random.IntN(4)
		switch {
		case action <= 1 || len(leases) == 0:
			cost := 1 + random.Int64N(5)
			d := l.lease(cost)
			equal(r, "allowed", d.Allowed, cost <= free())
			if d.Allowed {
				leases = append(leases, &modelLease{decision: d, cost: cost, renewedAt: r.clock.Now()})
			}
		case action == 2:
			lease := recent()
			err := l.Renew(r.Context(), lease.decision, l.key)
			equal(r, "renewed", err == nil, lease.counts(r.clock.Now()))
			if err == nil {
				lease.renewedAt = r.clock.Now()
			}
		default:
			lease := recent()
			l.settle(lease.decision, lease.cost, lease.cost)
			lease.isSettled = true
		}
		r.clock.Advance(time.Duration(random.IntN(3)) * time.Second)
		l.remaining(free())
	}
}
