package audit

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/accesslog"
	"github.com/weir-go/weir/internal/explain"
)

// Report is the result of a replay.
type Report struct {
	Requests     int64    `json:"requests"`
	Skipped      int64    `json:"skipped"`
	Clients      int64    `json:"clients"`
	Allowed      int64    `json:"allowed"`
	Refused      int64    `json:"refused"`
	FirstRefusal *Refusal `json:"first_refusal"`
	FirstSkipped *Skipped `json:"first_skipped"`
	MostRefused  []Client `json:"most_refused"`
}

// Refusal places a refused request.
type Refusal struct {
	Time  time.Time  `json:"time"`
	Key   string     `json:"key"`
	File  string     `json:"file"`
	Line  int64      `json:"line"`
	Limit weir.Limit `json:"limit"`
}

// Skipped places a line that was left out.
type Skipped struct {
	File   string         `json:"file"`
	Line   int64          `json:"line"`
	Reason accesslog.Skip `json:"reason"`
	Text   string         `json:"text"`
}

// Client is one key's totals.
type Client struct {
	Key      string `json:"key"`
	Requests int64  `json:"requests"`
	Refused  int64  `json:"refused"`
}

func (r *Report) count(file string, tally accesslog.Tally) error {
	r.Requests += tally.Requests
	for _, n := range tally.Skipped {
		r.Skipped += n
	}
	if first := tally.First; first.Line > 0 && tally.Requests == 0 {
		return fmt.Errorf("%s: no request found: line %d is skipped (%s): %q", file, first.Line, first.Reason, first.Text)
	} else if first.Line > 0 && r.FirstSkipped == nil {
		r.FirstSkipped = &Skipped{file, first.Line, first.Reason, first.Text}
	}
	return nil
}

func (r *Report) finish(clients []Client) {
	const shown = 10
	r.Clients, r.Allowed = int64(len(clients)), r.Requests-r.Refused
	clients = slices.DeleteFunc(clients, func(c Client) bool { return c.Refused == 0 })
	slices.SortFunc(clients, func(a, b Client) int { return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(a.Key, b.Key)) })
	r.MostRefused = clients[:min(len(clients), shown)]
}

// WriteText writes the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	fmt.Fprintf(w, "%s from %s\n", explain.Count(r.Requests, "request"), explain.Count(r.Clients, "client"))
	r.WriteSkipped(w)
	fmt.Fprintf(w, "%s allowed, %s refused (%s)\n", humanize.Comma(r.Allowed), humanize.Comma(r.Refused), explain.Percent(r.Refused, r.Requests))
	f := r.FirstRefusal
	if f == nil {
		return nil
	}
	fmt.Fprintf(w, "First refusal: %s, %s, %s:%d, by %v\n\n", f.Time.Format(time.RFC3339Nano), explain.Text(f.Key), explain.Text(f.File), f.Line, f.Limit)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Refused most\trefused\trequests")
	for _, c := range r.MostRefused {
		fmt.Fprintf(table, "%s\t%s\t%s\n", explain.Text(c.Key), humanize.Comma(c.Refused), humanize.Comma(c.Requests))
	}
	return table.Flush()
}

// WriteSkipped says what was left out, if anything was.
func (r *Report) WriteSkipped(w io.Writer) {
	if s := r.FirstSkipped; s != nil {
		fmt.Fprintf(w, "%s skipped; the first is %s:%d (%s): %q\n", explain.Count(r.Skipped, "line"), explain.Text(s.File), s.Line, s.Reason, s.Text)
	}
}
