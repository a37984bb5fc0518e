package table

import (
	"math"
	"math/bits"

	"github.com/weir-go/weir/internal/engine/fairshare"
)

// A rank orders entries for eviction, and the lowest go first. From its high bits to its low:
//
//	 1 bit   whether the key is throttled
//	31 bits  its worth: its load × its owner's weight, as a float32, whose bits sort as it does
//	 8 bits  the number of bits in the time that it has left
//	24 bits  a lot, which each census draws afresh
const (
	rankExpired   uint64 = 0
	rankThrottled uint64 = 1 << 63 // the lowest rank of a key that has nothing left
	rankSpared    uint64 = math.MaxUint64

	worthShift = 32
	lotBits    = 24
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

func (c *census) rank(entry candidate) uint64 {
	if entry.timeLeft <= 0 {
		return rankExpired
	}
	weight, isSpared := c.weigh(entry.id.owner(), entry.timeLeft)
	if isSpared {
		return rankSpared
	}
	const scatter = 0x9e3779b1 // Multiplying by 2³² over the golden ratio mixes into the high bits.
	worth := math.Float32bits(entry.load*weight) & math.MaxInt32
	magnitude := bits.Len64(uint64(entry.timeLeft))
	lot := ((uint32(entry.id.Lo) ^ c.salt) * scatter) >> (32 - lotBits)
	rank := uint64(worth)<<worthShift | uint64(magnitude)<<lotBits | uint64(lot)
	if entry.load >= 1 {
		rank |= rankThrottled
	}
	return rank
}

// weigh says how much a state of an owner is worth, for the part of its limit that is in
// use. It is worth more the longer its limit remembers, and the less its owner holds.
func (c *census) weigh(o owner, timeLeft int64) (weight float32, isSpared bool) {
	h, found := c.holdings[o]
	if !found && c.isCrowded {
		h = holding{bytes: c.threshold, horizon: timeLeft}
	}
	if h.bytes < c.threshold {
		return 0, true
	}
	return float32(h.horizon) * fairshare.Weight(h.bytes, c.total), false
}

func (c *census) spares(o owner) bool {
	_, isSpared := c.weigh(o, 0)
	return isSpared
}
