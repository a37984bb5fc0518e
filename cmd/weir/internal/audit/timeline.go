package audit

import "time"

// timeline counts requests in spans of one round length.
type timeline struct {
	start, width     int64
	allowed, refused []int64

	bin       int // of the last event, and its bounds
	low, high int64
}

func newTimeline(first, last int64) timeline {
	const mostBins = 90
	width := int64(time.Second)
	for _, seconds := range []int64{2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400} {
		if (last-first)/width >= mostBins {
			width = seconds * int64(time.Second)
		}
	}
	for (last-first)/width >= mostBins {
		width *= 2
	}
	start := first - first%width
	bins := (last-start)/width + 1
	return timeline{start: start, width: width, allowed: make([]int64, bins), refused: make([]int64, bins)}
}

func (t *timeline) note(at int64, allowed bool) {
	if at < t.low || at >= t.high {
		t.bin = int((at - t.start) / t.width)
		t.low = t.start + int64(t.bin)*t.width
		t.high = t.low + t.width
	}
	if allowed {
		t.allowed[t.bin]++
	} else {
		t.refused[t.bin]++
	}
}

func (t *timeline) add(other *timeline) {
	for i := range t.allowed {
		t.allowed[i] += other.allowed[i]
		t.refused[i] += other.refused[i]
	}
}
