package admit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-go/weir"
)

// Settle corrects the cost of the named limiters' claims, or with no names of all, on every
// ticket of the context. A name that none of them can have is an error, and the rest are still settled.
func Settle(ctx context.Context, actual int64, names []string) error {
	var nested []*Ticket
	for t := From(ctx); t != nil; t = From(t.parent) {
		nested = append(nested, t)
	}
	return settleNamed(nested, actual, names)
}

// Settle is [Settle] for one ticket. It may be called again with a later figure.
func (t *Ticket) Settle(actual int64, names []string) error {
	return settleNamed([]*Ticket{t}, actual, names)
}

func settleNamed(tickets []*Ticket, actual int64, names []string) error {
	var errs []error
	for _, t := range tickets {
		for i := range t.Claims {
			if len(names) == 0 || slices.Contains(names, t.Claims[i].Limiter.Name()) {
				errs = append(errs, t.SettleClaim(i, actual))
			}
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(tickets, func(t *Ticket) bool { return t.accepts(name, names) }) {
			errs = append(errs, fmt.Errorf("weir: cannot settle %q, as the request has met no limiter or rule of that name", name))
		}
	}
	return errors.Join(errs...)
}

// accepts reports whether one of the names may be right, although the request need not have a
// claim under it: its client may be exempt, or the rule may not have matched.
func (t *Ticket) accepts(name string, names []string) bool {
	if t.rules != nil {
		return t.rules.Has(name)
	}
	// A program's own function may make other claims of other requests. So the names are taken
	// for wrong only if it has made some here, and none of them fits.
	isNamed := func(c weir.Claim) bool { return slices.Contains(names, c.Limiter.Name()) }
	return len(t.Claims) == 0 || slices.ContainsFunc(t.Claims, isNamed)
}

// CapCosts settles to most each claim that costs more.
func (t *Ticket) CapCosts(most int64) error {
	var errs []error
	for i, claim := range t.Claims {
		if claim.Cost > most {
			errs = append(errs, t.SettleClaim(i, most))
		}
	}
	return errors.Join(errs...)
}

// SettleClaim corrects the cost of one claim. The figure outranks that of its rule's settle, but
// a request whose status does not count stays free.
func (t *Ticket) SettleClaim(claim int, actual int64) error {
	if t.ledger != nil && actual >= 0 {
		return t.amend(func() []correction { return t.noteFigure(claim, actual) })
	}
	c := t.correctionTo(claim, actual)
	if actual >= 0 {
		t.Claims[claim].Cost = actual
	}
	return c.apply(t.uninterrupted())
}
