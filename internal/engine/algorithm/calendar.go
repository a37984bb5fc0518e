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

var unitsByName = map[string]Unit{"day": Day, "week": Week, "month": Month, "year": Year}

// NewCalendar takes a unit's name. Any other gives NoUnit. A nil zone is UTC.
func NewCalendar(unit string, zone *time.Location) Calendar {
	if zone == nil {
		zone = time.UTC
	}
	return Calendar{Unit: unitsByName[unit], Zone: zone}
}

// next is the first instant of the window after the one that holds now.
func (c Calendar) next(now int64) int64 {
	t := time.Unix(0, now).In(c.Zone)
	return firstInstantOf(c.nextDate(t), t).UnixNano()
}

// nextDate is the date on which the window after that of t starts, as a midnight in UTC.
func (c Calendar) nextDate(t time.Time) time.Time {
	year, month, day := t.Date()
	switch c.Unit {
	case Week:
		daysSinceMonday := (int(t.Weekday()) + 6) % 7
		day += 7 - daysSinceMonday
	case Month:
		month++
		day = 1
	case Year:
		year++
		month = time.January
		day = 1
	default:
		day++
	}
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// firstInstantOf is when the zone of t first reaches a date that is after t.
//
// Some zones skip midnight or pass it twice, and time.Date promises neither choice. So this
// follows the zone from one offset to the next, until one of them reaches the date.
func firstInstantOf(date, t time.Time) time.Time {
	for {
		_, offset := t.Zone()
		midnight := date.Add(-time.Duration(offset) * time.Second)
		if !midnight.After(t) {
			return t // The change of offset has skipped midnight.
		}
		_, offsetEnd := t.ZoneBounds()
		offsetHasNoEnd := !offsetEnd.After(t)
		if offsetHasNoEnd || midnight.Before(offsetEnd) {
			return midnight
		}
		t = offsetEnd
	}
}
