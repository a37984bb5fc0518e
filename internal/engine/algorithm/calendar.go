package algorithm

import "time"

// Unit is the length of a calendar window.
type Unit uint8

// The calendar units. A week starts on Monday.
const (
	NoUnit Unit = iota
	Day
	Week
	Month
	Year
)

// Calendar divides time at local midnights.
type Calendar struct {
	Unit Unit
	Zone *time.Location
}

// next is the first instant of the window after the one that holds now.
func (c Calendar) next(now int64) int64 {
	t := time.Unix(0, now).In(c.Zone)
	year, month, day := t.Date()
	switch c.Unit {
	case Week:
		day += 7 - (int(t.Weekday())+6)%7
	case Month:
		month, day = month+1, 1
	case Year:
		year, month, day = year+1, time.January, 1
	default:
		day++
	}
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)

	// Some zones skip midnight or pass it twice, and time.Date promises neither
	// choice. Follow the zone's offsets to the first instant of the new date.
	for {
		_, offset := t.Zone()
		turn := midnight.Add(-time.Duration(offset) * time.Second)
		if !turn.After(t) {
			return t.UnixNano()
		}
		_, change := t.ZoneBounds()
		if !change.After(t) || turn.Before(change) {
			return turn.UnixNano()
		}
		t = change
	}
}
