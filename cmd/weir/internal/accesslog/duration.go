package accesslog

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// longestDuration keeps a nonsensical figure from overflowing a time.
const longestDuration = 100 * 24 * time.Hour

// parseDuration reads a number of units, or a length with a unit of its own, such as 1.5s. A
// load balancer's several figures are added up, apart from the -1 of a step that never happened.
func parseDuration(text string, unit time.Duration) (time.Duration, bool) {
	var total time.Duration
	found := false
	for word := range strings.FieldsSeq(text) {
		if word == "-1" {
			continue
		}
		length, ok := parseLength(word, unit)
		if !ok {
			return 0, false
		}
		total = min(total+length, longestDuration)
		found = true
	}
	return total, found
}

func parseLength(word string, unit time.Duration) (time.Duration, bool) {
	if !isDigit(word[0]) {
		return 0, false
	}
	number, err := strconv.ParseFloat(strings.Replace(word, ",", ".", 1), 64)
	if err == nil {
		nanoseconds := min(number*float64(unit), float64(longestDuration))
		return time.Duration(math.Round(nanoseconds)), true
	}
	length, err := time.ParseDuration(word)
	return min(length, longestDuration), err == nil
}
