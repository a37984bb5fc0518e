package ban

import "time"

// This file has the ways in which one record follows another.

// Change returns the record that is to follow old, or false to leave old as it is.
type Change func(old Record, now int64) (next Record, changed bool)

// Cause describes a ban that is about to start.
type Cause struct {
	Label  string
	PassAt int64
	UsedUp []uint64
}

// Automatic starts a ban, unless one is in force. Its length is first, doubled for each repeat up
// to longest. A ban is a repeat if less than longest has passed since the end of the one before.
func Automatic(cause Cause, first, longest time.Duration) Change {
	return func(old Record, now int64) (Record, bool) {
		if old.InForce(now) {
			return Record{}, false
		}
		next := old.followedBy(cause, now)
		next.Repeat = 1
		if now < Later(old.Until, longest) {
			next.Repeat = old.Repeat + 1
		}
		next.Until = Later(now, lengthOf(next.Repeat, first, longest))
		next.ForgetAt = max(next.ForgetAt, Later(next.Until, longest))
		return next, true
	}
}

func lengthOf(repeat int64, first, longest time.Duration) time.Duration {
	length := first
	for n := int64(1); n < repeat && length < longest; n++ {
		length += min(length, longest-length)
	}
	return length
}

// Manual starts a ban in the place of any other. It is no repeat, and keeps the count of those.
func Manual(cause Cause, length time.Duration) Change {
	return func(old Record, now int64) (Record, bool) {
		next := old.followedBy(cause, now)
		next.IsManual = true
		next.ManualVersion = next.Version
		next.Repeat = old.Repeat
		next.Until = Later(now, length)
		next.ForgetAt = max(next.ForgetAt, next.Until)
		if now < old.RetryAt() {
			next.UsedUp = old.UsedUp // lifting this ban must still let the key in
		}
		return next, true
	}
}

func (r *Record) followedBy(cause Cause, now int64) Record {
	next := Record{Label: cause.Label, UsedUp: cause.UsedUp}
	next.Since = now
	next.PassAt = cause.PassAt
	next.ForgetAt = max(r.ForgetAt, cause.PassAt)
	next.Version = max(now, r.Version+1)
	next.ManualVersion = r.ManualVersion
	return next
}

// Lift ends a ban, and clears the count of repeats.
func Lift(old Record, now int64) (Record, bool) {
	if old.Version == 0 || old.IsLifted {
		return Record{}, false
	}
	next := old
	next.IsLifted = true
	next.Repeat = 0
	next.Version = max(now, old.Version+1)
	next.ManualVersion = next.Version
	return next, true
}

// ForgetUsage corrects a record for a key whose limits are reset.
func ForgetUsage(old Record, now int64) (Record, bool) {
	countsOnUsage := len(old.UsedUp) > 0 || old.PassAt > old.Until
	if !countsOnUsage || now >= old.RetryAt() {
		return Record{}, false
	}
	next := old
	next.UsedUp = nil
	next.PassAt = 0
	next.Revision++
	return next, true
}
