package audit

import (
	"context"
	"math/bits"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/explain"
)

// Comparison is one limit on its own.
type Comparison struct {
	Trial
	// WorstBurst is the most cost that one client got through in any span of the limit's period.
	WorstBurst int64 `json:"worst_burst"`
	// Disagreements are the decisions that differ from a sliding log's of the same count and period.
	Disagreements int64 `json:"disagreements"`
	// The memory of a key that was seen once, and of one that uses its whole limit.
	LeastBytes int64 `json:"least_bytes_per_key"`
	MostBytes  int64 `json:"most_bytes_per_key"`
}

// underEveryAlgorithm keeps a limit's rate and, for the buckets, its burst.
func underEveryAlgorithm(l weir.Limit) []weir.Limit {
	count, period := l.Count(), l.Period()
	fixed := weir.FixedWindow(count, period)
	if l.Algorithm() == weir.AlgorithmFixedWindow {
		fixed = l // which may follow a calendar
	}
	return []weir.Limit{
		weir.SlidingLog(count, period), weir.SlidingWindow(count, period), weir.SlidingCounter(count, period), fixed,
		weir.TokenBucket(count, period).WithBurst(l.Burst()), weir.LeakyBucket(count, period).WithBurst(l.Burst()),
	}
}

func (a *audit) compare(ctx context.Context) error {
	limits := a.Compare
	if len(limits) == 1 {
		limits = underEveryAlgorithm(limits[0])
	}
	exact := map[weir.Limit][]bitset{} // by tape
	for _, limit := range limits {
		log := weir.SlidingLog(limit.Count(), limit.Period())
		if exact[log] == nil {
			exact[log] = make([]bitset, manyTapes)
		}
		var disagreements atomic.Int64
		bursts := newPeaks(a, []window{{length: limit.Period()}})
		trial, err := a.try(ctx, []weir.Limit{limit}, nil, func(ctx context.Context, t *tape, allowed bitset) (err error) {
			reference := &exact[log][t.number]
			if limit == log {
				*reference = allowed
			} else if *reference == nil {
				if *reference, _, err = a.newPlayer(log).verdicts(ctx, t, nil); err != nil {
					return err
				}
			}
			for i, word := range allowed {
				disagreements.Add(int64(bits.OnesCount64(word ^ (*reference)[i])))
			}
			return bursts.measure(ctx, t, allowed)
		})
		if err != nil {
			return err
		}
		c := Comparison{Trial: trial, Disagreements: disagreements.Load()}
		for _, s := range bursts.of {
			c.WorstBurst = max(c.WorstBurst, s.peak)
		}
		c.LeastBytes, c.MostBytes = limit.BytesPerKey()
		a.report.Comparison = append(a.report.Comparison, c)
	}
	return nil
}

// ComparisonTable starts with its headings.
func (r *Report) ComparisonTable() [][]string {
	rows := [][]string{{"Limit", "allowed", "refused", "clients affected", "worst burst in a period", "unlike the exact log", "bytes a key"}}
	for _, c := range r.Comparison {
		limit, size := c.Limits[0], humanize.Comma(c.LeastBytes)
		if c.MostBytes > c.LeastBytes {
			size += " to " + humanize.Comma(c.MostBytes)
		}
		name := limit.String()
		if a := limit.Algorithm(); a == weir.AlgorithmSlidingWindow || a == weir.AlgorithmTokenBucket && limit.Count() > 0 { // the text leaves these out
			name += " " + string(a)
		}
		rows = append(rows, []string{name, humanize.Comma(c.Allowed), humanize.Comma(c.Refused), humanize.Comma(c.ClientsAffected),
			humanize.Comma(c.WorstBurst), explain.Percent(c.Disagreements, r.Requests), size})
	}
	return rows
}
