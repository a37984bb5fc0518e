package weirtest

import (
	"math"
	"time"

	"github.com/weir-go/weir"
)

// operationScenarios are worked examples of what a call can do: several claims, peeks,
// charges, settling and resets.
var operationScenarios = []scenario{
	{"claims are charged all or nothing", func(r *rig) {
		r.each(everyAlgorithm, func(r *rig, algorithm string) {
			user := r.limiter("user", "10/h").on("alice")
			org := r.limiter("org", "100/h "+algorithm).on("acme")
			d, _ := r.allowEach(user.claim(1, weir.Enforce), org.claim(95, weir.Enforce))
			equal(r, "decision", [2]int64{d.Remaining, int64(d.RetryAfter)}, [2]int64{5, 0})
			d, each := r.allowEach(user.claim(1, weir.Enforce), org.claim(6, weir.Enforce))
			equal(r, "verdicts", [3]bool{d.Allowed, each[0].Allowed, each[1].Allowed}, [3]bool{false, true, false})
			equal(r, "deciding limiter", d.Name(), "org")
			equal(r, "the user's remaining", each[0].Remaining, 9)
			user.remaining(9)
			org.remaining(5)
		})
	}},
	{"costs on one key are added", func(r *rig) {
		r.each(everyAlgorithm, func(r *rig, algorithm string) {
			l := r.limiter("a", "10/h "+algorithm)
			smaller := r.limiter("a", "8/h "+algorithm)
			d, _ := r.allowEach(l.claim(6, weir.Enforce), l.claim(6, weir.Enforce))
			equal(r, "wait for 12 of 10", d.RetryAfter, weir.Never)
			d, _ = r.allowEach(l.claim(5, weir.Enforce), smaller.claim(4, weir.Enforce))
			equal(r, "wait for 9 of 8", d.RetryAfter, weir.Never)
			d, _ = r.allowEach(l.claim(3, weir.Enforce), smaller.claim(4, weir.Enforce))
			equal(r, "remaining", d.Remaining, 1)
			l.remaining(3)
		})
	}},
	{"a shadow claim is charged as if enforced and refuses nothing", func(r *rig) {
		gate := r.limiter("gate", "3/h")
		wide := r.limiter("wide", "9/h")
		narrow := r.limiter("narrow", "2/h", "9/day")
		for i := range 4 {
			d, each := r.allowEach(wide.claim(1, weir.Shadow), narrow.claim(1, weir.Shadow), gate.claim(1, weir.Enforce))
			equal(r, "verdicts", [3]bool{d.Allowed, each[0].Allowed, each[1].Allowed}, [3]bool{i < 3, true, i < 2})
		}
		wide.remaining(6)
		r.limiter("narrow", "9/day").remaining(7)
	}},
	{"claims of every mode go in one decision", func(r *rig) {
		taken := r.limiter("taken", "5/h")
		peeked := r.limiter("peeked", "5/h")
		charged := r.limiter("charged", "5/h")
		r.allowEach(taken.claim(1, weir.Enforce), peeked.claim(5, weir.Peek), charged.claim(2, weir.Charge))
		d, _ := r.allowEach(taken.claim(1, weir.Enforce), peeked.claim(6, weir.Peek), charged.claim(2, weir.Charge))
		equal(r, "allowed", d.Allowed, false)
		taken.remaining(4)
		peeked.remaining(5)
		charged.remaining(1)
	}},
	{"Peek charges nothing and Reset forgets one key", func(r *rig) {
		r.each(everyAlgorithm, func(r *rig, algorithm string) {
			l := r.limiter("a", "5/h "+algorithm, "7/day")
			d := l.peek(5)
			equal(r, "peek", [2]int64{d.Remaining, int64(d.RetryAfter)}, [2]int64{5, 0})
			l.allowed(5)
			l.settle(d, 5, 0)
			l.remaining(0)
			l.on("other").allowed(2)
			r.check(l.Reset(r.Context(), l.key))
			l.allowed(5)
			l.on("other").remaining(3)
		})
	}},
	{"Charge overdraws", func(r *rig) {
		bucket := r.limiter("a", "1/s burst 10")
		log := r.limiter("a", "2/10s sliding-log")
		equal(r, "within the limit", bucket.charge(10).Allowed, true)
		equal(r, "until repaid", bucket.charge(5).RetryAfter, 5*time.Second)
		bucket.refused(1, 6*time.Second)
		for i := range 8 {
			r.at(float64(i))
			log.charge(1)
		}
		log.refused(1, 9*time.Second)
		r.each(everyAlgorithm, func(r *rig, algorithm string) {
			l := r.limiter("a", "1000000000000/s "+algorithm)
			for range 5 {
				equal(r, "a huge charge", l.charge(math.MaxInt64).Allowed, false)
			}
			r.at(4)
			l.remaining(weir.MaxCount)
		})
	}},
	{"Settle corrects an estimate either way", func(r *rig) {
		r.each(everyAlgorithm, func(r *rig, algorithm string) {
			l := r.limiter("a", "999/min "+algorithm, "5000/h token-bucket")
			l.settle(l.allowed(800), 800, 100)
			l.remaining(899)
			l.settle(l.allowed(100), 100, 300)
			l.remaining(599)
			l.settle(l.ask(900), 900, 0)
			l.settle(l.allowed(1), 1, 0)
			l.remaining(599)
			r.limiter("a", "5000/h token-bucket").remaining(4600)
		})
	}},
	{"Settle gives nothing back from a window that has ended", func(r *rig) {
		l := r.limiter("a", "1000/min fixed-window")
		r.at(59)
		a := l.allowed(800)
		r.at(61)
		l.allowed(900)
		r.at(62)
		l.settle(a, 800, 100)
		l.remaining(100)
	}},
	{"Settle gives back the debt that a bucket has had ever since", func(r *rig) {
		requests := r.limiter("requests", "3/min")
		tokens := r.limiter("tokens", "10/s burst 1000")
		early := tokens.allowed(400)
		r.at(40) // the bucket is full again
		tokens.allowed(900)
		tokens.settle(early, 400, 0)
		tokens.remaining(100)

		busy, _ := r.allowEach(requests.claim(1, weir.Enforce), tokens.claim(50, weir.Enforce))
		r.at(60) // 200 have been refilled, but the bucket was never full
		tokens.settle(busy, 50, 10)
		tokens.remaining(290)
	}},
	{"a queue gives back only its tail", func(r *rig) {
		l := r.limiter("a", "3/s leaky-bucket burst 9")
		l.allowed(1)
		middle := l.allowed(1)
		tail := l.allowed(1)
		l.settle(middle, 1, 0)
		l.remaining(6)
		l.settle(tail, 1, 0)
		equal(r, "delay", l.allowed(1).Delay, tail.Delay)
	}},
	{"a queue refuses a place that is too far back", func(r *rig) {
		l := r.limiter("a", "10/s leaky-bucket burst 100")
		hurried := l.claim(1, weir.Enforce)
		hurried.MaxDelay = seconds(0.2)
		for i := range int64(6) {
			d, _ := r.allowEach(hurried)
			equal(r, "allowed", d.Allowed, i < 3)
			l.remaining(100 - min(i+1, 3))
		}
	}},
	{"a charge neither refuses nor lets a refusal be settled", func(r *rig) {
		taken := r.limiter("taken", "10/h")
		charged := r.limiter("charged", "1/h")
		d, each := r.allowEach(taken.claim(8, weir.Enforce), charged.claim(5, weir.Charge))
		equal(r, "verdicts", [2]bool{d.Allowed, each[1].Allowed}, [2]bool{true, false})
		d, _ = r.allowEach(taken.claim(8, weir.Enforce), charged.claim(5, weir.Charge))
		taken.settle(d, 8, 0)
		taken.remaining(2)
	}},
	{"concurrent callers get exactly the limit", func(r *rig) {
		r.each(everyAlgorithm, func(r *rig, algorithm string) {
			l := r.limiter("a", "150/h "+algorithm)
			equal(r, "allowed", r.race(func(int) []weir.Claim { return []weir.Claim{l.claim(1, weir.Enforce)} }), 150)
		})
	}},
	{"claims in opposite orders neither deadlock nor leak", func(r *rig) {
		a := r.limiter("a", "150/h").on("x")
		b := r.limiter("b", "200/h token-bucket").on("y")
		both := []weir.Claim{a.claim(1, weir.Enforce), b.claim(1, weir.Enforce), a.claim(1, weir.Enforce)}
		equal(r, "allowed", r.race(func(caller int) []weir.Claim { return both[caller%2:][:2] }), 150)
		b.remaining(50)
	}},
}
