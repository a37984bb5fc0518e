package weir

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weir-go/weir/internal/algorithm"
)

// Token packs what [Limiter.Settle] needs into text, so that another process on the
// same store can settle with [Limiter.ParseToken]. It is empty if d charged nothing. A
// token is not signed: whoever may settle is trusted with the quota.
func (l *Limiter) Token(d Decision, key string, estimate int64) string {
	if !d.charged {
		return ""
	}
	b := binary.LittleEndian.AppendUint32(make([]byte, 0, 64), l.tokenCheck(key))
	degraded := int64(0)
	if d.Degraded {
		degraded = 1
	}
	for _, n := range [...]int64{degraded, d.at, estimate} {
		b = binary.AppendVarint(b, n)
	}
	for _, limit := range l.limits {
		if m := limit.meter; m.params.Kind == algorithm.KindBucket {
			r := d.receipt(m, key, estimate)
			for _, n := range [...]int64{int64(stateOf(m, key)), r.Remaining, int64(r.RefillAfter)} {
				b = binary.AppendVarint(b, n)
			}
		}
	}
	return base64.RawURLEncoding.EncodeToString(b)
}

func (l *Limiter) tokenCheck(key string) uint32 {
	return uint32(xxh3.HashStringSeed(key, xxh3.HashString(l.name)))
}

// ErrBadToken is the error for a token that is damaged, or another key's or limiter's.
var ErrBadToken = errors.New("weir: the token is not one of this limiter and key")

// ParseToken returns the arguments for [Limiter.Settle] that a token holds.
func (l *Limiter) ParseToken(token, key string) (d Decision, estimate int64, err error) {
	b, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(b) < 4 || binary.LittleEndian.Uint32(b) != l.tokenCheck(key) {
		return d, 0, ErrBadToken
	}
	var numbers []int64
	for b = b[4:]; len(b) > 0; {
		n, size := binary.Varint(b)
		if size <= 0 || len(numbers)%3 > 0 && n < 0 {
			return d, 0, ErrBadToken
		}
		numbers, b = append(numbers, n), b[size:]
	}
	if len(numbers) == 0 || len(numbers)%3 != 0 || numbers[1] > latestTime {
		return d, 0, ErrBadToken
	}
	d = Decision{charged: true, Degraded: numbers[0] == 1, at: numbers[1], basis: &basis{meter: l.sole.meter}}
	for r := numbers[3:]; len(r) > 0; r = r[3:] {
		d.basis.receipts = append(d.basis.receipts, receipt{uint64(r[0]), r[1], time.Duration(r[2])})
	}
	return d, numbers[2], nil
}
