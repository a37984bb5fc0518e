package table

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
	"weak"
)

// These bound the wait for a sweep. The longer is also how long a dropped table's timer lingers.
const (
	sweepSoonest = int64(time.Second)
	sweepLatest  = int64(time.Minute)
)

// noSweep is the time of the next sweep where there is nothing to sweep.
const noSweep int64 = math.MaxInt64

// sweeper gives memory back when no caller needs it. It is a chain of timers
// that holds the table weakly, so a dropped table leaves nothing running.
//
// It is idle while next is 0, and otherwise armed. The invariant is that only the timer set
// for next starts a sweep. A timer that an earlier one has replaced still fires, and does nothing.
type sweeper struct {
	now  func() int64
	next atomic.Int64
}

// arm makes at the time of the next sweep, unless one comes by about then anyway. It reports
// whether it did, in which case the caller must set a timer.
func (s *sweeper) arm(at int64) bool {
	for {
		next := s.next.Load()
		if next != 0 && next <= at+sweepSoonest {
			return false
		}
		swapped := s.next.CompareAndSwap(next, at)
		if swapped {
			return true
		}
	}
}

// sweepBy makes sure that a sweep starts at about the time due, or earlier.
func (t *Table) sweepBy(due, now int64) {
	wait := min(max(due-now, sweepSoonest), sweepLatest)
	at := now + wait
	needsTimer := t.sweeper.arm(at)
	if !needsTimer {
		return
	}
	weakTable := weak.Make(t)
	time.AfterFunc(time.Duration(wait), func() {
		table := weakTable.Value()
		if table != nil {
			table.onTimer(at)
		}
	})
}

// onTimer sweeps the whole table, unless the timer that was set for at has been replaced.
func (t *Table) onTimer(at int64) {
	isCurrent := t.sweeper.next.CompareAndSwap(at, 0)
	if isCurrent {
		t.Sweep(t.sweeper.now(), 0, math.MaxInt)
	}
}

// Sweep forgets expired keys and shrinks the shards, starting at shard from. It
// holds one shard at a time. Once it has looked at about budget entries it
// returns the shard to resume at, which is Shards when it has finished.
func (t *Table) Sweep(now int64, from, budget int) int {
	due := noSweep
	next := from
	for next < Shards && budget > 0 {
		visited, shardDue := t.sweepShard(next, now)
		budget -= visited
		due = min(due, shardDue)
		next++
	}
	if due != noSweep {
		t.sweepBy(due, now)
	}
	return next
}

// sweepShard locks a shard and sweeps the parts that are due. It returns the number of
// entries that it looked at, and when the shard is next due.
func (t *Table) sweepShard(shard int, now int64) (visited int, due int64) {
	s := &t.shards[shard]
	s.Lock()
	defer s.Unlock()
	due = t.places[shard].sweep(now)
	for _, p := range s.parts() {
		if p.capacity() > 0 && t.sweepDue(p, now) <= now {
			visited += p.len()
			// Advancing keeps a late caller from taking a forgotten key for a fresh one.
			latest := s.Advance(now)
			t.forget(p, latest, cutoff{})
			if p.len() < p.capacity()/2 {
				t.shrink(p)
			}
			p.planSweep()
		}
		if p.capacity() > 0 {
			due = min(due, t.sweepDue(p, now), now+sweepLatest)
		}
	}
	s.pruneLongLogs()
	return visited, due
}

// sweepDue is the time of a part's next sweep, or now if that has come.
func (t *Table) sweepDue(p part, now int64) int64 {
	wait := max(p.sweepDue()-t.timeFor(p, now), 0)
	return now + min(wait, math.MaxInt64-now)
}

func (h *slots[S]) sweepDue() int64 { return h.due }

// planSweep sets the next sweep for the time by which about a quarter of the entries will
// have expired. A sweep at that time either frees those or finds that they were
// written since, so sweeps cost a constant amount for each write.
func (h *slots[S]) planSweep() {
	const sampleSize = 16
	expiries := make([]int64, 0, sampleSize)
	for s := range h.all {
		expiries = append(expiries, s.state.Expiry())
		if len(expiries) == sampleSize {
			break
		}
	}
	slices.Sort(expiries)
	h.due = 0
	if len(expiries) > 0 {
		h.due = expiries[len(expiries)/4]
	}
}
