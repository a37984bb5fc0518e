package table

import (
	"math"
	"math/bits"
	"sync"
	"sync/atomic"
)

// The ranks that divide entries into classes.
const (
	expired   uint64 = 0
	throttled uint64 = 1 << 63 // the lowest rank of a key that has nothing left
	spared    uint64 = math.MaxUint64
)

// candidate is what eviction knows of an entry.
type candidate struct {
	id       ID
	load     float32
	timeLeft int64
}

func (s *slot[S]) candidate(now int64) candidate {
	entry := candidate{id: s.key(), timeLeft: s.state.Expiry() - now}
	if entry.timeLeft > 0 {
		entry.load = s.state.Load(now)
	}
	return entry
}

// rank orders the entries of a class by the part of their limit in use times their
// owner's weight, then by the magnitude of the time they have left, and then by lot.
func (c *census) rank(entry candidate) uint64 {
	if entry.timeLeft <= 0 {
		return expired
	}
	weight, isSpared := c.weigh(entry.id.owner(), entry.timeLeft)
	if isSpared {
		return spared
	}
	const scatter = 0x9e3779b1
	worth := math.Float32bits(entry.load*weight) & math.MaxInt32
	lot := (uint32(entry.id.Lo) ^ c.salt) * scatter >> 8
	rank := uint64(worth)<<32 | uint64(bits.Len64(uint64(entry.timeLeft)))<<24 | uint64(lot)
	if entry.load >= 1 {
		rank |= throttled
	}
	return rank
}

// cutoff selects the entries that rank below it in a census. The zero value selects none.
type cutoff struct {
	census *census
	rank   uint64
}

// evict removes what a census selects from a part of a locked shard.
func (t *Table) evict(p part, now int64, c *census) {
	c.visitsLeft.Add(-int64(p.len()))
	t.forget(p, now, cutoff{census: c, rank: c.cutoff})
}

// evictor takes shards in turn.
type evictor struct {
	sync.Mutex
	cursor uint8
	census atomic.Pointer[census] // the last one under which keys had to be evicted
}

func (t *Table) isOverCap() bool { return t.bytes.Load() > t.maxBytes }

// Trim frees memory while the table is above its cap. No shard may be locked.
func (t *Table) Trim(now int64) {
	if t.bytes.Load() > t.maxBytes {
		t.trim(now)
	}
}

func (t *Table) trim(now int64) {
	t.evictor.Lock()
	defer t.evictor.Unlock()
	c := t.evictor.census.Load()
	for t.isOverCap() {
		if !c.holds(now) {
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
// census no longer holds. It needs the evictor's lock.
func (t *Table) evictInTurn(now int64, c *census) {
	for t.isOverCap() && c.holds(now) {
		s := &t.shards[t.evictor.cursor]
		t.evictor.cursor++
		c.visitsLeft.Add(-1) // so that a pass over empty shards ends too
		s.Lock()
		for _, p := range s.parts() {
			t.evict(p, s.Advance(now), c)
			t.shrink(p)
		}
		s.Unlock()
	}
}
