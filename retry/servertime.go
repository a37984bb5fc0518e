package retry

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir"
)

// A reset that is a bare number tells its meaning by its size.
const (
	firstEpochSecond      = 1e9  // September 2001; anything less is a delay
	firstEpochMillisecond = 1e12 // the same instant
	lastEpochMillisecond  = 9e12 // near the end of what a Duration can reach
)

// parseReset reads a delay in seconds, an epoch time in seconds or milliseconds, a
// duration such as 6m0s, or a date. It is coarse if it is a time in whole seconds.
func (h responseHead) parseReset(text string) (wait time.Duration, coarse bool) {
	if text == "" {
		return 0, false
	}
	n, isNumber := parseNumber(text)
	if isNumber {
		return h.numericReset(n)
	}
	delay, err := time.ParseDuration(text)
	if err == nil {
		return max(delay, 0), false
	}
	date, err := time.Parse(time.RFC3339, text)
	if err != nil {
		date, err = http.ParseTime(text)
	}
	if err != nil {
		return 0, false
	}
	return h.until(date), date.Nanosecond() == 0
}

func (h responseHead) numericReset(n float64) (wait time.Duration, coarse bool) {
	switch {
	case n < firstEpochSecond:
		return toDuration(n, time.Second), false
	case n < firstEpochMillisecond:
		at := time.UnixMicro(int64(math.Ceil(n * 1e6)))
		return h.until(at), n == math.Trunc(n)
	case n <= lastEpochMillisecond:
		return h.until(time.UnixMilli(int64(n))), false
	default: // it is no time that can be meant
		return 0, false
	}
}

// until places a server's time by its Date header, so that the local clock need not be
// right. Date has only whole seconds, so the local clock serves where the two agree.
func (h responseHead) until(at time.Time) time.Duration {
	now, ok := parseDate(h.first("Date"))
	if !ok {
		return max(at.Sub(h.received), 0)
	}
	ahead := h.received.Sub(now)
	clocksAgree := ahead >= 0 && ahead < time.Second
	if clocksAgree && !h.refusing {
		now = h.received
	}
	return max(at.Sub(now), 0)
}

// lastDate saves parsing the same Date for every response in a busy second, which
// is the largest single cost of reading a response.
var lastDate atomic.Pointer[parsedDate]

type parsedDate struct {
	text string
	time time.Time
}

func parseDate(text string) (time.Time, bool) {
	last := lastDate.Load()
	if last != nil && last.text == text {
		return last.time, true
	}
	date, err := http.ParseTime(text)
	if err != nil {
		return time.Time{}, false
	}
	lastDate.Store(&parsedDate{text, date})
	return date, true
}

// parseNumber reads a decimal that is not negative. ParseFloat alone would take "NaN".
func parseNumber(text string) (float64, bool) {
	if text == "" || !isDigit(rune(text[0])) {
		return 0, false
	}
	whole, err := strconv.Atoi(text) // the usual case, and several times as fast
	if err == nil {
		return float64(whole), true
	}
	if strings.ContainsAny(text, "xX_") {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || math.IsInf(n, 1)
}

func parseDelay(text string, unit time.Duration) (time.Duration, bool) {
	n, ok := parseNumber(text)
	if !ok {
		return 0, false
	}
	return toDuration(n, unit), true
}

// toDuration rounds up, and saturates.
func toDuration(n float64, unit time.Duration) time.Duration {
	nanoseconds := math.Ceil(n * float64(unit))
	if nanoseconds < 9e18 {
		return time.Duration(nanoseconds)
	}
	return weir.Never
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }
