package table

import "math/bits"

// A control word has one byte for each slot of a group: 0 if the slot is free, and otherwise
// the tag of its ID. The functions here test all eight bytes at once. They answer with marks,
// a word in which the high bit of each matching byte is set.
//
//	slot        7  6  5  4  3  2  1  0
//	word       00 00 3f 00 a2 17 3f 5c
//	zeroBytes  80 80 00 80 00 00 00 00   lowestMark is 4
//	usedBytes  00 00 80 00 80 80 80 80   lowestMark is 0
//
// A loop visits each mark by clearing the lowest, with marks &= marks - 1.
const (
	groupSize = 8

	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// zeroBytes marks each zero byte. The lowest mark is always true, but a borrow can set false
// ones above it.
func zeroBytes(word uint64) uint64 { return (word - lowBits) &^ word & highBits }

// usedBytes marks exactly the bytes that are not zero. Adding 0x7f to the low seven bits of
// a byte carries into its high bit unless all seven are zero.
func usedBytes(word uint64) uint64 {
	const lowSevenBits = ^uint64(highBits)
	return (((word & lowSevenBits) + lowSevenBits) | word) & highBits
}

// lowestMark is the first slot that is marked. The remainder changes nothing, but spares the
// caller a bounds check.
func lowestMark(marks uint64) int { return bits.TrailingZeros64(marks) / 8 % groupSize }
