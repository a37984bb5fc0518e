package audit

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/explain"
	"github.com/weir-go/weir/internal/engine/algorithm"
	"github.com/weir-go/weir/rules"
)

// Suggestion is the smallest limits that each leave a share of the clients untouched.
type Suggestion struct {
	Untouched float64 `json:"untouched_percent"`
	Alone     []Trial `json:"alone"` // per second, minute and hour
	Together  Trial   `json:"together"`
}

// perMille are the shares of the clients to leave untouched. The rule file uses the second.
var perMille = []int{990, 999, 1000}

func (a *audit) suggest(ctx context.Context) error {
	suggestions := make([]Suggestion, len(perMille))
	tried := map[string]Trial{}
	atRisk := map[weir.Limit]bitset{}
	try := func(limits ...weir.Limit) (trial Trial, err error) {
		trial, known := tried[fmt.Sprint(limits)]
		if !known {
			subjects := newBitset(len(a.registry.subjects))
			for _, limit := range limits {
				for i, word := range atRisk[limit] {
					subjects[i] |= word
				}
			}
			trial, err = a.try(ctx, limits, subjects, nil)
			tried[fmt.Sprint(limits)] = trial
		}
		return trial, err
	}
	for _, period := range []time.Duration{time.Second, time.Minute, time.Hour} {
		counts, above, err := a.smallestCounts(ctx, period)
		if err != nil {
			return err
		}
		for i, count := range counts {
			limit := weir.SlidingWindow(count, period)
			atRisk[limit] = above[i]
			trial, err := try(limit)
			if err != nil {
				return err
			}
			suggestions[i].Alone = append(suggestions[i].Alone, trial)
		}
	}
	for i := range suggestions {
		s := &suggestions[i]
		var limits []weir.Limit
		for _, alone := range s.Alone {
			limits = append(limits, alone.Limits...)
		}
		var err error
		if s.Together, err = try(limits...); err != nil {
			return err
		}
		s.Untouched = float64(perMille[i]) / 10
	}
	a.report.Suggestions = suggestions
	var file strings.Builder
	a.writeRuleFile(&file)
	a.report.RuleFile = file.String()
	return nil
}

// smallestCounts has a count for each share, and the subjects whose peaks are above it.
// The others are untouched. Past 120, a peak is as a sliding-window rounds times.
func (a *audit) smallestCounts(ctx context.Context, period time.Duration) (counts []int64, above []bitset, err error) {
	counts, above = make([]int64, len(perMille)), make([]bitset, len(perMille))
	for _, coarse := range []bool{false, true} {
		p := newPeaks(a, []window{{period, coarse}})
		if err := parallel(ctx, a.tapes, func(ctx context.Context, t *tape) error { return p.measure(ctx, t, nil) }); err != nil {
			return nil, nil, err
		}
		sorted := make([]int64, len(p.of))
		for i, s := range p.of {
			sorted[i] = s.peak
		}
		slices.Sort(sorted)
		for i, share := range perMille {
			if !coarse || counts[i] > algorithm.WindowGrains {
				counts[i] = min(max(sorted[(len(sorted)*share+999)/1000-1], 1), weir.MaxCount)
				above[i] = p.above(counts[i])
			}
		}
		if slices.Max(counts) <= algorithm.WindowGrains {
			break
		}
	}
	return counts, above, nil
}

// SuggestionTable starts with its headings.
func (r *Report) SuggestionTable() [][]string {
	rows := [][]string{{"Clients untouched", "limit", "refused", "of all requests", "clients affected"}}
	for _, s := range r.Suggestions {
		for i, t := range append(slices.Clone(s.Alone), s.Together) {
			share, limits := s.share(), explain.List(t.Limits, ", ")
			if i == len(s.Alone) {
				share, limits = "", "all three together"
			}
			rows = append(rows, []string{share, limits, humanize.Comma(t.Refused), explain.Percent(t.Refused, r.Requests), humanize.Comma(t.ClientsAffected)})
		}
	}
	return rows
}

func (s *Suggestion) share() string { return strconv.FormatFloat(s.Untouched, 'f', -1, 64) + "%" }

func (a *audit) writeRuleFile(w io.Writer) {
	if trusted := a.Rules.TrustedProxies(); len(trusted) > 0 {
		fmt.Fprintf(w, "trusted_proxies: [\"%s\"]\n", explain.List(trusted, `", "`))
	}
	fmt.Fprintf(w, "rules:\n  - name: %s\n", rules.DefaultName)
	switch key := a.registry.rules[0].Key; {
	case len(key) == 0 || key[0].From == rules.FromAddress && !a.hasClients:
		fmt.Fprintln(w, "    key: none")
	case key[0].From == rules.FromField && strings.ContainsFunc(key[0].Name, func(r rune) bool { return r > unicode.MaxASCII }):
		fmt.Fprintf(w, "    key: header:X-Key # change this to wherever a live request has the field %q\n", key[0].Name)
	case key[0].From == rules.FromField:
		fmt.Fprintf(w, "    key: header:%s # or wherever a live request has this field\n", strings.Map(headerRune, key[0].Name))
	default:
		fmt.Fprintf(w, "    key: %s\n", key[0])
	}
	for i, s := range a.report.Suggestions {
		comment := "# "
		if i == 1 {
			comment = ""
		}
		fmt.Fprintf(w, "    %slimits: [%s] # each leaves %s untouched; together they refuse %s of %s\n", comment, explain.List(s.Together.Limits, ", "),
			s.share(), explain.Count(s.Together.Refused, "request"), explain.Count(s.Together.ClientsAffected, "client"))
	}
	if len(a.Cost) > 0 {
		fmt.Fprintln(w, "    # These count cost, not requests: replay them with the same --cost.")
	}
}

// headerRune keeps what the audit goes by when it looks for a header's column.
func headerRune(r rune) rune {
	if r >= '0' && r <= '9' || r|0x20 >= 'a' && r|0x20 <= 'z' {
		return r
	}
	return '-'
}
