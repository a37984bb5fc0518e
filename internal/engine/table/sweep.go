package table

import (
	"math"
	"sync/atomic"
	"time"
	"weak"
)

const (
	sweepSoonest = int64(time.Second)
	sweepLatest  = int64(time.Minute) // also how long a dropped table's timer lingers
)

// sweeper gives memory back when no caller needs it. It is a chain of timers
// that holds the table weakly, so a dropped table leaves nothing running.
type sweeper struct {
	now  func() int64
	next atomic.Int64 // when the live timer fires; 0 if there is none
}

// sweepBy makes sure that a sweep starts at about the time due, or earlier.
func (t *Table) sweepBy(due, now int64) {
	wait := min(max(due-now, sweepSoonest), sweepLatest)
	for {
		next := t.sweeper.next.Load()
		if next != 0 && next <= now+wait+sweepSoonest {
			return
		}
		if t.sweeper.next.CompareAndSwap(next, now+wait) {
			break
		}
	}
	table := weak.Make(t)
	time.AfterFunc(time.Duration(wait), func() {
		if t := table.Value(); t != nil && t.sweeper.next.CompareAndSwap(now+wait, 0) {
			t.Sweep(t.sweeper.now(), 0, math.MaxInt)
		}
	})
}

// Sweep forgets expired keys and shrinks the shards, starting at shard from. It
// holds one shard at a time. Once it has looked at about budget entries it
// returns the shard to resume at, which is Shards when it has finished.
func (t *Table) Sweep(now int64, from, budget int) int {
	due, i := int64(math.MaxInt64), from
	for ; i < Shards && budget > 0; i++ {
		s := &t.shards[i]
		s.Lock()
		for _, p := range s.parts() {
			if p.limit() > 0 && t.dueAt(p, now) <= now {
				budget -= p.len()
				// Advancing keeps a late caller from taking a forgotten key for a fresh one.
				t.forget(p, s.Advance(now), cutoff{})
				if p.len() < p.limit()/2 {
					t.shrink(p)
				}
				p.plan()
			}
			if p.limit() > 0 {
				due = min(due, t.dueAt(p, now), now+sweepLatest)
			}
		}
		s.pruneLongLogs()
		s.Unlock()
	}
	if due != math.MaxInt64 {
		t.sweepBy(due, now)
	}
	return i
}
