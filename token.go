package weir

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weir-go/weir/driver"
)

// A token is four bytes that check its limiter and key, and then varints in threes. The first
// three say whether the decision was degraded, its time and its estimate. Each further three
// are a receipt. The last receipt is of no state: its random number tells the token from that
// of another decision that was the same in every way. Its second number is 0, or the ID of the
// decision's lease.

// ErrBadToken is the error for a token that is damaged, or another key's or limiter's.
var ErrBadToken = errors.New("weir: the token is not one of this limiter and key")

// Token packs what [Limiter.Settle] needs into text, so that another process on the
// same store can settle with [Limiter.ParseToken]. It is empty if d charged nothing. A
// token is not signed: whoever may settle is trusted with the quota.
func (l *Limiter) Token(d Decision, key string, estimate int64) string {
	if !d.Charged() || l.isZero() {
		return ""
	}
	var degraded int64
	if d.Degraded {
		degraded = 1
	}
	b := binary.LittleEndian.AppendUint32(make([]byte, 0, 96), l.tokenCheck(key))
	b = appendThree(b, degraded, d.at, estimate)
	for _, m := range l.meters {
		if isBucket(&m.Meter) {
			r := d.receiptFor(&m.Meter, key, estimate)
			b = appendThree(b, int64(stateOf(&m.Meter, key)), r.Remaining, int64(r.RefillAfter))
		}
	}
	b = appendThree(b, rand.Int64(), int64(d.detail.lease.id), 0)
	return base64.RawURLEncoding.EncodeToString(b)
}

func appendThree(b []byte, first, second, third int64) []byte {
	b = binary.AppendVarint(b, first)
	b = binary.AppendVarint(b, second)
	return binary.AppendVarint(b, third)
}

func (l *Limiter) tokenCheck(key string) uint32 {
	return uint32(xxh3.HashStringSeed(key, xxh3.HashString(l.name)))
}

// ParseToken returns the arguments for [Limiter.Settle] that a token holds. To settle one
// token again within an hour, from any process on the store, changes nothing.
func (l *Limiter) ParseToken(token, key string) (d Decision, estimate int64, err error) {
	if l.isZero() {
		return Decision{}, 0, errZeroLimiter
	}
	b, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(b) < 4 || binary.LittleEndian.Uint32(b) != l.tokenCheck(key) {
		return Decision{}, 0, ErrBadToken
	}
	threes, ok := readThrees(b[4:])
	if !ok || threes[0][1] > latestTime {
		return Decision{}, 0, ErrBadToken
	}
	head := threes[0]
	d = Decision{charge: charged, Degraded: head[0] == 1, at: head[1]}
	d.detail = &detail{deciding: l.first, token: string(b)}
	if len(threes) > 1 {
		d.detail.lease = heldLease{id: uint64(threes[len(threes)-1][1]), cost: min(head[2], driver.MaxCost)}
	}
	for _, r := range threes[1:] {
		level := bucketLevel{remaining: r[1], refillAfter: time.Duration(r[2])}
		d.detail.receipts = append(d.detail.receipts, receipt{state: uint64(r[0]), bucketLevel: level})
	}
	return d, head[2], nil
}

// readThrees wants at least one. Only the first number of each may be negative.
func readThrees(b []byte) (threes [][3]int64, ok bool) {
	for len(b) > 0 {
		var three [3]int64
		for i := range three {
			n, size := binary.Varint(b)
			if size <= 0 || (i > 0 && n < 0) {
				return nil, false
			}
			three[i] = n
			b = b[size:]
		}
		threes = append(threes, three)
	}
	return threes, len(threes) > 0
}

// A store remembers a settled token as a key that has been charged 1, which takes an hour to
// return. The burst is large so that such a key counts as hardly used, and a store that is at
// its cap forgets it before any real usage.
const settledBurst = 8000

var settledLimit = TokenBucket(1, time.Hour).WithBurst(settledBurst)

func isFirstMark(d Decision) bool { return d.Remaining == settledBurst-1 }

const settledName = "weir:settled"

// settledHere holds the tokens that this process has settled on a shared store, for when
// that store is out of reach.
var settledHere = sync.OnceValue(func() *Memory { return NewMemory(WithMaxBytes(16 << 20)) })

// once calls settle unless the token has been settled before. A token travels over a
// network, and whoever gets no answer will send it again.
func (l *Limiter) once(ctx context.Context, token string, settle func(context.Context) error) (first bool, err error) {
	ctx = uninterrupted(ctx) // to stop half way would leave the token marked, and not settled
	shared, err := New(l.store, settledName, settledLimit)
	if err != nil {
		return false, err
	}
	mark, err := shared.Charge(ctx, token, 1)
	if err != nil {
		return false, err
	}
	marked := []*Limiter{shared}
	isFirst := isFirstMark(mark)
	if _, isLocal := l.store.(*Memory); !isLocal {
		local, _ := New(settledHere(), settledName, settledLimit) // these arguments are valid
		localMark, _ := local.Allow(ctx, token)                   // and a Memory does not fail
		marked = append(marked, local)
		isFirst = isFirstMark(localMark) && (isFirst || mark.Degraded)
	}
	if !isFirst {
		return false, nil
	}
	err = settle(ctx)
	if err != nil {
		for _, marks := range marked {
			err = errors.Join(err, marks.Reset(ctx, token))
		}
	}
	return err == nil, err
}
