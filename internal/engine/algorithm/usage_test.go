package algorithm

import (
	"math/rand/v2"
	"testing"
	"time"
)

// A summary must bound the state that it was made from, at every later time.
func TestUsageBoundsItsState(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 7))
		count := 1 + random.Int64N(300)
		period := time.Duration(1+random.IntN(100)) * time.Second
		p := []Params{
			NewBucket(count, period, 1+random.Int64N(2*count), false), NewWindow(count, period, Calendar{}),
			NewCounter(count, period), NewLog(count, period, true),
		}[seed%4]
		var state State
		now := int64(1e18)
		for range 1 + random.IntN(20) {
			now += random.Int64N(p.Period / 5)
			state.Step(&p, now, 1+random.Int64N(1+count/4), Force)
		}
		now += random.Int64N(p.Period / 2)
		usage := state.Usage(&p, now)
		copied := usage.State(&p)
		if got := copied.Usage(&p, now).Used; got != usage.Used {
			t.Fatalf("seed %d: the copy of %+v has %d in use", seed, usage, got)
		}
		if usage.Used > 0 && usage.Least(&p, now) != usage.Used {
			t.Fatalf("seed %d: the least of %+v is %d at once", seed, usage, usage.Least(&p, now))
		}
		for range 30 {
			now += random.Int64N(p.Period / 8)
			used := state.Usage(&p, now).Used
			least := usage.Least(&p, now)
			most := usage.Most(&p, now)
			inCopy := copied.Usage(&p, now).Used
			if used < least || used > most || used > inCopy {
				t.Fatalf("seed %d: %+v has %d in use at %d, against %d to %d, and %d in its copy", seed, usage, used, now, least, most, inCopy)
			}
		}
	}
}
