package audit

import "time"

// timeline counts requests in bins of one round width. Its times are in nanoseconds.
type timeline struct {
	start, width     int64
	allowed, refused []int64 // by bin

	// The bin of the last event is kept, because the next is nearly always in it too, and
	// finding a bin costs a division.
	bin              int
	binStart, binEnd int64
}

var roundWidths = []time.Duration{
	time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 30 * time.Minute,
	time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, 24 * time.Hour,
}

func newTimeline(times timeRange) timeline {
	width := binWidth(times.last - times.first)
	start := times.first - times.first%width
	bins := (times.last-start)/width + 1
	return timeline{start: start, width: width, allowed: make([]int64, bins), refused: make([]int64, bins)}
}

// binWidth is the narrowest round width that makes few enough bins. Past a day, widths double.
func binWidth(span int64) int64 {
	const mostBins = 90
	var width int64
	for _, round := range roundWidths {
		width = int64(round)
		if span/width < mostBins {
			return width
		}
	}
	for span/width >= mostBins {
		width *= 2
	}
	return width
}

func (t *timeline) startOf(bin int) int64 { return t.start + int64(bin)*t.width }

func (t *timeline) add(at int64, allowed bool) {
	if at < t.binStart || at >= t.binEnd {
		t.bin = int((at - t.start) / t.width)
		t.binStart = t.startOf(t.bin)
		t.binEnd = t.binStart + t.width
	}
	if allowed {
		t.allowed[t.bin]++
	} else {
		t.refused[t.bin]++
	}
}

// merge adds the counts of another timeline over the same times.
func (t *timeline) merge(other *timeline) {
	for bin := range t.allowed {
		t.allowed[bin] += other.allowed[bin]
		t.refused[bin] += other.refused[bin]
	}
}
