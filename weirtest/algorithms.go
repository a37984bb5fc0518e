package weirtest

import (
	"math"
	"strings"
	"time"
	_ "time/tzdata" // the calendar scenarios must not depend on the machine

	"github.com/weir-go/weir"
)

// algorithmScenarios are worked examples of each algorithm, and of changes to a limit.
var algorithmScenarios = []scenario{
	{"a log counts the last period", func(r *rig) {
		r.limiter("a", "3/10s sliding-log").timeline("yyyyyn", 1, 2, 11, 12, 13, 14)
	}},
	{"a log entry expires exactly one period on", func(r *rig) {
		r.limiter("a", "2/10s sliding-log").timeline("yyyy", 1, 5, 11, 15)
	}},
	{"a bucket takes weighted costs", func(r *rig) {
		l := r.limiter("a", "2/s burst 10")
		l.allowed(5)
		l.allowed(5)
		r.at(1)
		l.allowed(1)
		r.at(2)
		equal(r, "remaining", l.refused(5, time.Second).Remaining, 3)
		l.refused(11, weir.Never)
	}},
	{"two limits hold together", func(r *rig) {
		r.limiter("a", "3/s sliding-log", "5/min sliding-log").timeline("yyynyynn", 0, 0.1, 0.2, 0.3, 1.5, 1.6, 1.7, 3)
	}},
	{"a fixed window doubles at its boundary and a log does not", func(r *rig) {
		fixed := r.limiter("a", "5/min fixed-window")
		log := r.limiter("a", "5/min sliding-log")
		r.at(59.5)
		byFixed := fixed.countAllowed(5)
		byLog := log.countAllowed(5)
		r.at(60.5)
		equal(r, "fixed window", byFixed+fixed.countAllowed(5), 10)
		equal(r, "log", byLog+log.countAllowed(5), 5)
	}},
	{"a greedy caller gets the burst plus the rate", func(r *rig) {
		l := r.limiter("a", "10/s burst 20")
		total := l.countAllowed(25)
		for quarter := 1; quarter <= 240; quarter++ {
			r.at(float64(quarter) / 4)
			total += l.countAllowed(4)
			if quarter == 4 {
				equal(r, "by 1s", total, 30)
			}
		}
		equal(r, "by 60s", total, 620)
	}},
	{"a long idle time overflows nothing", func(r *rig) {
		l := r.limiter("a", "1000000/s burst 1000000")
		for _, idle := range []time.Duration{0, 12 * time.Hour, 10 * 365 * 24 * time.Hour} {
			r.clock.Advance(idle)
			l.allowed(1_000_000)
			l.refused(1, time.Microsecond)
		}
	}},
	{"a slow bucket does not drift", func(r *rig) {
		l := r.limiter("a", "1/h burst 1")
		for hour := range 1000 {
			t := float64(hour * 3600)
			l.timeline("ynn", t, t+1979.657712, t+3599.999)
		}
	}},
	{"a fast bucket keeps its remainder", func(r *rig) {
		fast := r.limiter("a", "300000000/s token-bucket")
		thirds := r.limiter("b", "3/s burst 3")
		fast.allowed(300_000_000)
		thirds.allowed(3)
		r.at(0.9)
		fast.remaining(270_000_000)
		r.clock.Set(origin.Add(time.Second - r.tick))
		thirds.remaining(2)
		r.at(1)
		thirds.remaining(3)
	}},
	{"refusals do not slow a refill", func(r *rig) {
		l := r.limiter("a", "10/s burst 10")
		total := 0
		l.allowed(10)
		for range 200 {
			r.clock.Advance(50 * time.Millisecond)
			total += l.countAllowed(1)
		}
		equal(r, "allowed", total, 100)
	}},
	{"what can never fit is refused for good", func(r *rig) {
		r.each(everyAlgorithm, func(r *rig, algorithm string) {
			none := r.limiter("none", "0/s "+algorithm)
			some := r.limiter("some", "1000000000000/s "+algorithm)
			none.refused(1, weir.Never)
			none.refused(0, weir.Never)
			equal(r, "a charge under a count of 0", none.charge(5).RetryAfter, weir.Never)
			some.refused(math.MaxInt64, weir.Never)
			some.refused(weir.MaxCount+1, weir.Never)
			some.allowed(weir.MaxCount)
		})
	}},
	{"a very long wait stops short of Never", func(r *rig) {
		l := r.limiter("a", "1/366day burst 1000000000000")
		l.allowed(weir.MaxCount)
		l.refused(weir.MaxCount, weir.Never-1)
		l.refused(1, weir.MaxPeriod)
	}},
	{"a clock that steps back gives nothing and takes nothing", func(r *rig) {
		r.each([]string{"2/s burst 4", "4/s fixed-window", "4/s sliding-log", "4/s sliding-counter"}, func(r *rig, limit string) {
			l := r.limiter("a", limit)
			r.at(100)
			first := l.countAllowed(2)
			r.at(90)
			equal(r, "allowed", first+l.countAllowed(10), 4)
			wait := l.ask(1).RetryAfter
			r.clock.Advance(wait - r.tick)
			l.refused(1, r.tick)
			r.clock.Advance(r.tick)
			l.allowed(1)
		})
	}},
	{"a new count keeps what was used", func(r *rig) {
		r.each(everyAlgorithm, func(r *rig, algorithm string) {
			r.limiter("a", "100/min "+algorithm).allowed(30)
			lower := r.limiter("a", "10/min "+algorithm)
			higher := r.limiter("a", "200/min "+algorithm)
			equal(r, "allowed under the lower count", lower.countAllowed(1), 0)
			lower.remaining(0)
			higher.remaining(170)
			higher.allowed(170)
			higher.remaining(0)
			r.limiter("a", "200/2min "+algorithm).remaining(200)
			r.limiter("b", "200/min "+algorithm).remaining(200)
		})
	}},
	{"a raised rate applies at once", func(r *rig) {
		r.each(bothBuckets, func(r *rig, algorithm string) {
			r.limiter("a", "1/h "+algorithm+" burst 1").allowed(1)
			raised := r.limiter("a", "36000/h "+algorithm+" burst 1")
			equal(r, "the wait of a peek", raised.peek(1).RetryAfter, seconds(0.1))
			r.clock.Advance(seconds(0.1) - r.tick)
			raised.refused(1, r.tick)
			r.at(0.1)
			raised.allowed(1)
		})
	}},
	{"a lowered rate applies at once", func(r *rig) {
		r.each(bothBuckets, func(r *rig, algorithm string) {
			r.limiter("a", "36000/h "+algorithm+" burst 1").allowed(1)
			lowered := r.limiter("a", "1/h "+algorithm+" burst 1")
			r.at(0.05)
			lowered.refused(1, 30*time.Minute)
			r.at(1800)
			lowered.refused(1, seconds(0.05))
			r.at(1800.05)
			lowered.allowed(1)
		})
	}},
	{"a new rate applies in a decision that another limit refuses", func(r *rig) {
		closed := r.limiter("closed", "0/h")
		r.limiter("a", "1/h burst 2").allowed(1)
		raised := r.limiter("a", "3600/h burst 2")
		r.allowEach(raised.claim(1, weir.Enforce), closed.claim(1, weir.Enforce))
		r.at(1)
		raised.remaining(2)
	}},
	{"a new burst applies at once", func(r *rig) {
		r.each(bothBuckets, func(r *rig, algorithm string) {
			r.limiter("a", "1/s "+algorithm+" burst 10").allowed(10)
			r.limiter("a", "1/s "+algorithm+" burst 2").refused(1, 9*time.Second)
			r.limiter("a", "1/s "+algorithm+" burst 15").allowed(5)
		})
	}},
	{"a bucket keeps its rate until it is asked under another", func(r *rig) {
		r.limiter("a", "1000/h token-bucket").allowed(1000)
		lower := r.limiter("a", "10/h token-bucket")
		r.at(3600)
		lower.allowed(10)
		lower.refused(1, 6*time.Minute)
	}},
	{"the order of limits does not matter", func(r *rig) {
		r.each([]string{"10/min sliding-log,30/30min sliding-log", "30/30min sliding-log,10/min sliding-log"}, func(r *rig, limits string) {
			l := r.limiter("a", strings.Split(limits, ",")...)
			for i, n := range []int{31, 10, 10} {
				r.at(float64(60 * i))
				equal(r, "allowed", l.countAllowed(n), 10)
			}
			r.at(121)
			equal(r, "deciding count", l.refused(1, 1679*time.Second).Limit().Count(), 30)
		})
	}},
	{"a sliding counter waits only as long as it must", func(r *rig) {
		l := r.limiter("a", "60/min sliding-counter")
		l.allowed(60)
		r.at(72)
		l.allowed(12)
		l.refused(1, time.Second)
	}},
	{"a sliding window rounds stamps up", func(r *rig) {
		exact := r.limiter("a", "120/2min")
		coarse := r.limiter("b", "121/2min")
		r.at(0.25)
		exact.allowed(120)
		coarse.allowed(121)
		exact.refused(1, seconds(120))
		coarse.refused(1, seconds(120.75))
	}},
	{"a leaky bucket spaces requests evenly", func(r *rig) {
		l := r.limiter("a", "10/s leaky-bucket burst 3")
		for i := range 3 {
			equal(r, "delay", l.allowed(1).Delay, seconds(0.1*float64(i)))
		}
		equal(r, "delay of a refusal", l.refused(1, seconds(0.1)).Delay, 0)
		r.at(0.25)
		equal(r, "delay", l.allowed(2).Delay, seconds(0.05))
	}},
	{"keys are distinct whatever they hold", func(r *rig) {
		long := strings.Repeat("k", 1<<20)
		pairs := [][2]string{
			{"a_b", "c"}, {"a", "b_c"}, {"a:b", "c"}, {"a", "b:c"}, {"a", ""}, {"", "a"}, {"a", "{"}, {"a", "}"},
			{"a", "{}"}, {"{a}", "}"}, {"a", "\x00"}, {"a", "\x00\x00"}, {"a", long}, {"a", long + "k"},
		}
		for _, want := range []int{1, 0} {
			for _, pair := range pairs {
				equal(r, "allowed", r.limiter(pair[0], "1/h").on(pair[1]).countAllowed(1), want)
			}
		}
	}},
	{"calendar windows turn at local midnight", func(r *rig) {
		// Each is a limit, a time in one of its windows, and the end of that window.
		r.each([]string{
			"day calendar Europe/Berlin|2028-03-26T00:00:00+01:00|2028-03-27T00:00:00+02:00",
			"day calendar Europe/Berlin|2028-10-29T00:00:00+02:00|2028-10-30T00:00:00+01:00",
			"day calendar Europe/Berlin|2028-02-28T12:00:00+01:00|2028-02-29T00:00:00+01:00",
			"day calendar Europe/Berlin|2040-12-31T12:00:00+01:00|2041-01-01T00:00:00+01:00",
			"month calendar Europe/Berlin|2028-02-01T00:00:00+01:00|2028-03-01T00:00:00+01:00",
			"month calendar Europe/Berlin|2028-03-01T00:30:00+01:00|2028-04-01T00:00:00+02:00",
			"month calendar Europe/Berlin|2028-10-31T23:30:00+01:00|2028-11-01T00:00:00+01:00",
			"week calendar|2028-01-02T23:00:00Z|2028-01-03T00:00:00Z",
			"week calendar|2028-01-03T00:00:00Z|2028-01-10T00:00:00Z",
			"year calendar Asia/Tokyo|2028-01-01T00:00:00+09:00|2029-01-01T00:00:00+09:00",
			"day calendar America/Havana|2026-03-07T12:00:00-05:00|2026-03-08T01:00:00-04:00", // no midnight
			"day calendar America/Havana|2026-10-31T12:00:00-04:00|2026-11-01T00:00:00-04:00", // two of them
			"day calendar America/Santiago|2026-04-04T12:00:00-03:00|2026-04-05T00:00:00-04:00",
		}, func(r *rig, row string) {
			fields := strings.Split(row, "|")
			var start, end time.Time
			r.check(start.UnmarshalText([]byte(fields[1])))
			r.check(end.UnmarshalText([]byte(fields[2])))
			l := r.limiter("a", "2/"+fields[0])
			r.clock.Set(start)
			l.allowed(2)
			l.refused(1, end.Sub(start))
			r.clock.Set(end.Add(-r.tick))
			l.refused(1, r.tick)
			r.clock.Set(end)
			l.allowed(2)
		})
	}},
}
