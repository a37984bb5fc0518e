package server

import (
	"context"
	"sync"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/rules"
)

const (
	sampleEvery       = 5 * time.Second
	samplesKept       = 12  // a minute
	samplesPerHalving = 120 // ten minutes, after which a key's refusals count half
)

// stats is what the admin page shows: the counts, and each rule's recent past.
type stats struct {
	admit.Counts
	source    rules.Source
	histories sync.Map // from a rule's name to its *history
}

// history is one rule's recent past.
type history struct {
	mu      sync.Mutex
	samples []sample // oldest first; never empty
	refused frequentKeys
}

// sample is a rule's counts at one time.
type sample struct {
	at     time.Time
	counts [admit.CountedResults]int64
}

func newStats(source rules.Source) *stats {
	s := &stats{source: source}
	s.OnRefusal = s.noteRefusal
	s.sampleAll()
	return s
}

func (s *stats) history(rule string) *history {
	h, ok := s.histories.Load(rule)
	if !ok {
		h, _ = s.histories.LoadOrStore(rule, &history{samples: []sample{{at: time.Now()}}, refused: frequentKeys{}})
	}
	return h.(*history)
}

func (s *stats) noteRefusal(c *weir.Claim) {
	rule, err := s.source.Current().Rule(c.Limiter.Name())
	if err != nil {
		return // a reload has just removed it
	}
	h := s.history(rule.Name)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refused.add(c.Key, rule)
}

func (s *stats) keepSampling(ctx context.Context) {
	ticker := time.NewTicker(sampleEvery)
	for taken := 1; ; taken++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.sampleAll()
		if taken%samplesPerHalving == 0 {
			s.halveRefusals()
		}
	}
}

func (s *stats) sample(rule string) sample { return sample{at: time.Now(), counts: s.Of(rule)} }

// sampleAll also forgets the rules that are gone.
func (s *stats) sampleAll() {
	set := s.source.Current()
	for name := range s.histories.Range {
		if !set.Has(name.(string)) {
			s.histories.Delete(name)
			s.Forget(name.(string))
		}
	}
	for _, rule := range set.Rules() {
		h := s.history(rule.Name)
		h.mu.Lock()
		oldestKept := max(len(h.samples)-samplesKept, 0)
		h.samples = append(h.samples[oldestKept:], s.sample(rule.Name))
		h.mu.Unlock()
	}
}

func (s *stats) halveRefusals() {
	for _, rule := range s.source.Current().Rules() {
		h := s.history(rule.Name)
		h.mu.Lock()
		h.refused.reduce(func(count int64) int64 { return count / 2 })
		h.mu.Unlock()
	}
}

// figure is how often a rule has had one result.
type figure struct {
	Rate  float64 // per second, over about the last minute
	Total int64
}

// recent is a rule's figures by result, and the keys that it has refused most.
func (s *stats) recent(rule string) (figures [admit.CountedResults]figure, most []frequentKey) {
	const shown = 10
	h := s.history(rule)
	h.mu.Lock()
	defer h.mu.Unlock()
	then := h.samples[0]
	now := s.sample(rule)
	seconds := max(now.at.Sub(then.at).Seconds(), 1)
	for result, total := range now.counts {
		figures[result] = figure{Rate: float64(total-then.counts[result]) / seconds, Total: total}
	}
	return figures, h.refused.top(shown)
}
