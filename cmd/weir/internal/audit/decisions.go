package audit

import (
	"bufio"
	"encoding/json"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/explain"
	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/internal/roundup"
)

type decisionLine struct {
	Time       time.Time `json:"time"`
	Key        string    `json:"key"`
	Cost       int64     `json:"cost"`
	Allowed    bool      `json:"allowed"`
	Remaining  *int64    `json:"remaining"`      // null if no rule is enforced on the request
	RetryAfter *int64    `json:"retry_after_ms"` // null if the cost can never fit
	Delay      int64     `json:"delay_ms"`
	Rule       string    `json:"rule,omitempty"`
	Banned     bool      `json:"banned,omitempty"`
}

// decisionWriter writes a JSON line for each request. It needs no lock, because an audit that
// writes decisions has one partition.
type decisionWriter struct {
	registry   *registry
	namesRules bool
	buffer     *bufio.Writer
	encoder    *json.Encoder
}

// newDecisionWriter returns nil if no decisions are wanted.
func (a *audit) newDecisionWriter() *decisionWriter {
	if a.Decisions == nil {
		return nil
	}
	buffer := bufio.NewWriterSize(a.Decisions, 64<<10)
	return &decisionWriter{registry: a.registry, namesRules: !a.ByKey, buffer: buffer, encoder: explain.JSON(buffer)}
}

// write describes an event that the ticket has just decided. The key and the cost are those of
// the deciding rule.
func (w *decisionWriter) write(e *event, claims []claim, ticket *admit.Ticket) error {
	d := &ticket.Decision
	line := &decisionLine{Time: utc(e.time()), Allowed: d.Allowed, Banned: d.Banned(), Delay: roundup.Millis(d.Delay)}
	if d.RetryAfter != weir.Never {
		line.RetryAfter = new(roundup.Millis(d.RetryAfter))
	}
	for i, c := range ticket.Claims {
		if c.Limiter.Name() == d.Name() {
			line.Key = w.registry.showKey(claims[i].key)
			line.Cost = c.Cost
			line.Remaining = &d.Remaining
		}
	}
	if w.namesRules {
		line.Rule = d.Name()
	}
	return w.encoder.Encode(line)
}

func (w *decisionWriter) flush() error { return w.buffer.Flush() }
