package shed

import "time"

// call is what a shedder remembers of a call that is running.
type call struct {
	startedAt  instant // 0 if it is not timed
	areaBefore float64 // see running.area
	generation uint32

	round uint32 // the round that it belongs to, or 0
	trial uint32 // likewise
	isLow bool   // it started while the limit was lowered for a probe

	tenant  *tenant // nil unless it has waited
	rank    int8
	charged time.Duration
}

// result is what became of a call.
type result struct {
	outcome      outcome
	latency      time.Duration // 0 if it was not timed
	concurrency  float64       // the mean number of calls that were running meanwhile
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

	// area is the integral of count over time, as far as calls are timed.
	area   float64
	areaAt instant
}

func (r *running) add(c *call) {
	r.integrate(c.startedAt)
	c.areaBefore = r.area
	c.generation = r.generation
	r.count++
}

// remove takes a time of 0 for a call that is not timed.
func (r *running) remove(c *call, now instant) (res result) {
	r.integrate(now)
	switch r.generation - c.generation {
	case 0:
		r.count--
	case 1:
		r.count--
		r.ofLast--
	default:
		res.isWrittenOff = true
	}
	if c.startedAt != 0 {
		res.latency = max(now.since(c.startedAt), 1)
		res.concurrency = max((r.area-c.areaBefore)/float64(res.latency), 1)
	}
	return res
}

func (r *running) integrate(now instant) {
	if now == 0 {
		return
	}
	if r.areaAt != 0 {
		r.area += float64(r.count) * float64(now-r.areaAt)
	}
	r.areaAt = now
}

// writeOffOld leaves every call that is younger than longest.
func (r *running) writeOffOld(now instant, longest time.Duration) {
	if now.since(r.renewedAt) < longest {
		return
	}
	r.integrate(now)
	r.count -= r.ofLast
	r.ofLast = r.count
	r.generation++
	r.renewedAt = now
}
