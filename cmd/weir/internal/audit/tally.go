package audit

import (
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/internal/roundup"
)

// tally is what the rules made of the events of one partition, or of all.
type tally struct {
	registry *registry
	refused  int64
	rules    []ruleTally // in step with registry.rules
	timeline timeline
	// keys is indexed by keyID, and is shared by the tallies of all partitions. A key is in
	// one partition, so only one goroutine writes to its entry.
	keys []keyTally
}

type keyTally struct {
	requests, refused int64
}

type ruleTally struct {
	allowed      int64
	delays       delayTally
	firstRefusal *refusedEvent
}

// delayTally is about the requests that waited in a leaky bucket.
type delayTally struct {
	count   int64
	sum     float64 // in nanoseconds, which could overflow an integer
	longest time.Duration
}

// refusedEvent is an event, and the key and limit that refused it.
type refusedEvent struct {
	event event
	key   keyID
	limit weir.Limit
}

func (a *audit) newTally(keys []keyTally) *tally {
	return &tally{
		registry: a.registry,
		rules:    make([]ruleTally, len(a.registry.rules)),
		timeline: newTimeline(a.times),
		keys:     keys,
	}
}

// add counts an event that the ticket has just decided. Events must come in order.
func (t *tally) add(e *event, claims []claim, ticket *admit.Ticket) {
	if !ticket.Decision.Allowed {
		t.refused++
	}
	t.timeline.add(e.time(), ticket.Decision.Allowed)

	for i := range claims {
		c := &claims[i]
		rule := &t.rules[t.registry.ruleOf(c)]
		key := &t.keys[c.key]
		key.requests++
		switch ticket.Result(i) {
		case admit.Allowed:
			rule.allowed++
			rule.delays.add(ticket.Each[i].Delay)
		case admit.Refused, admit.ShadowRefused:
			key.refused++
			if rule.firstRefusal == nil {
				rule.firstRefusal = &refusedEvent{event: *e, key: c.key, limit: ticket.Each[i].Limit()}
			}
		case admit.RefusedElsewhere:
			// This rule neither let the request through nor refused it.
		}
	}
}

func (t *tally) merge(other *tally) {
	t.refused += other.refused
	t.timeline.merge(&other.timeline)
	for i, from := range other.rules {
		into := &t.rules[i]
		into.allowed += from.allowed
		into.delays.merge(from.delays)
		into.firstRefusal = earlier(into.firstRefusal, from.firstRefusal)
	}
}

func (d *delayTally) add(delay time.Duration) {
	if delay > 0 {
		d.merge(delayTally{count: 1, sum: float64(delay), longest: delay})
	}
}

func (d *delayTally) merge(other delayTally) {
	d.count += other.count
	d.sum += other.sum
	d.longest = max(d.longest, other.longest)
}

// queue is nil if no request waited.
func (d *delayTally) queue() *Queue {
	if d.count == 0 {
		return nil
	}
	mean := time.Duration(d.sum / float64(d.count))
	return &Queue{Delayed: d.count, MeanMS: roundup.Millis(mean), LongestMS: roundup.Millis(d.longest)}
}

// earlier passes over a nil, and returns a if both are of one event.
func earlier(a, b *refusedEvent) *refusedEvent {
	if a == nil {
		return b
	}
	if b != nil && b.event.before(&a.event) {
		return b
	}
	return a
}
