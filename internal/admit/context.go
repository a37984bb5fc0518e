package admit

import (
	"context"
	"time"
)

// Context is the context for the request's handler, in which [From] finds the ticket.
func (t *Ticket) Context() context.Context {
	t.shared = true
	return (*ticketContext)(t)
}

// From is the innermost ticket of a context, or nil.
func From(ctx context.Context) *Ticket {
	t, _ := ctx.Value(ticketKey{}).(*Ticket)
	return t
}

type ticketKey struct{}

// ticketContext is what context.WithValue would make, without its allocation.
type ticketContext Ticket

func (c *ticketContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *ticketContext) Done() <-chan struct{}       { return c.parent.Done() }
func (c *ticketContext) Err() error                  { return c.parent.Err() }

func (c *ticketContext) Value(key any) any {
	if key == (ticketKey{}) {
		return (*Ticket)(c)
	}
	return c.parent.Value(key)
}
