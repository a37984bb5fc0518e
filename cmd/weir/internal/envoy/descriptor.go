package envoy

import (
	"context"
	"errors"
	"math"

	commonpb "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"

	"github.com/weir-go/weir"
)

// Envoy sends a number of hits in two cases, and the calls look alike. One asks whether a
// weighted request may pass, and if it is refused it should charge nothing. The other
// reports what a finished stream has used, and must be recorded whatever the verdict.
//
// With a unit and a count, all hits are recorded, as in envoyproxy/ratelimit. Weir's own
// limits serve both cases by counting twice. The limit itself holds the hits that were
// allowed, and decides the calls that state several. Its tally also holds those that may have
// been reports, and decides the checks that come before a stream, which ask for 0 or 1.

// callKind is what a descriptor of a request asks for.
type callKind uint8

const (
	plainCall      callKind = iota // it asks for one hit
	zeroCheck                      // it asks whether reports have overdrawn the limit
	certainWeight                  // it asks for several hits
	weightOrReport                 // it states several hits, for either purpose
	certainReport                  // its hits are to be recorded in any case
	negativeCall                   // it gives hits back
)

// descriptor is one of a request's, on its way to a status.
type descriptor struct {
	match
	kind callKind
	hits int64

	claim, tallyClaim       weir.Claim // each has no limiter if it is not made
	decision, tallyDecision weir.Decision
	over                    bool
}

func (d *descriptor) metered() bool { return d.claim.Limiter == d.limit.meter }

// readHits sets the kind and the hits.
func (d *descriptor) readHits(pb *commonpb.RateLimitDescriptor, requestHits uint32) {
	d.hits = int64(max(requestHits, 1))
	stated := pb.GetHitsAddend() != nil
	if stated {
		d.hits = int64(min(pb.HitsAddend.Value, math.MaxInt64))
	}
	d.kind = d.kindOf(stated, pb.GetIsNegativeHits())
	if d.isCheck() && !d.limit.isChecked.Load() {
		d.limit.isChecked.Store(true)
	}
}

func (d *descriptor) kindOf(statedOnDescriptor, negative bool) callKind {
	switch {
	case negative:
		return negativeCall
	case d.hits == 0:
		return zeroCheck
	case d.hits == 1 && (!statedOnDescriptor || d.limit.hits != reports):
		return plainCall
	case d.limit.hits == reports:
		return certainReport
	case d.limit.hits == weights:
		return certainWeight
	case d.hits > d.limit.capacity: // no request can weigh that much
		return certainReport
	case !statedOnDescriptor && !d.limit.isChecked.Load(): // a report follows a check
		return certainWeight
	}
	return weightOrReport
}

func (d *descriptor) isCheck() bool { return d.kind == plainCall || d.kind == zeroCheck }

// makeClaims takes the mode in which the descriptor is asked, if it is: a shadow or a quota
// does not refuse on its own.
func (d *descriptor) makeClaims(asking weir.Mode) {
	d.claim = d.limit.limiter.Claim(d.key, d.hits)
	d.claim.Mode = weir.Charge
	tallyMode := weir.Charge
	switch d.kind {
	case plainCall:
		d.claim.Mode = asking
		tallyMode = asking
	case certainWeight:
		d.claim.Mode = asking
		tallyMode = weir.Shadow
	case weightOrReport:
		d.claim.Mode = asking
	case negativeCall:
		d.claim.Cost = 0 // giveBack needs a decision to settle
	}
	if d.claim.Mode == weir.Charge && d.limit.meter != nil {
		d.claim.Limiter = d.limit.meter
	}
	if d.limit.tally != nil {
		d.tallyClaim = weir.Claim{Limiter: d.limit.tally, Key: d.key, Cost: d.claim.Cost, Mode: tallyMode}
	}
}

// shown is the decision that the descriptor's status describes.
func (d *descriptor) shown() *weir.Decision {
	if !d.isCheck() || d.tallyClaim.Limiter == nil {
		return &d.decision
	}
	own, tally := &d.decision, &d.tallyDecision
	if tally.RetryAfter > own.RetryAfter || (own.Allowed && tally.Remaining < own.Remaining) {
		return tally
	}
	return own
}

func (d *descriptor) isOver() bool {
	if d.kind == negativeCall {
		return false
	}
	return !d.shown().Allowed || (d.metered() && d.decision.Remaining == 0)
}

// finish corrects the counts, once it is known whether the call as a whole is refused.
func (d *descriptor) finish(ctx context.Context, refused bool) error {
	if d.kind != negativeCall && !refused {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	err := errors.Join(d.giveBack(ctx, d.claim, &d.decision), d.giveBack(ctx, d.tallyClaim, &d.tallyDecision))
	if err == nil && d.kind == weightOrReport {
		err = d.catchUpTally(ctx)
	}
	return err
}

// giveBack returns negative hits, or those that a claim was charged in a call that quotas or
// a report then refused.
func (d *descriptor) giveBack(ctx context.Context, claim weir.Claim, decision *weir.Decision) (err error) {
	if claim.Limiter == nil {
		return nil
	}
	wasAsked := claim.Mode != weir.Charge && decision.Charged()
	if d.kind != negativeCall && !wasAsked {
		return nil
	}
	if err = claim.Limiter.Settle(ctx, *decision, d.key, d.hits, 0); err != nil {
		return err
	}
	*decision, err = claim.Limiter.Peek(ctx, d.key, 0)
	return err
}

// catchUpTally is for hits that did not fit the limit, and yet fit its tally. That tally is
// younger than the limit's usage, and has to be overdrawn by as much as the limit would be.
func (d *descriptor) catchUpTally(ctx context.Context) error {
	if d.decision.Allowed || !d.tallyDecision.Allowed || d.decision.Degraded {
		return nil
	}
	_, err := d.limit.tally.Charge(ctx, d.key, d.tallyDecision.Remaining+d.hits-d.decision.Remaining)
	return err
}
