// Package explain puts limits and figures into plain words.
package explain

import (
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir-go/weir"
)

// Limit writes what a limit permits, and the memory that it takes for keys.
func Limit(w io.Writer, indent string, l weir.Limit, keys int64) {
	row := func(label, text string) { fmt.Fprintf(w, "%s  %-15s%s\n", indent, label, text) }
	fmt.Fprintf(w, "%s%v\n", indent, l)
	if l.Count() == 0 {
		row("permits", "nothing: every request is refused")
		return
	}
	if isInFlight(l) {
		row("permits", humanize.Comma(l.Count())+" running at once; a request holds its place until it ends")
		row("memory", "only for the keys that have a request running")
		return
	}
	row("algorithm", fmt.Sprintf("%s: %s", l.Algorithm(), behaviour(l)))
	row("sustained rate", sustained(l))
	row("largest burst", burst(l))
	row("worst case", worstCase(l))
	row("memory", memory(l, keys))
}

func isInFlight(l weir.Limit) bool { return l.Algorithm() == weir.AlgorithmInFlight }

func periodName(l weir.Limit) string {
	unit, _ := l.Calendar()
	if unit != "" {
		return string(unit)
	}
	return Span(l.Period())
}

func behaviour(l weir.Limit) string {
	switch l.Algorithm() {
	case weir.AlgorithmFixedWindow:
		unit, zone := l.Calendar()
		if unit != "" {
			return fmt.Sprintf("the count starts again with each calendar %s in %v", unit, zone)
		}
		return fmt.Sprintf("the count starts again every %s, counted from the Unix epoch", periodName(l))
	case weir.AlgorithmSlidingCounter:
		return "an estimate of the last period, from this fixed window and the one before"
	case weir.AlgorithmTokenBucket:
		return "starts full and refills steadily"
	case weir.AlgorithmLeakyBucket:
		return "a queue that lets requests out evenly spaced"
	}
	if l.Grain() > time.Nanosecond {
		return fmt.Sprintf("counts the last period; quota returns up to %v late", l.Grain())
	}
	return "counts the last period exactly"
}

func sustained(l weir.Limit) string {
	text := fmt.Sprintf("%s per %s", humanize.Comma(l.Count()), periodName(l))
	if l.Period() == time.Second {
		return text
	}
	perSecond := float64(l.Count()) / l.Period().Seconds()
	if perSecond >= 1 {
		// CommafWithDigits cuts digits off, so adding half of the last place makes it round.
		return fmt.Sprintf("%s (%s a second)", text, humanize.CommafWithDigits(perSecond+0.005, 2))
	}
	interval := l.Period() / time.Duration(l.Count())
	return fmt.Sprintf("%s (one every %v)", text, interval.Round(time.Millisecond))
}

func burst(l weir.Limit) string {
	if l.Algorithm() != weir.AlgorithmLeakyBucket {
		return humanize.Comma(l.Burst()) + " at once"
	}
	seconds := float64(l.Burst()-1) / float64(l.Count()) * l.Period().Seconds()
	return fmt.Sprintf("%s queued at once; the last waits %s s", humanize.Comma(l.Burst()), strconv.FormatFloat(seconds, 'g', 4, 64))
}

func worstCase(l weir.Limit) string {
	switch l.Algorithm() {
	case weir.AlgorithmFixedWindow:
		return fmt.Sprintf("%s in one %s: twice the count, across a boundary", humanize.Comma(2*l.Count()), periodName(l))
	case weir.AlgorithmSlidingCounter:
		return fmt.Sprintf("%s in one %s, if a window's requests all come at its very end", humanize.Comma(2*l.Count()-1), periodName(l))
	case weir.AlgorithmSlidingLog, weir.AlgorithmSlidingWindow:
		return fmt.Sprintf("%s in any %s", humanize.Comma(l.Count()), periodName(l))
	}
	spans := []time.Duration{time.Second, time.Minute, time.Hour, l.Period()}
	slices.Sort(spans)
	var bounds []string
	for _, span := range slices.Compact(spans) {
		bounds = append(bounds, humanize.BigComma(bucketBound(l, span))+" in any "+Span(span))
	}
	return strings.Join(bounds, ", ") + " (burst + rate × time)"
}

// bucketBound is burst + count × span / period, which may be too large for an int64.
func bucketBound(l weir.Limit, span time.Duration) *big.Int {
	bound := big.NewInt(l.Count())
	bound.Mul(bound, big.NewInt(int64(span)))
	bound.Quo(bound, big.NewInt(int64(l.Period())))
	return bound.Add(bound, big.NewInt(l.Burst()))
}

func memory(l weir.Limit, keys int64) string {
	once, most := l.BytesPerKey()
	text := fmt.Sprintf("%s for %s (%d bytes each)", mebibytes(keys, once), Count(keys, "key"), once)
	if most > once {
		text += fmt.Sprintf(" seen once; up to %s (%s each) if all use their whole limit", mebibytes(keys, most), Count(most, "byte"))
	}
	if float64(keys)*float64(most) > weir.DefaultMaxBytes {
		text += fmt.Sprintf(", which is above the default cap of %d MiB", weir.DefaultMaxBytes>>20)
	}
	return text
}
