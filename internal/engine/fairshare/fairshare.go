// Package fairshare decides which limits must give up memory when a store is at its cap.
package fairshare

import "slices"

// Threshold takes the bytes that each limit holds, and returns the least that a limit
// must hold to lose keys. The smallest limits are spared for as long as they hold no more
// than a third of the total between them, so a flood under other limits cannot reach them.
//
// For example, if three limits hold 5, 25 and 70 MB, the threshold is 70 MB. If they hold
// 5, 40 and 55 MB, it is 40 MB. Threshold sorts its argument.
func Threshold(held []int64) int64 {
	slices.Sort(held)
	var total int64
	for _, bytes := range held {
		total += bytes
	}
	var spared int64
	for _, bytes := range held {
		spared += bytes
		if spared > total/3 {
			return bytes
		}
	}
	return 0
}

// Weight scales what a limit's keys are worth, if it is not spared: the more it holds of
// the total, the less. Limits with under an eighth weigh the same, so that a flood gains
// nothing by being spread over very many.
func Weight(held, total int64) float32 { return 1 / float32(max(held, total/8, 1)) }
