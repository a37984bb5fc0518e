package weir

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

// MaxClaims is the most claims that one decision may hold.
const MaxClaims = 256

// Claim asks a limiter for cost on a key.
type Claim struct {
	Limiter *Limiter
	Key     string
	Cost    int64
	Mode    Mode

	// MaxDelay, if positive, has a leaky bucket refuse the claim when the queue ahead
	// is a whole place longer than that. [WaitAll] and [Hold] keep to it exactly: they fail
	// at once if any limit of the claim would hold the caller up for longer.
	MaxDelay time.Duration
}

// Mode is the part that a claim plays in a decision.
type Mode uint8

const (
	// Enforce can refuse the decision, and is charged if the decision is allowed.
	Enforce Mode = iota
	// Peek can refuse the decision, and is never charged.
	Peek
	// Charge is always charged, and cannot hold other claims back. In a decision of
	// such claims alone, an overdraft shows as it does in [Limiter.Charge].
	Charge
	// Shadow has no effect on the decision. It is charged when it would have been
	// as the only shadow claim to be enforced. [AllowEach] shows its own verdict.
	Shadow
)

// canRefuse reports whether a claim that does not fit refuses the whole decision.
func (m Mode) canRefuse() bool { return m == Enforce || m == Peek }

// isCharged reports whether the cost is recorded, given whether the claim passes.
func (m Mode) isCharged(passes bool) bool { return m.op().Records(passes) }

func (m Mode) op() driver.Op {
	switch m {
	case Peek:
		return driver.OpPeek
	case Charge:
		return driver.OpCharge
	}
	return driver.OpTake
}

// stepMode is for any mode but Shadow. Their values agree with the step's, which saves the
// direct path a branch.
func (m Mode) stepMode() algorithm.Mode { return algorithm.Mode(m) }

// AllowAll charges every claim if all of them fit, and otherwise none. The
// limiters must share one store. Costs on the same key of one limiter are added.
func AllowAll(ctx context.Context, claims ...Claim) (Decision, error) {
	return AllowEach(ctx, claims, nil)
}

// AllowEach is [AllowAll], and also stores in each[i], unless each is nil, the
// decision of claims[i] on its own: whether it fitted, and what it has left.
func AllowEach(ctx context.Context, claims []Claim, each []Decision) (Decision, error) {
	if each != nil && len(each) < len(claims) {
		return Decision{}, tooLittleRoom(claims, each)
	}
	if len(claims) != 1 || claims[0].needsCall() {
		return decideClaims(ctx, claims, each, nil)
	}
	c := &claims[0]
	d := new(Decision)
	if each != nil {
		d = &each[0] // deciding into it saves a copy
		*d = Decision{}
	}
	err := c.Limiter.decide(ctx, c.Key, c.Cost, c.Mode, d)
	return *d, err
}

func tooLittleRoom(claims []Claim, each []Decision) error {
	return fmt.Errorf("weir: room for %d decisions is too little for %d claims", len(each), len(claims))
}

// needsCall reports whether a lone claim asks for more than [Limiter.decide] can do.
func (c *Claim) needsCall() bool {
	if c.Limiter == nil || c.Mode >= Shadow {
		return true
	}
	return c.MaxDelay > 0 && c.Limiter.queue != nil
}

func checkClaims(claims []Claim) error {
	if len(claims) > MaxClaims {
		return fmt.Errorf("weir: %d claims in one decision; the most is %d", len(claims), MaxClaims)
	}
	for i := range claims {
		c := &claims[i]
		switch {
		case c.Limiter.isZero():
			return errors.New("weir: a claim has no limiter; make it with New and Limiter.Claim")
		case c.Cost < 0:
			return fmt.Errorf("%w: got %d; use Settle to give cost back", ErrNegativeCost, c.Cost)
		case c.Mode > Shadow:
			return fmt.Errorf("weir: unknown claim mode %d", c.Mode)
		case i > 0 && c.Limiter.store != claims[0].Limiter.store:
			return fmt.Errorf("weir: limiters %q and %q have different stores, so they cannot be charged all or nothing; give them the same one",
				claims[0].Limiter.name, c.Limiter.name)
		}
	}
	return nil
}
