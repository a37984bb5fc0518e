package audit

import (
	"bufio"
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/explain"
	"github.com/weir-go/weir/internal/roundup"
)

// subjectTally is written by the one goroutine that has the subject's tape.
type subjectTally struct{ requests, refused int64 }

// ruleTally is one rule's share of a tape, or of all.
type ruleTally struct {
	allowed, delayed int64
	delay            float64 // the sum, in nanoseconds
	longest          time.Duration
	first            *refusal
}

type refusal struct {
	event
	subject uint32
	limit   weir.Limit
}

func earlier(a, b *refusal) *refusal {
	if a == nil || b != nil && compareEvents(b.event, a.event) < 0 {
		return b
	}
	return a
}

// outcome is what a replay of the rules found.
type outcome struct {
	rules    []ruleTally
	refused  int64
	timeline timeline
}

func (a *audit) newOutcome() *outcome {
	return &outcome{rules: make([]ruleTally, len(a.registry.rules)), timeline: newTimeline(a.first, a.last)}
}

func (o *outcome) add(other *outcome) {
	o.refused += other.refused
	o.timeline.add(&other.timeline)
	for i, r := range other.rules {
		t := &o.rules[i]
		t.allowed, t.delayed, t.delay = t.allowed+r.allowed, t.delayed+r.delayed, t.delay+r.delay
		t.longest, t.first = max(t.longest, r.longest), earlier(t.first, r.first)
	}
}

func (a *audit) replayRules(ctx context.Context) error {
	var mu sync.Mutex
	all, subjects := a.newOutcome(), make([]subjectTally, len(a.registry.subjects))
	decisions := bufio.NewWriterSize(a.Decisions, 64<<10)
	encoder := explain.JSON(decisions)

	err := parallel(ctx, a.tapes, func(ctx context.Context, t *tape) error {
		o, p := a.newOutcome(), a.newPlayer()
		err := p.play(ctx, t, func(e *event, claims []claim, d *weir.Decision) error {
			o.note(p, e, claims, d, subjects)
			if a.Decisions == nil {
				return nil
			}
			return encoder.Encode(p.decisionLine(e, claims, d))
		})
		if err != nil {
			return err
		}
		mu.Lock()
		all.add(o)
		mu.Unlock()
		return nil
	})
	if err != nil {
		return err
	}
	return cmp.Or(decisions.Flush(), a.summarise(ctx, all, subjects))
}

func (o *outcome) note(p *player, e *event, claims []claim, d *weir.Decision, subjects []subjectTally) {
	if !d.Allowed {
		o.refused++
	}
	o.timeline.note(e.time, d.Allowed)
	for i := range claims {
		c, own := &claims[i], &p.each[i]
		rule, subject := &o.rules[p.registry.plans[c.plan].rule], &subjects[c.subject]
		subject.requests++
		if !own.Allowed {
			if subject.refused++; rule.first == nil {
				rule.first = &refusal{*e, c.subject, own.Limit()}
			}
		} else if d.Allowed {
			if rule.allowed++; own.Delay > 0 {
				rule.delayed, rule.delay, rule.longest = rule.delayed+1, rule.delay+float64(own.Delay), max(rule.longest, own.Delay)
			}
		}
	}
}

type decisionLine struct {
	Time       time.Time `json:"time"`
	Key        string    `json:"key"`
	Cost       int64     `json:"cost"`
	Allowed    bool      `json:"allowed"`
	Remaining  *int64    `json:"remaining"`      // null if no rule is enforced on the request
	RetryAfter *int64    `json:"retry_after_ms"` // null if the cost can never fit
	Delay      int64     `json:"delay_ms"`
	Rule       string    `json:"rule,omitempty"`
}

func (p *player) decisionLine(e *event, claims []claim, d *weir.Decision) *decisionLine {
	line := &decisionLine{Time: utc(e.time), Allowed: d.Allowed, Delay: roundup.Millis(d.Delay)}
	if d.RetryAfter != weir.Never {
		line.RetryAfter = new(roundup.Millis(d.RetryAfter))
	}
	for i, c := range p.claims {
		if c.Limiter.Name() == d.Name() {
			line.Key, line.Cost, line.Remaining = p.registry.show(claims[i].subject), c.Cost, &d.Remaining
		}
	}
	if !p.ByKey {
		line.Rule = d.Name()
	}
	return line
}

func utc(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }
