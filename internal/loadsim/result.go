package loadsim

import (
	"slices"
	"sync"
	"time"
)

// Result describes the measured spell.
type Result struct {
	// Goodput is the work that was done in time, over the lesser of the work offered and the
	// capacity. It is at most 1.
	Goodput float64
	// P99 is of the calls that succeeded, and includes their wait.
	P99     time.Duration
	Shed    int
	Classes []ClassResult
	// Protected is the least part that was served of any protected class, or 1 if there is none.
	Protected float64
}

// ClassResult counts one class's calls.
type ClassResult struct{ Sent, Served int }

// parts is how many equal parts of a spell are each held against the capacity, for a load that changes.
const parts = 6

type tally struct {
	mu        sync.Mutex
	offered   [parts]time.Duration
	done      time.Duration
	latencies []time.Duration
	shed      int
	classes   []ClassResult
}

func (t *tally) add(c *call, latency time.Duration, wasShed bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.offered[c.part] += c.cost
	t.classes[c.class].Sent++
	if wasShed {
		t.shed++
	}
	if err == nil {
		t.done += c.cost
		t.latencies = append(t.latencies, latency)
		t.classes[c.class].Served++
	}
}

func (t *tally) result(spell *Spell) Result {
	var possible time.Duration
	for _, offered := range t.offered {
		possible += min(offered, spell.Length/parts*time.Duration(spell.Backend.Cores))
	}
	r := Result{Goodput: min(float64(t.done)/float64(possible), 1), Shed: t.shed, Classes: t.classes, Protected: 1}
	if len(t.latencies) > 0 {
		slices.Sort(t.latencies)
		r.P99 = t.latencies[len(t.latencies)*99/100]
	}
	for i, class := range spell.Classes {
		if class.IsProtected {
			r.Protected = min(r.Protected, float64(t.classes[i].Served)/float64(t.classes[i].Sent))
		}
	}
	return r
}
