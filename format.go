package weir

import "strconv"

// This file writes the text form of a limit, which parse.go reads.

// String is the text form, which [ParseLimit] reads back.
func (l Limit) String() string {
	if l.algorithm == AlgorithmInFlight {
		return strconv.FormatInt(l.count, 10) + " " + string(AlgorithmInFlight)
	}
	text := strconv.FormatInt(l.count, 10) + "/" + l.periodText()
	switch {
	case l.calendar != "" && l.zone != nil:
		return text + " calendar " + l.zone.String()
	case l.calendar == Day || l.calendar == Week:
		return text + " calendar"
	case l.calendar != "":
		return text
	}
	if l.algorithm != l.impliedAlgorithm() {
		text += " " + string(l.algorithm)
	}
	if l.writesBurst() {
		text += " burst " + strconv.FormatInt(l.burst, 10)
	}
	return text
}

// writesBurst is true for a token bucket, whose burst is what names it, and for a leaky bucket
// whose burst is not its count. It is also true for a burst where none belongs, so that an error
// can show it.
func (l Limit) writesBurst() bool {
	if l.algorithm.IsBucket() && l.burst != l.count {
		return true
	}
	return l.burst != 0 && l.algorithm != AlgorithmLeakyBucket
}

// impliedAlgorithm is the one that the text form means if it names none.
func (l Limit) impliedAlgorithm() Algorithm {
	if l.writesBurst() {
		return AlgorithmTokenBucket
	}
	return AlgorithmSlidingWindow
}

func (l Limit) periodText() string {
	if l.calendar != "" {
		return string(l.calendar)
	}
	for _, unit := range periodUnits {
		if l.period == unit.length {
			return unit.names[0]
		}
		if l.period%unit.length == 0 && l.period != 0 {
			return strconv.FormatInt(int64(l.period/unit.length), 10) + unit.names[0]
		}
	}
	return "0s"
}

// MarshalText writes the text form.
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }
