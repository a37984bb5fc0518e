package audit

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir-go/weir/cmd/weir/internal/explain"
)

// WriteText writes the report for a terminal.
func (r *Report) WriteText(w io.Writer) {
	if r.Suggestions != nil { // all but the rules are comments, so that the whole is a rule file
		fmt.Fprintln(w, "#", r.Overview())
		r.WriteRemarks(w, "# ")
		fmt.Fprintln(w, "#")
		writeTable(w, "# ", r.SuggestionTable())
		fmt.Fprint(w, "\n", r.RuleFile)
		return
	}
	fmt.Fprintln(w, r.Overview())
	r.WriteRemarks(w, "")
	if r.Comparison != nil {
		fmt.Fprintln(w)
		writeTable(w, "", r.ComparisonTable())
		return
	}
	if len(r.Rules) > 1 {
		fmt.Fprintln(w, totals(r.Allowed, r.Refused, r.Requests))
		if r.FirstRefusal != nil {
			fmt.Fprintf(w, "First refusal: %v, of rule %s\n", r.FirstRefusal, explain.Text(r.FirstRefusal.Rule))
		}
	}
	for _, shadow := range []bool{false, true} {
		for i := range r.Rules {
			if r.Rules[i].Shadow == shadow {
				r.Rules[i].writeText(w)
			}
		}
	}
}

// Overview is one line on the traffic.
func (r *Report) Overview() string {
	return fmt.Sprintf("%s from %s, %s to %s (%s)", explain.Count(r.Requests, "request"), explain.Count(r.Clients, "client"),
		r.From.Format(time.RFC3339), r.To.Format(time.RFC3339), strings.Join(r.Formats, ", "))
}

// Remarks say what was left out, and how far the figures can be trusted. A line
// of the log is quoted only if asked for: a page is passed on, and a line may hold anything.
func (r *Report) Remarks(quote bool) (lines []string) {
	if s := r.FirstSkipped; s != nil {
		var reasons []string
		for _, reason := range slices.Sorted(maps.Keys(r.SkippedByReason)) {
			reasons = append(reasons, fmt.Sprintf("%s %s", humanize.Comma(r.SkippedByReason[reason]), reason))
		}
		lines = append(lines, fmt.Sprintf("%s skipped: %s. See %s:%d (%s)",
			explain.Count(r.Skipped, "line"), strings.Join(reasons, ", "), explain.Text(s.File), s.Line, s.Reason))
		if quote {
			lines[0] += fmt.Sprintf(": %q", s.Text)
		}
	}
	return append(lines, r.Notes...)
}

// WriteRemarks writes each remark after a prefix.
func (r *Report) WriteRemarks(w io.Writer, prefix string) {
	for _, line := range r.Remarks(true) {
		fmt.Fprintln(w, prefix+line)
	}
}

func totals(allowed, refused, requests int64) string {
	return fmt.Sprintf("%s allowed, %s refused (%s)", humanize.Comma(allowed), humanize.Comma(refused), explain.Percent(refused, requests))
}

func (f *Refusal) String() string {
	return fmt.Sprintf("%s, %s, %s:%d, by %v", f.Time.Format(time.RFC3339Nano), explain.Text(f.Key), explain.Text(f.File), f.Line, f.Limit)
}

// Title names the rule and its limits.
func (r *RuleReport) Title() string {
	title := fmt.Sprintf("Rule %s: %s", explain.Text(r.Name), explain.List(r.Limits, ", "))
	if r.Shadow {
		return "Shadow r" + title[1:] + " (what it would do if enforced)"
	}
	return title
}

// Findings are the rule's figures, a line each.
func (r *RuleReport) Findings() []string {
	lines := []string{fmt.Sprintf("%s; %s of %s affected",
		totals(r.Allowed, r.Refused, r.Requests), humanize.Comma(r.ClientsAffected), explain.Count(r.Clients, "client"))}
	if q := r.Queue; q != nil {
		lines = append(lines, fmt.Sprintf("%s waited in the queue: %v on average, and %v at the most",
			explain.Count(q.Delayed, "request"), time.Duration(q.MeanMS)*time.Millisecond, time.Duration(q.LongestMS)*time.Millisecond))
	}
	if r.FirstRefusal != nil {
		lines = append(lines, fmt.Sprintf("First refusal: %v", r.FirstRefusal))
	}
	return lines
}

func (r *RuleReport) writeText(w io.Writer) {
	fmt.Fprintf(w, "\n%s\n  %s\n", r.Title(), strings.Join(r.Findings(), "\n  "))
	if len(r.MostRefused) > 0 {
		writeTable(w, "  ", r.ClientTable())
	}
}

// ClientTable starts with its headings.
func (r *RuleReport) ClientTable() [][]string {
	rows := [][]string{{"Refused most", "refused", "requests", "peak in any " + r.PeakWindow}}
	for _, c := range r.MostRefused {
		rows = append(rows, []string{explain.Text(c.Key), humanize.Comma(c.Refused), humanize.Comma(c.Requests), humanize.Comma(c.Peak)})
	}
	return rows
}

func writeTable(w io.Writer, prefix string, rows [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, prefix+strings.Join(row, "\t"))
	}
	_ = table.Flush() // the caller's writer keeps the error
}
