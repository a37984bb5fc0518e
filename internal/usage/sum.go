package usage

import (
	"bytes"
	"errors"
	"math"
	"strconv"
)

// MaxFigure is the greatest figure. A float64 holds every whole number up to it exactly.
const MaxFigure = 1 << 53

// Sum is the figure for values that were found elsewhere, as in a log. They are in step with
// [Source.Terms], and each is read as it would be in a response.
func Sum(values [][]byte) (int64, bool) {
	var total int64
	found := false
	for _, text := range values {
		value, isValid := parseValue(text)
		total = min(total+value, MaxFigure)
		found = found || isValid
	}
	return total, found
}

// A sum has the last value of each term.
type sum struct {
	values []int64
	found  bool
}

// set gives a term the value that text spells, if that is a number and not negative.
func (s *sum) set(term int, text []byte) {
	value, isValid := parseValue(text)
	if isValid {
		s.values[term] = value
		s.found = true
	}
}

func parseValue(text []byte) (int64, bool) {
	if !looksLikeNumber(text) {
		return 0, false
	}
	value, err := strconv.ParseFloat(string(text), 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return 0, false
	}
	return int64(math.Ceil(min(value, MaxFigure))), true
}

// looksLikeNumber rules out signs, and what only Go takes for a number, such as "Inf" and "0x1p4".
func looksLikeNumber(text []byte) bool {
	if len(text) == 0 || text[0] < '0' || text[0] > '9' {
		return false
	}
	return len(bytes.TrimLeft(text, "0123456789.eE+-")) == 0
}

func (s *sum) total() (int64, bool) {
	var total int64
	for _, value := range s.values {
		total = min(total+value, MaxFigure)
	}
	return total, s.found
}
