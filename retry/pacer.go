package retry

import (
	"net/http"
	"time"
)

// probeGap spaces the requests that go out to learn whether there is room, when the
// answer to the one before is slow to come.
const probeGap = 100 * time.Millisecond

// staleAfter is how long a quota may go unused before others may well have spent it.
const staleAfter = time.Minute

// traffic counts a pacer's requests, which are numbered from 1 as they are sent.
type traffic struct {
	sent, done int64
	lastSent   time.Time
}

func (t traffic) inFlight() int64 { return t.sent - t.done }

// nextProbe is when a request may go that is not known to fit.
func (t traffic) nextProbe() time.Time {
	if t.inFlight() == 0 {
		return time.Time{}
	}
	return t.lastSent.Add(probeGap)
}

// flight is a request that has been sent.
type flight struct {
	number     int64
	doneBefore int64 // how many had their outcome when it left
}

// pacer queues the requests that count against one quota, and lets them go by priority.
// Each of its controllers names the earliest time for the next request, where the zero
// time means at once, and the latest of those times holds. It has no lock or clock.
type pacer struct {
	usage
	traffic traffic
	queue   callQueue
	pause   pause

	slowStart slowStart    // before the first answer
	quota     quotaTracker // if the server states its quota
	window    window       // if it only refuses
	rounds    rounds       // how long to pause when it does
	spread    spread       // after a wait
}

// knownPause is the time before which the server is known to refuse.
func (p *pacer) knownPause() pause {
	known := p.pause
	known.extend(pause{until: p.quota.spentUntil(p.traffic)})
	return known
}

// nextRoom is when the server should have room for c, unless an answer changes that.
func (p *pacer) nextRoom(c *call) time.Time {
	at := later(p.pause.until, c.account.pause.until)
	if p.quota.known {
		hasBacklog := p.queue.length > 1
		return later(at, p.quota.nextSend(p.traffic, hasBacklog))
	}
	return later(at, p.window.nextSend(p.traffic))
}

// isClear reports whether a call can go without queueing.
func (p *pacer) isClear(c *call, now time.Time) bool {
	if p.queue.length > 0 || c.account.suspended > 0 {
		return false
	}
	return !p.nextRoom(c).After(now) && !p.slowStart.nextSend(p.traffic).After(now)
}

// turnOf is when a queued call may go. A call that has no turn waits to be woken.
func (p *pacer) turnOf(c *call, now time.Time) (turn time.Time, hasTurn bool) {
	if c.account.suspended > 0 {
		return time.Time{}, false
	}
	room := p.nextRoom(c)
	hurry, inHurry := p.slowStart.exemptFrom(c)
	if c != p.queue.first() {
		return later(room, hurry), inHurry
	}

	if room.Sub(now) > probeGap {
		c.heldUntil = room
	}
	start := p.slowStart.nextSend(p.traffic)
	if inHurry {
		start = earlier(start, hurry)
	}
	return later(later(room, start), p.spread.notBefore), true
}

func (p *pacer) enqueue(c *call, now time.Time) {
	c.state = queued
	c.queuedAt = now
	c.heldUntil = time.Time{}
	p.queue.push(c)
}

func (p *pacer) dequeue(c *call) {
	c.state = idle
	p.queue.remove(c)
	p.wakeFirst()
}

func (p *pacer) wakeFirst() {
	first := p.queue.first()
	if first != nil {
		first.wake()
	}
}

func (p *pacer) sendQueued(c *call, now time.Time) {
	wasHeld := !c.heldUntil.IsZero() && !c.heldUntil.After(now)
	if wasHeld {
		p.spread.begin(c.heldUntil.Sub(c.queuedAt), p.queue.length)
	}
	p.spread.send(now)
	p.dequeue(c)
	p.send(c, now)
}

func (p *pacer) send(c *call, now time.Time) {
	p.slowStart.send(p.traffic, now)
	p.quota.send(p.traffic, now)
	p.traffic.sent++
	p.traffic.lastSent = now
	c.state = inFlight
	c.flight = flight{number: p.traffic.sent, doneBefore: p.traffic.done}
}

// withdraw ends a flight that tells nothing about this quota.
func (p *pacer) withdraw(c *call) {
	c.state = idle
	p.traffic.done++
	p.wakeFirst()
}

// adopt takes a call over from another pacer, in the state that it is in.
func (p *pacer) adopt(c *call, now time.Time) {
	former := c.pacer
	c.pacer = p
	c.stepsBefore = p.rounds.steps
	switch c.state {
	case queued:
		former.dequeue(c)
		p.enqueue(c, c.queuedAt)
		c.wake()
	case inFlight:
		former.withdraw(c)
		p.send(c, now)
		c.flight.doneBefore = 0 // it left at some earlier time
	case idle:
	}
}

// expireIfIdle makes a quota start slowly again if what is known of it is old.
func (p *pacer) expireIfIdle(now time.Time) {
	unused := p.traffic.inFlight() == 0 && now.Sub(p.traffic.lastSent) > staleAfter
	if unused && p.quota.known {
		p.slowStart = slowStart{}
		p.quota.stale = true
	}
}

// finish passes the outcome of a flight on to the controllers.
func (p *pacer) finish(c *call, o *outcome, now time.Time, settings *config) {
	p.withdraw(c)
	if o.reason != Failed || o.quota.known {
		p.slowStart.end()
	}
	if o.pausesOthers() {
		p.refused(c.flight, o, now, settings)
		return
	}
	if !p.rounds.isCurrent(c.flight) { // a refusal has overtaken it
		return
	}
	if o.reason == "" {
		p.rounds.answered()
		p.window.answered()
		p.quota.answered(c.flight, o.quota.known)
	}
	if o.quota.known {
		stated := o.quota
		stated.reset = settings.believable(stated.reset)
		p.quota.observe(c.flight, stated, p.traffic, now, settings.maxWait)
	}
}

func (p *pacer) refused(f flight, o *outcome, now time.Time, settings *config) {
	p.quota.probe.refused(f)
	wait := o.retryAfter
	if p.rounds.isCurrent(f) {
		wait = p.rounds.end(o, p.traffic, settings)
		p.window.refused()
		p.quota.refused(p.traffic)
	}
	p.pause.extend(pause{
		until:       now.Add(settings.believable(wait)),
		unavailable: o.status == http.StatusServiceUnavailable,
	})
}
