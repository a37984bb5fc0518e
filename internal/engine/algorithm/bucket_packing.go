package algorithm

import (
	"encoding/binary"
	"math"
)

// A Bucket packs three numbers into 20 bytes, so that it and its key's 12-byte ID fill half
// a cache line. All are little-endian. The bytes are also the stored format.
//
//	byte    0               8         13    16  18  20
//	        ┌─────────────────────────┬─────────┬───┐
//	field   │      scaledExpiry       │  rate   │ T │   T is throttleDebt
//	bits    │           104           │   40    │16 │
//	        ├───────────────┬─────────┴─────┬───┴───┤
//	access  │   low word    │  middle word  │ tail  │
//	        └───────────────┴───────────────┴───────┘
//
// A rate is at most MaxCount, which needs 40 bits. A time needs 63, so time × rate needs
// 103, and the debt can carry into one more.
const (
	middleWordAt   = 8
	tailAt         = 16
	throttleDebtAt = 18

	// The middle word has the high bits of scaledExpiry, and above them the low bits of rate.
	expiryHighBits = 40
	expiryHighMask = 1<<expiryHighBits - 1
	rateLowBits    = 64 - expiryHighBits

	// The tail has the high bits of rate, and above them throttleDebt.
	rateHighBits = 16
)

// pack and unpack are on the path of every request. They must stay small enough to be
// inlined, which `go build -gcflags=-m` reports.

func (s *Bucket) pack(scaledExpiry wide, rate int64, throttleDebt shortFloat) {
	binary.LittleEndian.PutUint64(s[:], scaledExpiry.lo)
	binary.LittleEndian.PutUint64(s[middleWordAt:], scaledExpiry.hi|uint64(rate)<<expiryHighBits)
	binary.LittleEndian.PutUint32(s[tailAt:], uint32(rate>>rateLowBits)|uint32(throttleDebt)<<rateHighBits)
}

func (s *Bucket) unpack() (scaledExpiry wide, rate int64) {
	middle := binary.LittleEndian.Uint64(s[middleWordAt:])
	scaledExpiry = wide{hi: middle & expiryHighMask, lo: binary.LittleEndian.Uint64(s[:])}
	rateHigh := uint64(binary.LittleEndian.Uint16(s[tailAt:]))
	return scaledExpiry, int64(middle>>expiryHighBits | rateHigh<<rateLowBits)
}

// throttleDebt is the debt above which not one whole token is left. Only [Bucket.Load] needs it.
func (s *Bucket) throttleDebt() shortFloat {
	return shortFloat(binary.LittleEndian.Uint16(s[throttleDebtAt:]))
}

// refreshThrottleDebt follows a refusal, so that a key which a lower burst has throttled
// ranks as throttled. It writes only a change, which leaves the cache line clean.
func (s *Bucket) refreshThrottleDebt(debt shortFloat) {
	if s.throttleDebt() != debt {
		binary.LittleEndian.PutUint16(s[throttleDebtAt:], uint16(debt))
	}
}

// shortFloat is the top half of a float32, also known as a bfloat16. It has the same range,
// and is rounded towards zero by less than 1%.
type shortFloat uint16

func shorten(f float32) shortFloat { return shortFloat(math.Float32bits(f) >> 16) }

func (f shortFloat) float() float32 { return math.Float32frombits(uint32(f) << 16) }
