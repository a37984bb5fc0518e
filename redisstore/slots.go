package redisstore

import (
	"context"
	"errors"
	"slices"

	"github.com/weir-go/weir"
)

func (s *Store) spansSlots(call *weir.Call) bool {
	return s.link.Load().cluster != nil &&
		slices.ContainsFunc(call.Entries[1:], func(e weir.Entry) bool { return e.Key != call.Entries[0].Key })
}

// acrossSlots decides a call whose keys no one script can reach. It checks every
// slot and then charges every slot, so a plain refusal charges nothing. If a
// rival took the room in between, it gives back what it has charged.
func (s *Store) acrossSlots(caller context.Context, call *weir.Call) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(caller), s.timeout)
	defer cancel()

	all := make([]*weir.Entry, len(call.Entries))
	for i := range all {
		all[i] = &call.Entries[i]
	}
	checks, err := s.scatter(ctx, all, func(e weir.Entry) weir.Entry {
		e.Op = weir.OpPeek
		return e
	})
	if err = errors.Join(err, caller.Err()); err != nil {
		return err
	}
	call.Time = checks[0].Time

	var writes []*weir.Entry
	for e, passes := range call.Passes {
		if e.Op > weir.OpPeek || e.Op == weir.OpTake && passes {
			writes = append(writes, e)
		}
	}
	parts, err := s.scatter(ctx, writes, func(e weir.Entry) weir.Entry { return e })
	lost := err != nil || slices.ContainsFunc(writes, func(e *weir.Entry) bool {
		return e.Op == weir.OpTake && e.Group == 0 && e.Verdict.RetryAfter != 0
	})
	for i, p := range parts {
		if p.err != nil {
			continue
		}
		if i == 0 || p.Time < call.Time { // a refund then errs towards too little
			call.Time = p.Time
		}
		if lost {
			s.giveBack(ctx, p)
		}
	}
	return err
}

// part is the entries of a call that have one key.
type part struct {
	weir.Call
	origins []*weir.Entry
	ticket  ticket
	err     error
}

// scatter sends a changed copy of each entry to its slot, all at once, and copies
// the verdicts back.
func (s *Store) scatter(ctx context.Context, entries []*weir.Entry, change func(weir.Entry) weir.Entry) (parts []*part, err error) {
	byKey := map[string]*part{}
	for _, e := range entries {
		p := byKey[e.Key]
		if p == nil {
			p = new(part)
			byKey[e.Key], parts = p, append(parts, p)
		}
		p.Entries, p.origins = append(p.Entries, change(*e)), append(p.origins, e)
	}
	for _, p := range parts {
		p.ticket = s.submit(&p.Call, nil, false)
	}
	for _, p := range parts {
		if p.err = p.ticket.wait(ctx, &p.Call); errors.Is(p.err, context.DeadlineExceeded) {
			p.err = errTimeout
		}
		if p.err != nil && (err == nil || isOutage(err)) {
			err = p.err
		}
		for i, e := range p.origins {
			e.Verdict = p.Entries[i].Verdict
		}
	}
	return parts, err
}

func (s *Store) giveBack(ctx context.Context, p *part) {
	var refunds weir.Call
	i := 0
	for e, passes := range p.Passes {
		if e.Op == weir.OpTake && passes {
			earlier := weir.Receipt{Time: p.Time, Remaining: e.Verdict.Remaining, RefillAfter: e.Verdict.RefillAfter}
			refunds.Entries = append(refunds.Entries, weir.Entry{Meter: e.Meter, Key: e.Key, Cost: e.Cost, Op: weir.OpRefund, Earlier: earlier})
			p.origins[i].Verdict.Remaining += e.Cost
		}
		i++
	}
	if len(refunds.Entries) == 0 {
		return
	}
	// A refund that is late or fails leaves too much charged, never too little.
	if t := s.submit(&refunds, nil, false); t.batch != nil {
		select {
		case <-t.batch.done:
		case <-ctx.Done():
		}
	}
}
