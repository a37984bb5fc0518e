package table

import (
	"sync"
	"sync/atomic"
)

// evictor lets one caller at a time bring the table under its cap. It takes the shards in turn,
// so that they all lose keys alike. Its lock comes before that of any shard.
type evictor struct {
	sync.Mutex
	cursor uint8                  // the next shard; it wraps round at Shards
	census atomic.Pointer[census] // the last one under which keys had to be evicted
}

func (t *Table) isOverCap() bool { return t.bytes.Load() > t.maxBytes }

// Trim frees memory while the table is above its cap. No shard may be locked.
func (t *Table) Trim(now int64) {
	if t.bytes.Load() > t.maxBytes {
		t.trim(now)
	}
}

// trim is apart from Trim, so that the check which every request makes is inlined.
func (t *Table) trim(now int64) {
	t.evictor.Lock()
	defer t.evictor.Unlock()
	c := t.evictor.census.Load()
	for t.isOverCap() {
		if !c.isCurrent(now) {
			c = t.takeCensus(now)
		}
		halved := t.halveLongLogs(c)
		if !halved {
			t.evictor.census.Store(c)
			t.evictInTurn(now, c)
		}
	}
}

// evictInTurn evicts from one shard after another, until the table is under its cap or the
// census is stale. It needs the evictor's lock.
func (t *Table) evictInTurn(now int64, c *census) {
	for t.isOverCap() && c.isCurrent(now) {
		s := &t.shards[t.evictor.cursor]
		t.evictor.cursor++
		c.visitsLeft.Add(-1) // The shard counts as a visit, so that a pass over empty ones ends too.
		s.Lock()
		for _, p := range s.parts() {
			latest := s.Advance(now)
			t.evict(p, latest, c)
			t.shrink(p)
		}
		s.Unlock()
	}
}

// evict removes what a census selects from a part of a locked shard.
func (t *Table) evict(p part, now int64, c *census) {
	c.visitsLeft.Add(-int64(p.len()))
	t.forget(p, now, cutoff{census: c, rank: c.cutoff})
}
