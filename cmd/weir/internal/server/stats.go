package server

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/rules"
)

// outcome is what a rule made of a request. One that it had room for, and another
// rule refused, has none.
type outcome int

const (
	allowed outcome = iota
	refused
	shadowRefused
	outcomes
)

const (
	sampleEvery = 5 * time.Second
	samplesKept = 12 // a minute
)

// stats counts by the rule's name, so that counts outlive a reload.
type stats struct {
	source           rules.Source
	byRule           sync.Map // name to *ruleStats
	degraded, errors atomic.Int64
}

type ruleStats struct {
	counts [outcomes]atomic.Int64

	mu      sync.Mutex
	samples []sample
	most    map[uint64]*refusedKey // by the key's hash
}

type sample struct {
	at     time.Time
	counts [outcomes]int64
}

type refusedKey struct {
	Key   string // as it may be shown
	Count int64
}

func newStats(source rules.Source) *stats {
	s := &stats{source: source}
	s.sample()
	return s
}

func (s *stats) rule(name string) *ruleStats {
	known, ok := s.byRule.Load(name)
	if !ok {
		known, _ = s.byRule.LoadOrStore(name, &ruleStats{samples: []sample{{at: time.Now()}}, most: map[uint64]*refusedKey{}})
	}
	return known.(*ruleStats)
}

func (s *stats) observe(_ context.Context, claims []weir.Claim, each []weir.Decision, all weir.Decision) {
	if all.Degraded {
		s.degraded.Add(1)
	}
	for i := range claims {
		c := &claims[i]
		r := s.rule(c.Limiter.Name())
		switch {
		case each[i].Allowed && all.Allowed:
			r.counts[allowed].Add(1)
		case each[i].Allowed:
		case c.Mode == weir.Shadow:
			r.counts[shadowRefused].Add(1)
			r.noteRefusal(c, s.source)
		default:
			r.counts[refused].Add(1)
			r.noteRefusal(c, s.source)
		}
	}
}

var keySeed = maphash.MakeSeed()

// noteRefusal keeps the frequent keys in bounded space, by the method of Misra and
// Gries: a new key that finds no room costs every kept key one count instead.
func (r *ruleStats) noteRefusal(c *weir.Claim, source rules.Source) {
	const kept, longestShown = 100, 120
	hash := maphash.String(keySeed, c.Key)
	r.mu.Lock()
	defer r.mu.Unlock()
	if k := r.most[hash]; k != nil {
		k.Count++
	} else if len(r.most) == kept {
		r.reduce(func(n int64) int64 { return n - 1 })
	} else if rule, err := source.Current().Rule(c.Limiter.Name()); err == nil {
		r.most[hash] = &refusedKey{shorten(rule.ShowKey(c.Key), longestShown), 1}
	}
}

func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return string([]byte(text)) // a copy, which keeps no request alive
}

// reduce needs r.mu.
func (r *ruleStats) reduce(to func(int64) int64) {
	for hash, k := range r.most {
		if k.Count = to(k.Count); k.Count == 0 {
			delete(r.most, hash)
		}
	}
}

func (r *ruleStats) now() (s sample) {
	s.at = time.Now()
	for o := range outcomes {
		s.counts[o] = r.counts[o].Load()
	}
	return s
}

func (s *stats) keepSampling(ctx context.Context) {
	const samplesPerHalving = 10 * samplesKept
	for ticker, n := time.NewTicker(sampleEvery), 1; ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.sample()
		for _, r := range s.byRule.Range {
			if r := r.(*ruleStats); n%samplesPerHalving == 0 {
				r.mu.Lock()
				r.reduce(func(n int64) int64 { return n / 2 })
				r.mu.Unlock()
			}
		}
	}
}

// sample also forgets the rules that are gone.
func (s *stats) sample() {
	set := s.source.Current()
	for name := range s.byRule.Range {
		if _, err := set.Rule(name.(string)); err != nil {
			s.byRule.Delete(name)
		}
	}
	for _, rule := range set.Rules() {
		r := s.rule(rule.Name)
		r.mu.Lock()
		r.samples = append(r.samples[max(len(r.samples)-samplesKept, 0):], r.now())
		r.mu.Unlock()
	}
}

// recent is each outcome per second over about the last minute, and the keys refused most.
func (r *ruleStats) recent() (rates [outcomes]float64, most []refusedKey) {
	const shown = 10
	r.mu.Lock()
	defer r.mu.Unlock()
	then, now := r.samples[0], r.now()
	for o := range outcomes {
		rates[o] = float64(now.counts[o]-then.counts[o]) / max(now.at.Sub(then.at).Seconds(), 1)
	}
	for _, k := range r.most {
		most = append(most, *k)
	}
	slices.SortFunc(most, func(a, b refusedKey) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Key, b.Key)) })
	return rates, most[:min(len(most), shown)]
}
