package table

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/engine/fairshare"
)

const (
	// A census looks at about censusSize entries, and ranks about rankedSize of those.
	censusSize = 16 << 10
	rankedSize = 2 << 10

	censusLifetime = int64(time.Minute)
)

// census is a sample of the whole table, and the choice of what to evict that follows
// from it. It estimates what each owner holds, so that eviction takes from the owners that
// fill the table and spares the others.
//
// It is current for censusLifetime, or for one pass over as many entries as the table had, and
// then it is stale. Only visitsLeft changes once it has been taken, so reading it needs no lock.
type census struct {
	holdings  map[owner]holding
	total     int64
	threshold int64 // an owner that holds less is spared
	// isCrowded says that owners of a few keys each fill the table, so that those which
	// the sample has missed are no smaller than the rest.
	isCrowded bool

	salt   uint32
	cutoff uint64 // entries that rank below it are to be evicted

	staleAt    int64
	visitsLeft atomic.Int64
}

// holding is what one owner has.
type holding struct {
	bytes   int64
	horizon int64 // the longest time for which any of its states still counts
}

// sampled is an entry that stands for bytes of the table.
type sampled struct {
	candidate
	bytes int64
}

// takeCensus locks one shard at a time. No shard may be locked.
func (t *Table) takeCensus(now int64) *census {
	keys, bytes, _ := t.Stats()
	c := &census{holdings: map[owner]holding{}, salt: rand.Uint32(), staleAt: now + censusLifetime}
	c.visitsLeft.Store(keys + Shards)

	stride := keys/censusSize + 1
	sample := make([]sampled, 0, keys/stride+Shards)
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		for _, p := range s.parts() {
			sample = p.sample(sample, stride, t.timeFor(p, now))
		}
		for id, log := range s.longLogs {
			c.add(id.owner(), log.Extra(), log.Expiry()-now)
		}
		s.Unlock()
	}
	for _, entry := range sample {
		c.add(entry.id.owner(), entry.bytes, entry.timeLeft)
	}

	held := make([]int64, 0, len(c.holdings))
	for _, h := range c.holdings {
		held = append(held, h.bytes)
	}
	c.threshold = fairshare.Threshold(held)
	bytesOfTwoSamples := 2 * bytes / int64(len(sample)+1)
	c.isCrowded = c.threshold <= bytesOfTwoSamples
	c.cutoff = c.chooseCutoff(sample)
	return c
}

// sample appends one entry in stride. It leaves out the bytes of long logs, which are too
// uneven to sample.
func (h *slots[S]) sample(into []sampled, stride, now int64) []sampled {
	if h.count == 0 {
		return into
	}
	wanted := (int64(h.count) + stride - 1) / stride
	end := len(into) + int(wanted)
	slotBytes := groupBytes[S]() / groupSize
	for s := range h.all {
		if len(into) == end {
			break
		}
		bytes := slotBytes
		if s.state.Extra() < longLogBytes {
			bytes += s.state.Extra()
		}
		into = append(into, sampled{candidate: s.candidate(now), bytes: bytes * int64(h.count) / wanted})
	}
	return into
}

// add counts bytes towards an owner, unless they are those of a state that has expired.
func (c *census) add(o owner, bytes, timeLeft int64) {
	if timeLeft <= 0 {
		return
	}
	h := c.holdings[o]
	c.holdings[o] = holding{bytes: h.bytes + bytes, horizon: max(h.horizon, timeLeft)}
	c.total += bytes
}

// chooseCutoff selects the lowest eighth of the bytes that are not spared, and throttled
// keys only if the sample has no others.
func (c *census) chooseCutoff(sample []sampled) uint64 {
	type ranked struct {
		rank  uint64
		bytes int64
	}
	var ranking []ranked
	var total int64
	stride := len(sample)/rankedSize + 1
	for i := rand.IntN(stride); i < len(sample); i += stride {
		rank := c.rank(sample[i].candidate)
		if rank != rankSpared {
			ranking = append(ranking, ranked{rank: rank, bytes: sample[i].bytes})
			total += sample[i].bytes
		}
	}
	slices.SortFunc(ranking, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })

	var selected int64
	for _, r := range ranking {
		if r.rank >= rankThrottled && ranking[0].rank < rankThrottled {
			return rankThrottled
		}
		selected += r.bytes
		if selected >= total/8 {
			return r.rank + 1
		}
	}
	return rankThrottled // What is not spared is too rare to have been ranked.
}

// isCurrent is false for a nil census.
func (c *census) isCurrent(now int64) bool {
	return c != nil && now < c.staleAt && c.visitsLeft.Load() > 0
}
