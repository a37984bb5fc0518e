package accesslog

import (
	"bytes"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// TimeFormat settles times that could be read in two ways.
type TimeFormat string

// The orders of a date such as 01/02/2026.
const (
	DayFirst   TimeFormat = "dmy"
	MonthFirst TimeFormat = "mdy"
)

// TimeFormats are the units of a bare number, and the orders of a date.
var TimeFormats = []TimeFormat{"s", "ms", "us", "ns", DayFirst, MonthFirst}

// unitDigits is how many decimal digits lie between a unit and a nanosecond.
var unitDigits = map[TimeFormat]int{"s": 9, "ms": 6, "us": 3, "ns": 0}

// latestSecond is in 2255, the last year that the engine's clock reaches.
const latestSecond = 9_000_000_000

// timeParser reads one goroutine's times. A time without a zone is taken as UTC.
type timeParser struct {
	format TimeFormat

	// Neighbouring lines mostly share their minute, which is the slow part.
	minute, zone []byte
	start        int64
}

func (p *timeParser) parse(text []byte) (int64, error) {
	if t, ok := p.number(text); ok {
		return t, nil
	}
	minute, nanos, zone, usual := cutSeconds(text)
	if usual && bytes.Equal(minute, p.minute) && bytes.Equal(zone, p.zone) {
		return p.start + nanos, nil
	}
	t, err := p.calendar(strings.TrimSpace(string(text)))
	if err != nil {
		return 0, err
	}
	if t.Unix() < 0 || t.Unix() >= latestSecond {
		return 0, BadTime
	}
	if usual {
		p.minute, p.zone, p.start = append(p.minute[:0], minute...), append(p.zone[:0], zone...), t.UnixNano()-nanos
	}
	return t.UnixNano(), nil
}

func isDigit(c byte) bool { return c-'0' < 10 }

// fraction reads leading digits as a fraction of 10^places, and returns the rest.
func fraction(text []byte, places int) (n int64, rest []byte) {
	i := 0
	for ; i < len(text) && isDigit(text[i]); i++ {
		if i < places {
			n = n*10 + int64(text[i]-'0')
		}
	}
	return n * powersOfTen[max(places-i, 0)], text[i:]
}

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

// cutSeconds splits an RFC 3339 or Apache time around its seconds.
func cutSeconds(text []byte) (minute []byte, nanos int64, zone []byte, ok bool) {
	at := len("2006-01-02T15:04:")
	if len(text) > 2 && text[2] == '/' {
		at = len("02/Jan/2006:15:04:")
	}
	if len(text) < at+2 || text[at-1] != ':' || text[at-4] != ':' || text[at]-'0' > 5 || !isDigit(text[at+1]) {
		return nil, 0, nil, false
	}
	if zone = text[at+2:]; len(zone) > 1 && (zone[0] == '.' || zone[0] == ',') && isDigit(zone[1]) {
		nanos, zone = fraction(zone[1:], 9)
	}
	return text[:at], nanos + int64((text[at]-'0')*10+text[at+1]-'0')*1e9, zone, true
}

var exponentForm = regexp.MustCompile(`^\d{1,19}(\.\d{1,30})?[eE][-+]?\d{1,2}$`)

// number reads an epoch time without passing through a float. Its size gives its
// unit: each reading from 1973 to 2255 has one.
func (p *timeParser) number(text []byte) (int64, bool) {
	var whole uint64
	i := 0
	for ; i < len(text) && i < 19 && isDigit(text[i]); i++ {
		whole = whole*10 + uint64(text[i]-'0')
	}
	rest := text[i:]
	if i == 0 || len(rest) > 0 && rest[0] != '.' && rest[0]|0x20 != 'e' {
		return 0, false
	}
	places, stated := 0, false
	if p.format != "" {
		places, stated = unitDigits[p.format]
	}
	for bound := uint64(1e17); !stated && places < 9 && whole < bound; bound /= 1000 {
		places += 3
	}
	var part int64
	if len(rest) > 0 && rest[0] == '.' {
		part, rest = fraction(rest[1:], places)
	}
	if len(rest) > 0 && exponentForm.Match(text) {
		n, _ := new(big.Rat).SetString(string(text))
		return p.number([]byte(n.FloatString(9)))
	}
	return int64(whole)*powersOfTen[places] + part, len(rest) == 0 && whole < uint64(latestSecond*powersOfTen[9-places])
}

var (
	numericDate = regexp.MustCompile(`^(\d{1,4})([-/.])(\d{1,2})[-/.](\d{1,4})(?:[Tt_]|,? +)(.+)$`)

	namedLayouts = []string{"02/Jan/2006:15:04:05 -0700", "02/Jan/2006:15:04:05", time.RFC1123Z, "Mon, 02 Jan 2006 15:04:05 GMT",
		time.ANSIC, "2 Jan 2006 15:04:05", "2-Jan-2006 15:04:05", "Jan 2, 2006 15:04:05", "Jan 2, 2006 @ 15:04:05", "20060102T150405Z07:00"}
	clockLayouts = []string{"15:04:05Z07:00", "15:04:05", "15:04:05Z0700", "15:04:05Z07", "15:04:05 Z07:00", "15:04:05 Z0700",
		"15:04:05 UTC", "15:04:05 GMT", "15:04:05 -0700 MST", "3:04:05 PM", "15:04", "15:04Z07:00", "3:04 PM"}
)

func (p *timeParser) calendar(text string) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	if len(text) > 64 {
		return time.Time{}, BadTime
	}
	layouts, prefix := namedLayouts, ""
	if len(text) > 3 && isDigit(text[0]) && !strings.ContainsAny(text[:4], "JFMASOND") {
		if parts := numericDate.FindStringSubmatch(text); parts != nil {
			date, err := p.order(parts[1], parts[2], parts[3], parts[4])
			if err != nil {
				return time.Time{}, err
			}
			layouts, prefix, text = clockLayouts, "2006-1-2 ", date+" "+strings.ToUpper(parts[5])
		}
	}
	for _, layout := range layouts {
		if t, err := time.Parse(prefix+layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, BadTime
}

// order rewrites a numeric date as year-month-day.
func (p *timeParser) order(a, separator, b, c string) (string, error) {
	if len(a) == 4 {
		return a + "-" + b + "-" + c, nil
	}
	year := c
	if len(c) == 2 {
		year = "20" + c
	}
	first, _ := strconv.Atoi(a)
	second, _ := strconv.Atoi(b)
	switch {
	case first > 12 && p.format == MonthFirst || second > 12 && p.format == DayFirst:
		return "", fmt.Errorf("the date %s does not fit --time-format %s", a+separator+b+separator+c, p.format)
	case second > 12 || p.format == MonthFirst:
		return year + "-" + a + "-" + b, nil
	case first > 12 || first == second || separator == "." || p.format == DayFirst:
		return year + "-" + b + "-" + a, nil
	}
	return "", fmt.Errorf("the date %s could be day or month first; say which with --time-format dmy or mdy", a+separator+b+separator+c)
}
