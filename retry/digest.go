package retry

import "hash/maphash"

// digest stands for a text in the transport's tables, which therefore hold no
// credential and no text of unbounded size. The zero value stands for none.
type digest uint64

var digestSeed = maphash.MakeSeed()

func hashOf(text string) digest { return digest(maphash.String(digestSeed, text)) }

// and is the digest of a pair, in that order. The digests of several pairs may be added
// up, where the order of the pairs is not to matter.
func (d digest) and(next digest) digest { return (d.scrambled() + next).scrambled() }

// scrambled is cheaper than hashing again, and maps no two digests to one.
func (d digest) scrambled() digest {
	const odd = 0x9e3779b97f4a7c15
	return (d ^ d>>32) * odd
}
