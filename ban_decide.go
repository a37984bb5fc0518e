package weir

import (
	"context"
	"slices"
	"time"

	"github.com/weir-go/weir/internal/engine/algorithm"
	"github.com/weir-go/weir/internal/engine/ban"
)

// This file has decisions keep to bans. They read the process's own list, and not the store.

// mayMeetBans is false for claims whose limiters' names have no bans.
func mayMeetBans(claims []Claim) bool {
	for i := range claims {
		if claims[i].Limiter.bans.MayBeActive() {
			return true
		}
	}
	return false
}

// decideWithBans is [decideClaims] for claims that may be on banned keys.
func decideWithBans(ctx context.Context, claims []Claim, each []Decision, h *holder) (Decision, error) {
	var refusals []Decision // in step with claims, once one is banned
	for i := range claims {
		refusal, err := claims[i].checkBan(ctx)
		if err != nil {
			return Decision{}, err
		}
		if !refusal.Banned() {
			continue
		}
		if refusals == nil {
			refusals = make([]Decision, len(claims))
		}
		refusals[i] = refusal
	}
	if refusals == nil {
		return askStore(ctx, claims, each, h)
	}
	all, err := decideTheRest(ctx, claims, refusals, h)
	if err != nil {
		return Decision{}, err
	}
	copy(each, refusals)
	return all, nil
}

// decideTheRest fills in the decisions of the claims that are not banned, and returns the one on
// all claims. If a ban refuses that, only charges reach the store. Any other claim then gets a
// decision that is allowed, has no limit and is not charged.
func decideTheRest(ctx context.Context, claims []Claim, each []Decision, h *holder) (Decision, error) {
	refusal := longestBan(claims, each)
	unasked := Decision{Allowed: true, Remaining: MaxCount, at: refusal.at}
	var asked []Claim
	var indexes []int // of those in claims
	for i, claim := range claims {
		switch {
		case each[i].Banned():
		case refusal.Banned() && claim.Mode != Charge:
			each[i] = unasked
		default:
			asked = append(asked, claim)
			indexes = append(indexes, i)
		}
	}

	all := unasked
	if len(asked) > 0 {
		answers := make([]Decision, len(asked))
		var err error
		all, err = askStore(ctx, asked, answers, h)
		if err != nil {
			return Decision{}, err
		}
		for n, i := range indexes {
			each[i] = answers[n]
		}
	}
	if refusal.Banned() {
		return refusal, nil
	}
	return all, nil
}

// longestBan is the refusal with the longest wait, among the claims that can refuse the whole
// decision. If there is none, it is not banned, and has only the time of a shadow's refusal.
func longestBan(claims []Claim, refusals []Decision) Decision {
	var longest Decision
	for i, refusal := range refusals {
		longest.at = max(longest.at, refusal.at)
		if claims[i].Mode.canRefuse() && refusal.RetryAfter > longest.RetryAfter {
			longest = refusal
		}
	}
	return longest
}

// checkBan returns a refusal if the claim's key is banned, and otherwise the zero value.
func (c *Claim) checkBan(ctx context.Context) (Decision, error) {
	if c.Mode == Charge {
		return Decision{}, nil
	}
	l := c.Limiter
	r := l.bans.Find(c.Key)
	if r == nil {
		return Decision{}, nil
	}
	now, lag := l.bans.Now()
	if r.NeedsReset(now) {
		return Decision{}, l.tryToFinishLifting(ctx, c.Key)
	}
	if !r.InForce(now) {
		return Decision{}, nil
	}
	wait := algorithm.AddWait(time.Duration(min(r.RetryAt()-now, int64(Never-1))), lag)
	d := Decision{RetryAfter: wait, RefillAfter: wait, charge: banned, at: now, detail: &l.meterOfBan(r).detail}
	for _, m := range l.meters {
		if c.Cost > m.Params().Capacity {
			d.RetryAfter = Never
			d.detail = &m.detail
		}
	}
	return d, nil
}

// tryToFinishLifting fails only if ctx has ended. An outage must not fail a decision, and the
// decision's own call will show any other fault of the store's.
func (l *Limiter) tryToFinishLifting(ctx context.Context, key string) error {
	if err := l.finishLifting(ctx, key); err != nil {
		return ctx.Err()
	}
	return nil
}

// meterOfBan is the limit that a refusal names: one that caused the ban, if there is one.
func (l *Limiter) meterOfBan(r *ban.Record) *meter {
	i := slices.IndexFunc(l.meters, func(m *meter) bool { return causedBan(&m.Meter, r) })
	return l.meters[max(i, 0)]
}
