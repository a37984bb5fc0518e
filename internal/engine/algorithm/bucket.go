package algorithm

import (
	"encoding/binary"
	"math"
	"time"
)

// NewBucket returns the parameters of a token bucket or, with queue, a leaky one.
func NewBucket(count int64, period time.Duration, burst int64, queue bool) Params {
	p := newParams(KindBucket, count, burst, period)
	p.Queue = queue
	p.full = mul(burst, p.Period)
	p.brim = uint16(math.Float32bits(mul(max(burst-1, 0), p.Period).float()) >> 16)
	return p
}

// Bucket is the state of a token bucket or a leaky bucket.
//
// Its debt is the tokens in use × the period, so each nanosecond repays exactly
// count of it and nothing is rounded. One number, level = time × count + debt,
// gives the debt at any later time. The count is kept with it, as the rate. A step
// under another count keeps the debt and changes the rate, whatever its verdict.
//
// Level (104 bits), count (40) and brim (16) are packed so that a key and its
// state fill half a cache line.
type Bucket [20]byte

const levelHighBits = 40

func (s *Bucket) get() (level wide, count int64) {
	word := binary.LittleEndian.Uint64(s[8:])
	level = wide{word & (1<<levelHighBits - 1), binary.LittleEndian.Uint64(s[:])}
	return level, int64(word>>levelHighBits | uint64(binary.LittleEndian.Uint16(s[16:]))<<(64-levelHighBits))
}

func (s *Bucket) set(level wide, count int64, brim uint16) {
	binary.LittleEndian.PutUint64(s[:], level.lo)
	binary.LittleEndian.PutUint64(s[8:], level.hi|uint64(count)<<levelHighBits)
	binary.LittleEndian.PutUint32(s[16:], uint32(count>>(64-levelHighBits))|uint32(brim)<<16)
}

// setBrim writes only a change, so that a refusal leaves the cache line clean.
func (s *Bucket) setBrim(brim uint16) {
	if binary.LittleEndian.Uint16(s[18:]) != brim {
		binary.LittleEndian.PutUint16(s[18:], brim)
	}
}

// Step passes a cost when the bucket holds that many tokens.
func (s *Bucket) Step(p *Params, now, cost int64, mode Mode) (v Verdict) {
	if p.Count == 0 {
		return Verdict{RetryAfter: Never}
	}
	level, rate := s.get()
	debt := level.sub(mul(now, rate))
	if rate != p.Count && !debt.isZero() {
		s.set(mul(now, p.Count).add(debt), p.Count, p.brim)
	}
	need := debt.add(mul(cost, p.Period))
	fits := !p.full.less(need)
	if p.Queue && fits {
		v.Delay = debt.ticks(p.Count)
	}
	if mode.records(fits) {
		if !fits {
			need = need.min(mul(MaxUsed, p.Period))
		}
		debt = need
		cost = 0
		s.set(mul(now, p.Count).add(debt), p.Count, p.brim)
	}

	v.Remaining = p.Capacity
	if !debt.isZero() {
		// The token that is being refilled counts as used.
		whole, part := debt.sub(wide{lo: 1}).div(p.Period)
		v.Remaining = p.Capacity - whole - 1
		owed := wide{lo: uint64(part + 1)}
		if v.Remaining < 0 {
			owed, v.Remaining = owed.add(mul(-v.Remaining, p.Period)), 0
		}
		v.RefillAfter = owed.ticks(p.Count)
	}
	switch {
	case fits:
	case cost > p.Capacity:
		v.RetryAfter = Never
	case cost == v.Remaining+1:
		v.RetryAfter = v.RefillAfter
		s.setBrim(p.brim) // a lower burst may be what has throttled the key
	default:
		v.RetryAfter = need.sub(p.full).ticks(p.Count)
	}
	return v
}

// Refund gives back up to amount of a cost that was recorded at a time when the
// step answered then. Only debt that has stood ever since still counts: had the
// cost been smaller, the rest would have overflowed from a full bucket. A queue
// gives back only from its tail, because later places have been promised.
func (s *Bucket) Refund(p *Params, now, amount, at int64, then Verdict) {
	level, rate := s.get()
	debt := level.sub(mul(now, rate))
	refilled := mul(at, rate).add(mul(int64(then.RefillAfter), rate))
	levelThen := refilled.add(mul(max(p.Capacity-then.Remaining-1, 0), p.Period))
	if debt.isZero() || p.Queue && levelThen.less(level) {
		return
	}
	back := mul(amount, p.Period).min(levelThen.sub(mul(now, rate))).min(debt)
	s.set(level.sub(back), rate, p.brim)
}

// Expiry is when the bucket is full again.
func (s Bucket) Expiry() int64 {
	level, rate := s.get()
	if rate == 0 {
		return 0
	}
	return int64(level.ticks(rate))
}

// Load is the debt over the brim: the debt above which not one token is left,
// kept as the top half of a float32.
func (s Bucket) Load(now int64) float32 {
	level, rate := s.get()
	brim := math.Float32frombits(uint32(binary.LittleEndian.Uint16(s[18:])) << 16)
	return min(level.sub(mul(now, rate)).float()/max(brim, 1), 1)
}

// Extra is the memory that the state holds outside itself.
func (Bucket) Extra() int64 { return 0 }
