package audit

import (
	"context"
	"sync"

	"github.com/weir-go/weir"
)

// Trial is what some limits would do in the place of the rule's.
type Trial struct {
	Limits          []weir.Limit `json:"limits"`
	Allowed         int64        `json:"allowed"`
	Refused         int64        `json:"refused"`
	ClientsAffected int64        `json:"clients_affected"`
}

// try replays a set of one rule under other limits. atRisk is the player's. If after is
// set, it is called for each tape with the events that were allowed.
func (a *audit) try(ctx context.Context, limits []weir.Limit, atRisk bitset, after func(context.Context, *tape, bitset) error) (Trial, error) {
	var mu sync.Mutex
	trial, affected := Trial{Limits: limits}, make([]bool, len(a.registry.subjects))
	err := parallel(ctx, a.tapes, func(ctx context.Context, t *tape) error {
		p := a.newPlayer(limits...)
		p.atRisk = atRisk
		allowed, refused, err := p.verdicts(ctx, t, affected)
		mu.Lock()
		trial.Refused += refused
		mu.Unlock()
		if err != nil || after == nil {
			return err
		}
		return after(ctx, t, allowed)
	})
	trial.Allowed = a.report.Requests - trial.Refused
	for _, is := range affected {
		if is {
			trial.ClientsAffected++
		}
	}
	return trial, err
}

// verdicts marks the subjects that were refused in affected, unless that is nil.
func (p *player) verdicts(ctx context.Context, t *tape, affected []bool) (allowed bitset, refused int64, err error) {
	allowed, i := newBitset(t.len), 0
	err = p.play(ctx, t, func(_ *event, claims []claim, d *weir.Decision) error {
		if d.Allowed {
			allowed.set(i)
		} else if refused++; affected != nil {
			affected[claims[0].subject] = true
		}
		i++
		return nil
	})
	return allowed, refused, err
}
