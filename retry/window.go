package retry

import "time"

// window bounds the requests in flight to a server that refuses without stating a quota.
// It has no effect before the first refusal. After each, it opens as answers come, and
// narrows again near the count at which the round before ended, so that few requests
// are in flight when this one does. After a round of 50, its size is 1 at the start,
// 17 after 16 answers, 1 again after 50, and 26 after 100.
//
// Invariant: the size is at least 1, and at most one more than this round's answers.
type window struct {
	active         bool
	served         int64 // in this round
	servedPrevious int64 // in the last round that had any
}

func (w *window) size() int64 {
	distance := max(w.served-w.servedPrevious, w.servedPrevious-w.served)
	return 1 + min(w.served, distance/2)
}

func (w *window) nextSend(t traffic) time.Time {
	if !w.active || t.inFlight() < w.size() {
		return time.Time{}
	}
	return t.nextProbe()
}

func (w *window) answered() { w.served++ }

func (w *window) refused() {
	w.active = true
	if w.served > 0 {
		w.servedPrevious = w.served
	}
	w.served = 0
}
