package audit

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

// window is a span of time that slides over a subject's requests.
type window struct {
	length time.Duration
	coarse bool // with times rounded up, as a sliding-window of a large count rounds them
}

// peaks finds the most cost that each subject had within its rule's window.
type peaks struct {
	*audit
	windows  []window // by rule
	distinct []window
	of       []struct{ sum, peak int64 } // by subject
}

func newPeaks(a *audit, windows []window) *peaks {
	p := &peaks{audit: a, windows: windows, of: make([]struct{ sum, peak int64 }, len(a.registry.subjects))}
	for _, w := range windows {
		if !slices.Contains(p.distinct, w) {
			p.distinct = append(p.distinct, w)
		}
	}
	return p
}

// rulePeaks measures each rule over its shortest period: for all subjects if the
// config asks, and otherwise on the tapes of the given ones.
func (a *audit) rulePeaks(ctx context.Context, subjects []uint32) (*peaks, error) {
	windows := make([]window, len(a.registry.rules))
	for i := range windows {
		windows[i] = window{length: shortest(a.registry.limitsOf(i)).Period()}
	}
	p := newPeaks(a, windows)
	return p, parallel(ctx, a.tapes, func(ctx context.Context, t *tape) error {
		if !a.AllPeaks && !slices.ContainsFunc(subjects, func(s uint32) bool { return a.registry.tapeOf[s] == t.number }) {
			return nil
		}
		return p.measure(ctx, t, nil)
	})
}

// measure counts a tape's events or, given a set, those in it. A second cursor
// trails the first by one window, so even a month's takes no memory.
func (p *peaks) measure(ctx context.Context, t *tape, only bitset) error {
	for _, w := range p.distinct {
		params := algorithm.NewLog(weir.MaxCount, w.length, w.coarse)
		head, tail := t.cursor(ctx), t.cursor(ctx)
		for i, left := 0, 0; head.peek() != nil; i++ {
			e := head.peek()
			for old := tail.peek(); old != nil && params.ExpiryOf(old.time) <= e.time; old = tail.peek() {
				if only == nil || only.has(left) {
					p.count(old, w, -1)
				}
				tail.skip()
				left++
			}
			if only == nil || only.has(i) {
				p.count(e, w, 1)
			}
			head.skip()
		}
		if err := cmp.Or(head.err, tail.err); err != nil {
			return err
		}
	}
	return nil
}

func (p *peaks) count(e *event, w window, sign int64) {
	claims := p.registry.claimsOf(e.route)
	for i := range claims {
		if c := &claims[i]; len(p.distinct) == 1 || p.windows[p.registry.plans[c.plan].rule] == w {
			s := &p.of[c.subject]
			s.sum += sign * p.costOf(e, c)
			s.peak = max(s.peak, s.sum)
		}
	}
}

// above is the subjects whose peak is more than count.
func (p *peaks) above(count int64) bitset {
	subjects := newBitset(len(p.of))
	for i, s := range p.of {
		if s.peak > count {
			subjects.set(i)
		}
	}
	return subjects
}

// bitset holds positions on a tape, or subjects.
type bitset []uint64

func newBitset(n int) bitset    { return make(bitset, n/64+1) }
func (b bitset) set(i int)      { b[i/64] |= 1 << (i % 64) }
func (b bitset) has(i int) bool { return b[i/64]&(1<<(i%64)) != 0 }
