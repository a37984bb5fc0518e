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
	row("algorithm", fmt.Sprintf("%s: %s", l.Algorithm(), behaviour(l)))
	row("sustained rate", sustained(l))
	row("largest burst", burst(l))
	row("worst case", worstCase(l))
	row("memory", memory(l, keys))
}

func periodName(l weir.Limit) string {
	if unit, _ := l.Calendar(); unit != "" {
		return string(unit)
	}
	return Span(l.Period())
}

func behaviour(l weir.Limit) string {
	switch l.Algorithm() {
	case weir.AlgorithmFixedWindow:
		if unit, zone := l.Calendar(); unit != "" {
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
	if grain := l.Grain(); grain > 1 {
		return fmt.Sprintf("counts the last period; quota returns up to %v late", grain)
	}
	return "counts the last period exactly"
}

func sustained(l weir.Limit) string {
	text := fmt.Sprintf("%s per %s", humanize.Comma(l.Count()), periodName(l))
	switch perSecond := float64(l.Count()) / l.Period().Seconds(); {
	case l.Period() == time.Second:
		return text
	case perSecond >= 1:
		return fmt.Sprintf("%s (%s a second)", text, humanize.CommafWithDigits(perSecond+0.005, 2))
	}
	return fmt.Sprintf("%s (one every %v)", text, (l.Period() / time.Duration(l.Count())).Round(time.Millisecond))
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
		n := new(big.Int).Mul(big.NewInt(l.Count()), big.NewInt(int64(span)))
		n.Quo(n, big.NewInt(int64(l.Period()))).Add(n, big.NewInt(l.Burst()))
		bounds = append(bounds, humanize.BigComma(n)+" in any "+Span(span))
	}
	return strings.Join(bounds, ", ") + " (burst + rate × time)"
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
