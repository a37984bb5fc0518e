package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/accesslog"
	"github.com/weir-go/weir/cmd/weir/internal/explain"
	"github.com/weir-go/weir/internal/roundup"
)

// Report is the result of a replay. Its keys are masked where they may be secrets.
type Report struct {
	Requests     int64    `json:"requests"`
	Skipped      int64    `json:"skipped"`
	Clients      int64    `json:"clients"`
	Allowed      int64    `json:"allowed"`
	Refused      int64    `json:"refused"`
	FirstRefusal *Refusal `json:"first_refusal"`

	From            time.Time                `json:"from"`
	To              time.Time                `json:"to"`
	Formats         []string                 `json:"formats"`
	SkippedByReason map[accesslog.Skip]int64 `json:"skipped_by_reason,omitempty"`
	FirstSkipped    *Skipped                 `json:"first_skipped,omitempty"`
	Rules           []RuleReport             `json:"rules,omitempty"`
	Comparison      []Comparison             `json:"comparison,omitempty"`
	Suggestions     []Suggestion             `json:"suggestions,omitempty"`
	RuleFile        string                   `json:"rule_file,omitempty"`
	Notes           []string                 `json:"notes,omitempty"`

	timeline timeline
}

// RuleReport is one rule's part. A request that it had room for, and that another
// rule refused, is neither allowed nor refused here.
type RuleReport struct {
	Name            string       `json:"name"`
	Shadow          bool         `json:"shadow"`
	Limits          []weir.Limit `json:"limits"`
	Requests        int64        `json:"requests"`
	Allowed         int64        `json:"allowed"`
	Refused         int64        `json:"refused"`
	Clients         int64        `json:"clients"`
	ClientsAffected int64        `json:"clients_affected"`
	FirstRefusal    *Refusal     `json:"first_refusal"`
	PeakWindow      string       `json:"peak_window"`
	MostRefused     []Client     `json:"most_refused"`
	Queue           *Queue       `json:"queue,omitempty"`

	peaks []int64 // of every client
}

// Refusal places a refused request.
type Refusal struct {
	Time  time.Time  `json:"time"`
	Key   string     `json:"key"`
	File  string     `json:"file"`
	Line  int64      `json:"line"`
	Rule  string     `json:"rule"`
	Limit weir.Limit `json:"limit"`
}

// Skipped places a line that was left out.
type Skipped struct {
	File   string         `json:"file"`
	Line   int64          `json:"line"`
	Reason accesslog.Skip `json:"reason"`
	Text   string         `json:"text"`
}

// Client is one key's totals. Peak is the most that it asked for in any window.
type Client struct {
	Key      string `json:"key"`
	Requests int64  `json:"requests"`
	Refused  int64  `json:"refused"`
	Peak     int64  `json:"peak"`
}

// Queue is the delays of a leaky bucket. The mean is over the requests that waited.
type Queue struct {
	Delayed   int64 `json:"delayed"`
	MeanMS    int64 `json:"mean_delay_ms"`
	LongestMS int64 `json:"longest_delay_ms"`
}

func (r *Report) count(file, format string, tally accesslog.Tally) error {
	var unreadable int64
	for reason, n := range tally.Skipped {
		if r.SkippedByReason == nil {
			r.SkippedByReason = map[accesslog.Skip]int64{}
		}
		r.SkippedByReason[reason] += n
		if r.Skipped += n; reason != accesslog.NoRequest {
			unreadable += n
		}
	}
	r.Requests += tally.Requests
	if !slices.Contains(r.Formats, format) {
		r.Formats = append(r.Formats, format)
	}
	first := tally.First
	if first.Line > 0 && r.FirstSkipped == nil {
		r.FirstSkipped = &Skipped{file, first.Line, first.Reason, explain.Redact(first.Text)}
	}
	if unreadable > tally.Requests {
		return fmt.Errorf("read as %s, it has %s and %s, the first at line %d (%s): %q; check --format, --field and --cost", format,
			explain.Count(tally.Requests, "request"), explain.Count(unreadable, "unreadable line"), first.Line, string(first.Reason), explain.Redact(first.Text))
	}
	return nil
}

func (a *audit) summarise(ctx context.Context, o *outcome, subjects []subjectTally) error {
	most := a.mostRefused(subjects)
	peaks, err := a.rulePeaks(ctx, slices.Concat(most...))
	if err != nil {
		return err
	}
	r, registry := a.report, a.registry
	r.Allowed, r.Refused, r.From, r.To, r.timeline = r.Requests-o.refused, o.refused, utc(a.first), utc(a.last), o.timeline
	if r.Clients = registry.clients; a.ByKey {
		r.Clients = int64(len(subjects))
	}
	r.Rules = make([]RuleReport, len(registry.rules))
	for s, tally := range subjects {
		rule := &r.Rules[registry.ruleOf(uint32(s))]
		rule.Clients, rule.Requests, rule.Refused = rule.Clients+1, rule.Requests+tally.requests, rule.Refused+tally.refused
		rule.ClientsAffected += min(tally.refused, 1)
		if a.AllPeaks {
			rule.peaks = append(rule.peaks, peaks.of[s].peak)
		}
	}
	var first *refusal
	for i, rule := range registry.rules {
		report, tally := &r.Rules[i], o.rules[i]
		report.Name, report.Shadow, report.Limits = rule.Name, rule.Shadow, registry.limitsOf(i)
		report.Allowed, report.PeakWindow = tally.allowed, explain.Span(peaks.windows[i].length)
		if report.FirstRefusal = a.place(tally.first); !rule.Shadow {
			first = earlier(first, tally.first)
		}
		if tally.delayed > 0 {
			mean := time.Duration(tally.delay / float64(tally.delayed))
			report.Queue = &Queue{tally.delayed, roundup.Millis(mean), roundup.Millis(tally.longest)}
		}
		report.MostRefused = []Client{}
		for _, s := range most[i] {
			report.MostRefused = append(report.MostRefused, Client{registry.show(s), subjects[s].requests, subjects[s].refused, peaks.of[s].peak})
		}
	}
	r.FirstRefusal = a.place(first)
	return nil
}

// mostRefused has the ten subjects of each rule that were refused most.
func (a *audit) mostRefused(subjects []subjectTally) [][]uint32 {
	const shown = 10
	most := make([][]uint32, len(a.registry.rules))
	order := func(x, y uint32) int {
		if order := cmp.Compare(subjects[y].refused, subjects[x].refused); order != 0 {
			return order
		}
		return cmp.Compare(a.registry.subjects[x].key, a.registry.subjects[y].key)
	}
	for s, tally := range subjects {
		if tally.refused > 0 {
			top := &most[a.registry.ruleOf(uint32(s))]
			i, _ := slices.BinarySearchFunc(*top, uint32(s), order)
			*top = slices.Insert(*top, i, uint32(s))[:min(len(*top)+1, shown)]
		}
	}
	return most
}

func (a *audit) place(r *refusal) *Refusal {
	if r == nil {
		return nil
	}
	return &Refusal{utc(r.time), a.registry.show(r.subject), a.Inputs[r.file()].Name, r.line(), a.registry.rules[a.registry.ruleOf(r.subject)].Name, r.limit}
}
