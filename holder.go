package weir

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weir-go/weir/driver"
)

// renewEvery leaves a lease two more tries before it lapses.
const renewEvery = LeaseTime / 3

// holder takes the places of one decision, keeps them, and releases them once. A nil holder is
// that of a caller who cannot take any.
type holder struct {
	lease driver.Lease
	lost  <-chan struct{}

	placesMu sync.Mutex
	places   []heldPlaces // empty before they are taken, and after they are released
	renewal  *time.Timer  // nil if the store keeps the lease by itself

	placesRoom [1]heldPlaces
}

// heldPlaces are those of one key under one limit.
type heldPlaces struct {
	limiter *Limiter
	key     string
	cost    int64
}

// newLease has an ID that is also a positive int64, as a token needs.
func newLease(isLocal bool) driver.Lease {
	return driver.Lease{ID: 1 + rand.Uint64N(math.MaxInt64), IsLocal: isLocal}
}

// decide is [AllowEach], and takes any places that the claims ask for.
func (h *holder) decide(ctx context.Context, claims []Claim, each []Decision) (Decision, error) {
	if h == nil || !slices.ContainsFunc(claims, Claim.takesPlaces) {
		return AllowEach(ctx, claims, each)
	}
	return decideClaims(ctx, claims, each, h)
}

func (c Claim) takesPlaces() bool {
	return c.Limiter.HoldsPlaces() && c.Mode.op() == driver.OpTake
}

// lacksHolder is for a claim on an in-flight limit. A charge needs no holder if it has a rate
// limit to record its cost under.
func (c *Claim) lacksHolder(h *holder) bool {
	if c.Mode == Charge {
		return !c.Limiter.hasRateLimit()
	}
	return h == nil && c.takesPlaces()
}

func (l *Limiter) hasRateLimit() bool { return l.places == nil || len(l.meters) > 1 }

func needsPermit(l *Limiter) error {
	return fmt.Errorf("%w; limiter %q has %q", ErrNeedsPermit, l.name, l.places.limit)
}

// keep notes the places that a call has taken for the claims.
func (h *holder) keep(c *call, claims []Claim) {
	if c.Uncharged || !h.lease.IsLocal {
		return
	}
	h.placesMu.Lock()
	defer h.placesMu.Unlock()
	h.places = h.placesRoom[:0]
	for e, passes := range c.Passes {
		if e.Meter.HoldsPlaces() && e.Op.Records(passes) && e.Cost > 0 {
			isItsClaim := func(claim Claim) bool { return claim.Limiter.ownsPlaces(e.Meter) }
			limiter := claims[slices.IndexFunc(claims, isItsClaim)].Limiter
			h.places = append(h.places, heldPlaces{limiter: limiter, key: e.Key, cost: e.Cost})
		}
	}
	switch {
	case len(h.places) == 0:
	case c.Keeps:
		h.lost = c.Lost
	default:
		lost := make(chan struct{})
		h.lost = lost
		takenAt := time.Now()
		h.renewal = time.AfterFunc(renewEvery, func() { h.renew(takenAt, lost) })
	}
}

func (l *Limiter) ownsPlaces(m *driver.Meter) bool { return l.places != nil && &l.places.Meter == m }

// renew is for a store that does not keep leases by itself. It sets the timer for the next time.
func (h *holder) renew(renewedAt time.Time, lost chan struct{}) {
	h.placesMu.Lock()
	defer h.placesMu.Unlock()
	if len(h.places) == 0 {
		return
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), renewEvery)
	defer cancel()
	hasEnded, err := amendLease(ctx, driver.OpRenew, h.lease, h.places, false)
	if err == nil {
		renewedAt = began
	}
	left := LeaseTime - time.Since(renewedAt)
	if hasEnded || left <= 0 {
		close(lost)
		return
	}
	h.renewal = time.AfterFunc(min(renewEvery, left), func() { h.renew(renewedAt, lost) })
}

func (h *holder) release() {
	h.placesMu.Lock()
	defer h.placesMu.Unlock()
	if len(h.places) == 0 {
		return
	}
	if h.renewal != nil {
		h.renewal.Stop()
	}
	_, _ = amendLease(context.Background(), driver.OpRelease, h.lease, h.places, false) // if this fails, the lease lapses
	h.places = nil
}

// amendLease renews or releases places. It reports whether a renewal has found that the lease has ended.
func amendLease(ctx context.Context, op driver.Op, lease driver.Lease, places []heldPlaces, wasDegraded bool) (hasEnded bool, err error) {
	c := newCall()
	defer c.release()
	c.Lease = driver.Lease{ID: lease.ID, IsLocal: lease.IsLocal}
	for _, held := range places {
		e := driver.Entry{Meter: &held.limiter.places.Meter, Key: held.key, Cost: held.cost, Op: op}
		e.Earlier.Degraded = wasDegraded
		c.Entries = append(c.Entries, e)
	}
	err = places[0].limiter.store.Decide(ctx, &c.Call)
	if op == driver.OpRelease {
		for _, held := range places {
			held.limiter.wakeWaiter(held.key)
		}
		return false, err
	}
	isEnded := func(e driver.Entry) bool { return e.Verdict.RetryAfter != 0 }
	return err == nil && slices.ContainsFunc(c.Entries, isEnded), err
}

// wakeWaiter has the first waiter on a key ask again.
func (l *Limiter) wakeWaiter(key string) {
	if waiting.waiters.Load() != 0 {
		waiting.wakeFirst(l.lineOf(key))
	}
}
