package retry

import "hash/maphash"

// digest stands for a text in the transport's tables, which therefore hold no
// credential and no text of unbounded size. The zero value stands for none.
type digest uint64

var digestSeed = maphash.MakeSeed()

func hashOf(text string) digest { return digest(maphash.String(digestSeed, text)) }

// and is the digest of a pair, in that order.
func (d digest) and(next digest) digest {
	return digest(maphash.Comparable(digestSeed, [2]digest{d, next}))
}
