package table

import (
	"cmp"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
)

// sampleSize is how many entries are ranked to choose a cutoff.
const sampleSize = 256

// throttled is the lowest rank of a key that has nothing left.
const throttled = uint64(0x3f800000) << 32 // the bits of float32(1)

// rank orders entries for eviction: by the part of their limit in use, then by
// the magnitude of the time they have left, then by lot. Expired ones rank 0.
func (s *slot[S]) rank(now int64, salt uint32) uint64 {
	left := s.state.Expiry() - now
	if left <= 0 {
		return 0
	}
	const scatter = 0x9e3779b1
	lot := (s.key().Hi ^ salt) * scatter >> 8
	return uint64(math.Float32bits(s.state.Load(now)))<<32 | uint64(bits.Len64(uint64(left)))<<24 | uint64(lot)
}

// cutoff selects the entries that rank below it. The zero value selects none.
type cutoff struct {
	rank uint64
	salt uint32
}

type ranked struct {
	rank  uint64
	bytes int64
}

func (t *slots[S]) sample(into []ranked, n int, now int64, salt uint32) []ranked {
	size := groupBytes[S]() / groupSize
	for s := range t.all {
		if n--; n < 0 {
			break
		}
		into = append(into, ranked{s.rank(now, salt), size + s.state.Extra()})
	}
	return into
}

// sample ranks about sampleSize entries of a locked shard, each kind in proportion.
func (s *Shard) sample(into []ranked, now int64, salt uint32) []ranked {
	for _, p := range s.parts() {
		into = p.sample(into, p.len()*sampleSize/max(s.len(), 1)+1, now, salt)
	}
	return into
}

func (s *Shard) cutoff(now int64) cutoff {
	salt := rand.Uint32()
	c := chooseCutoff(s.sample(make([]ranked, 0, sampleSize+4), now, salt), salt)
	c.rank = min(c.rank, throttled) // other shards may have less to lose: Trim finds out
	return c
}

// chooseCutoff selects the lowest eighth of a sample's bytes, and throttled keys
// only if the sample has no others.
func chooseCutoff(sample []ranked, salt uint32) cutoff {
	slices.SortFunc(sample, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	var total, selected int64
	for _, r := range sample {
		total += r.bytes
	}
	for _, r := range sample {
		if r.rank >= throttled && sample[0].rank < throttled {
			return cutoff{throttled, salt}
		}
		if selected += r.bytes; selected >= total/8 {
			return cutoff{r.rank + 1, salt}
		}
	}
	return cutoff{}
}

// evictor takes shards in turn. Hashing spreads keys evenly, so the order within
// a run of shards stands for the order in the table.
type evictor struct {
	sync.Mutex
	cursor uint8
}

// Trim evicts keys while the table is above its cap. No shard may be locked.
func (t *Table) Trim(now int64) {
	if t.bytes.Load() > t.maxBytes {
		t.trim(now)
	}
}

func (t *Table) trim(now int64) {
	t.evictor.Lock()
	defer t.evictor.Unlock()
	for t.bytes.Load() > t.maxBytes {
		// A sample of throttled keys alone is widened before any of them goes.
		salt := rand.Uint32()
		var sample []ranked
		shards, first := 0, t.evictor.cursor
		for enough := false; shards < Shards && !enough; shards++ {
			s := &t.shards[first+uint8(shards)]
			s.Lock()
			sample = s.sample(sample, s.Advance(now), salt)
			s.Unlock()
			enough = len(sample) >= 4*sampleSize || len(sample) >= sampleSize &&
				slices.ContainsFunc(sample, func(r ranked) bool { return r.rank < throttled })
		}
		below := chooseCutoff(sample, salt)
		for ; shards > 0 && t.bytes.Load() > t.maxBytes; shards-- {
			s := &t.shards[t.evictor.cursor]
			t.evictor.cursor++
			s.Lock()
			for _, p := range s.parts() {
				t.forget(p, s.Advance(now), below)
				t.shrink(p)
			}
			s.Unlock()
		}
	}
}
