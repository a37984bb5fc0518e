package accesslog

import (
	"math/big"
	"regexp"
)

// A unit's places are the decimal places that lie between it and a nanosecond.
const (
	secondPlaces      = 9
	millisecondPlaces = 6
	microsecondPlaces = 3
	nanosecondPlaces  = 0
)

var exponentForm = regexp.MustCompile(`^\d{1,19}(\.\d{1,30})?[eE][-+]?\d{1,2}$`)

// parseEpoch reads a bare number as a time. It uses no float, which would lose nanoseconds.
func parseEpoch(text []byte, format TimeFormat) (nanos int64, ok bool) {
	const mostDigits = 19 // More could overflow.
	var whole uint64
	digits := 0
	for digits < len(text) && digits < mostDigits && isDigit(text[digits]) {
		whole = whole*10 + uint64(text[digits]-'0')
		digits++
	}
	rest := text[digits:]
	if digits == 0 || !mayFollowDigits(rest) {
		return 0, false
	}

	places := unitPlaces(whole, format)
	var fraction int64
	if len(rest) > 0 && rest[0] == '.' {
		fraction, rest = cutFraction(rest[1:], places)
	}
	if len(rest) > 0 {
		return parseExponentForm(text, format)
	}
	unitsPerSecond := powersOfTen[secondPlaces-places]
	if whole >= uint64(latestSecond*unitsPerSecond) {
		return 0, false
	}
	return int64(whole)*powersOfTen[places] + fraction, true
}

// mayFollowDigits quickly tells a number from a date, which starts with digits too.
func mayFollowDigits(rest []byte) bool {
	return len(rest) == 0 || rest[0] == '.' || rest[0] == 'e' || rest[0] == 'E'
}

// unitPlaces takes the unit from the format, or else from the number's size. Any time from 1973 to
// 2255 has a different size in each unit.
func unitPlaces(whole uint64, format TimeFormat) int {
	switch format {
	case "s":
		return secondPlaces
	case "ms":
		return millisecondPlaces
	case "us":
		return microsecondPlaces
	case "ns":
		return nanosecondPlaces
	}
	switch {
	case whole < 1e11:
		return secondPlaces
	case whole < 1e14:
		return millisecondPlaces
	case whole < 1e17:
		return microsecondPlaces
	}
	return nanosecondPlaces
}

// parseExponentForm reads a number such as 1.79542440525e9, by writing it out in full.
func parseExponentForm(text []byte, format TimeFormat) (nanos int64, ok bool) {
	if !exponentForm.Match(text) {
		return 0, false
	}
	n, _ := new(big.Rat).SetString(string(text))
	return parseEpoch([]byte(n.FloatString(secondPlaces)), format)
}
