package shed

import "time"

// call is what a shedder remembers of a call that is running.
type call struct {
	startedAt  instant // 0 if it is not timed
	startedAs  int     // how many calls were running then, with it
	generation uint32

	round uint32 // the number of the round that it belongs to, or 0
	side  side   // of the trial that was under way

	flow    *flow // nil unless it has waited
	charged time.Duration
}

// result is what became of a timed call.
type result struct {
	outcome      outcome
	latency      time.Duration
	concurrency  float64 // about how many calls were running meanwhile
	endedAs      int     // how many were at its end, with it
	isWrittenOff bool
}

// running counts the calls that are running.
//
// A call that stays open for far longer than the others is a stream, or has been forgotten. It is
// written off, so that such calls cannot come to fill the limit. For that, calls are counted in
// generations, and each new generation writes off the one before the last.
type running struct {
	count int

	generation uint32
	renewedAt  instant
	ofLast     int // of count, those of the generation before
}

func (r *running) add(c *call) {
	r.count++
	c.startedAs = r.count
	c.generation = r.generation
}

// remove reports whether the call had been written off.
func (r *running) remove(c *call) (isWrittenOff bool) {
	switch r.generation - c.generation {
	case 0:
		r.count--
	case 1:
		r.count--
		r.ofLast--
	default:
		return true
	}
	return false
}

// writeOffOld leaves every call that is younger than longest.
func (r *running) writeOffOld(now instant, longest time.Duration) {
	if now.since(r.renewedAt) < longest {
		return
	}
	r.count -= r.ofLast
	r.ofLast = r.count
	r.generation++
	r.renewedAt = now
}
