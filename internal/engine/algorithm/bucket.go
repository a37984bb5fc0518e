package algorithm

import "time"

// NewBucket returns the parameters of a token bucket or, with queue, a leaky one.
func NewBucket(count int64, period time.Duration, burst int64, queue bool) Params {
	p := newParams(KindBucket, count, burst, period)
	p.Queue = queue
	p.emptyDebt = mul(burst, p.Period)
	p.throttleDebt = shorten(mul(max(burst-1, 0), p.Period).float())
	return p
}

// Bucket is the state of a token bucket or a leaky bucket.
//
// Its debt is the tokens in use × the period. Each nanosecond then repays exactly count of
// the debt, and nothing is rounded. Under 3/s, one token is a debt of 1,000,000,000, and
// after 0.1 s a debt of 700,000,000 is left. A bucket is in one of three states:
//
//	full       debt = 0; it equals a fresh one
//	refilling  0 < debt ≤ burst × period
//	overdrawn  debt > burst × period, after a forced cost or under a lower burst
//
// It stores its rate, which is the count of its last step, and its scaled expiry, which is
// the time when it is full again × the rate. The invariant is that, at any time since that step,
//
//	debt = max(scaledExpiry − time × rate, 0)
//
// so refilling needs no write. The layout of the bytes is in bucket_packing.go.
type Bucket [20]byte

// Step passes a cost when the bucket holds that many tokens:
//
//	debt + cost × period ≤ burst × period
//
// The token that is being refilled counts as used. Under 1/s burst 10, a debt of 2.25 tokens
// leaves 7, and there are 8 after 0.25 s.
//
// The step is one function for speed: a helper for Remaining adds about 20 instructions to 170.
func (s *Bucket) Step(p *Params, now, cost int64, mode Mode) (v Verdict) {
	if p.Count == 0 {
		return Verdict{RetryAfter: Never}
	}
	scaledExpiry, rate := s.unpack()
	debt := scaledExpiry.sub(mul(now, rate)) // sub stops at 0, which is a full bucket
	if rate != p.Count && !debt.isZero() {
		// A new count keeps the debt and changes the rate, whatever the verdict.
		s.pack(mul(now, p.Count).add(debt), p.Count, p.throttleDebt)
	}

	debtWithCost := debt.add(mul(cost, p.Period))
	fits := !p.emptyDebt.less(debtWithCost)
	if p.Queue && fits {
		v.Delay = time.Duration(debt.divCeil(p.Count))
	}
	pending := cost // what has not been recorded, and so what RetryAfter is for
	if mode.records(fits) {
		if !fits {
			debtWithCost = debtWithCost.min(mul(MaxUsed, p.Period))
		}
		debt = debtWithCost
		pending = 0
		s.pack(mul(now, p.Count).add(debt), p.Count, p.throttleDebt)
	}

	v.Remaining = p.Capacity
	if !debt.isZero() {
		// Dividing debt − 1 leaves the token being refilled a debt of 1 to period, and never 0.
		otherTokens, rest := debt.sub(wide{lo: 1}).divMod(p.Period)
		v.Remaining = p.Capacity - otherTokens - 1
		toNextToken := wide{lo: uint64(rest + 1)}
		if v.Remaining < 0 {
			toNextToken = toNextToken.add(mul(-v.Remaining, p.Period))
			v.Remaining = 0
		}
		v.RefillAfter = time.Duration(toNextToken.divCeil(p.Count))
	}
	switch {
	case fits:
	case pending > p.Capacity:
		v.RetryAfter = Never
	case pending == v.Remaining+1:
		// The usual refusal is one token short, and that wait is known without a division.
		v.RetryAfter = v.RefillAfter
		s.refreshThrottleDebt(p.throttleDebt)
	default:
		v.RetryAfter = time.Duration(debtWithCost.sub(p.emptyDebt).divCeil(p.Count))
	}
	return v
}

// Refund gives back up to amount of a cost. The step that recorded the cost ran at the
// time at, and answered then.
//
// It gives back no more than is still unpaid of the debt which that step left. Had the cost
// been smaller, the bucket would have filled sooner and the rest would have overflowed. Under
// 10/s, if a step left 400 tokens in use, then 30 s later at most 100 can be given back.
//
// A leaky bucket gives back only from the tail of its queue, because later places have been
// promised.
func (s *Bucket) Refund(p *Params, now, amount, at int64, then Verdict) {
	scaledExpiry, rate := s.unpack()
	scaledNow := mul(now, rate)
	debt := scaledExpiry.sub(scaledNow)
	if debt.isZero() {
		return
	}

	// The verdict tells when the next token was due, and how many more were in use.
	scaledNextToken := mul(at, rate).add(mul(int64(then.RefillAfter), rate))
	otherTokens := max(p.Capacity-then.Remaining-1, 0)
	scaledExpiryThen := scaledNextToken.add(mul(otherTokens, p.Period))
	if p.Queue && scaledExpiryThen.less(scaledExpiry) {
		return
	}

	unpaid := scaledExpiryThen.sub(scaledNow)
	refund := mul(amount, p.Period).min(unpaid).min(debt)
	s.pack(scaledExpiry.sub(refund), rate, p.throttleDebt)
}

// Expiry is when the bucket is full again.
func (s Bucket) Expiry() int64 {
	scaledExpiry, rate := s.unpack()
	if rate == 0 {
		return 0
	}
	return scaledExpiry.divCeil(rate)
}
