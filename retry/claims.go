package retry

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/admit"
)

// WithClaims has a transport wait for claims before every attempt, retries included.
// On a shared store, a whole fleet then shares one quota. An attempt that the server
// turns away did no work, and keeps a cost of at most 1 of each claim. One that could
// not connect costs nothing. Under an in-flight limit, an attempt holds its place until
// the body of its response has been read or closed.
func WithClaims(claims func(*http.Request) []weir.Claim) Option {
	return func(c *config) { c.claims = claims }
}

// Settle corrects the claims of the attempt that gave a response, once their actual
// cost is known. It applies to the limiters with the given names or, with none, to all.
// It is an error if none of the claims has one of the names.
func Settle(response *http.Response, actual int64, names ...string) error {
	var ticket *admit.Ticket
	if response.Request != nil {
		ticket, _ = response.Request.Context().Value(claimsKey{}).(*admit.Ticket)
	}
	if ticket == nil && response.Header.Get(PausedHeader) != "" {
		return nil // nothing was sent, and nothing is charged
	}
	if ticket == nil {
		return errors.New("retry: the response has no claims to settle; make the transport with retry.WithClaims")
	}
	return ticket.Settle(actual, names)
}

type claimsKey struct{}

// staleCharge is how long before its request leaves a charge may have been made.
const staleCharge = 100 * time.Millisecond

// admit waits until both the claims and the scheduler let an attempt go. If it fails,
// nothing stays charged.
func (t *Transport) admit(r *http.Request, c *call) (charge, error) {
	ctx := r.Context()
	if t.config.claims == nil {
		return charge{}, t.scheduler.acquire(ctx, c)
	}
	claims := t.config.claims(r)
	for {
		if err := t.scheduler.check(c); err != nil {
			return charge{}, err
		}
		paid, err := waitForClaims(ctx, claims)
		if err != nil {
			return charge{}, err
		}
		chargedAt := time.Now()
		if err := t.scheduler.acquire(ctx, c); err != nil {
			return charge{}, errors.Join(err, paid.refund())
		}
		if time.Since(chargedAt) < staleCharge {
			return paid, nil
		}

		// A charge must count from when its request leaves. Otherwise all the requests
		// that a pause held back would leave together, each with an expired charge.
		_ = paid.refund() // if that fails, too much stays charged, which is the safe side
		paid, err = waitForClaims(ctx, claims)
		if err != nil {
			return charge{}, err
		}
		if t.scheduler.confirm(c) {
			return paid, nil
		}
		_ = paid.refund() // likewise
	}
}

// charge is what one attempt has paid for its claims. The zero value has no claims.
type charge struct{ ticket *admit.Ticket }

// gate has no observer. Its tickets are never closed, as [Settle] may be called at any time.
var gate admit.Gate

func waitForClaims(ctx context.Context, claims []weir.Claim) (charge, error) {
	ticket := gate.Open(ctx)
	ticket.Claims = append(ticket.Claims, claims...)
	return charge{ticket}, ticket.Wait()
}

// refund is for an attempt that is not going to be sent.
func (c charge) refund() error {
	c.release()
	return c.ticket.Settle(0, nil)
}

// attach returns a request whose context holds the charge.
func (c charge) attach(r *http.Request) *http.Request {
	if c.ticket == nil {
		return r
	}
	return r.WithContext(context.WithValue(r.Context(), claimsKey{}, c.ticket))
}

// expose lets [Settle] find the charge, even if the base transport leaves Request unset.
func (c charge) expose(response *http.Response, attached *http.Request) {
	if c.ticket != nil {
		response.Request = attached
	}
}

// correct gives back the cost of work that was not done. If the store fails, too much
// stays charged, which is no reason to fail the call.
func (c charge) correct(o *outcome) {
	if c.ticket == nil {
		return
	}
	switch o.progress {
	case neverSent:
		_ = c.refund()
	case turnedAway:
		_ = c.ticket.CapCosts(1)
	case mayHaveRun:
	}
}
