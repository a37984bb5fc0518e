package admit

import (
	"context"
	"errors"
	"runtime"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/request"
	"github.com/weir-go/weir/shed"
)

// This file puts a request to a shedder, after the limits have allowed it and any leaky bucket has
// let it go. So what the limits refuse or delay never meets the shedder, and what the shedder
// turns away has to be given back to the limits.

// Shedding is how one interface sheds its requests.
type Shedding struct {
	Shedder *shed.Shedder
	// Yields is for work that is done in this process. When that keeps every processor busy, requests
	// wait in Go's scheduler, where the shedder cannot see them. To yield once lets them reach it.
	Yields bool
}

// Shed makes the request subject to a shedder, and puts its priority in the ticket's context. Call
// it before [Ticket.Decide].
func (t *Ticket) Shed(shedding Shedding, class request.Class) {
	if class.Priority != weir.PriorityOf(t.parent) {
		t.parent = weir.WithPriority(t.parent, class.Priority)
	}
	t.work = &Work{shedding: shedding, tenant: class.Tenant, ctx: t.parent}
}

// Work is nil unless the request is subject to a shedder.
func (t *Ticket) Work() *Work { return t.work }

// AwaitShedder waits until the shedder lets the request run, if the limits have passed it on. The
// error matches [shed.ErrOverloaded], or is the context's. The request then has its charges and
// places back, and no observer sees it.
func (t *Ticket) AwaitShedder() error {
	if t.state != passed {
		return nil
	}
	err := t.work.acquire()
	if err != nil {
		t.state = ended
		t.giveBackAll()
		return err
	}
	t.conclude()
	return nil
}

// NeedsShedder reports whether the limits have passed the request on to a shedder.
func (t *Ticket) NeedsShedder() bool { return t.state == passed }

// giveBackAll includes the tickets of any middleware further out that are in the context.
func (t *Ticket) giveBackAll() {
	t.release()
	var refunds []correction
	for i := range t.Claims {
		refunds = appendIfNeeded(refunds, t.correctionTo(i, 0))
	}
	_ = t.reportError(applyAll(t.uninterrupted(), refunds)) // the request is turned away in any case
	_ = t.reportError(Settle(t.parent, 0, nil))
}

func (w *Work) acquire() error {
	permit, err := w.shedding.Shedder.Acquire(w.ctx, w.tenant)
	if err != nil {
		return err
	}
	if w.shedding.Yields {
		runtime.Gosched()
	}
	err = w.ctx.Err()
	if err == nil {
		w.permit = permit
		return nil
	}
	permit.Cancel()
	if errors.Is(err, context.DeadlineExceeded) {
		return shed.ErrOverloaded // as for a deadline that passes in the shedder's queue
	}
	return err
}

// MayQueue reports whether the shedder has no room at the moment.
func (w *Work) MayQueue() bool {
	stats := w.shedding.Shedder.Stats()
	return stats.Running >= stats.Limit
}

// Context is the request's context, with its priority.
func (w *Work) Context() context.Context { return w.ctx }
