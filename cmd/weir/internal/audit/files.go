package audit

import (
	"fmt"
	"slices"

	"github.com/weir-go/weir/cmd/weir/internal/accesslog"
	"github.com/weir-go/weir/cmd/weir/internal/explain"
)

// addFile counts the requests and the skipped lines of one log.
func (r *Report) addFile(name, format string, tally accesslog.Tally) {
	r.Requests += tally.Requests
	if !slices.Contains(r.Formats, format) {
		r.Formats = append(r.Formats, format)
	}
	if len(tally.Skipped) == 0 {
		return
	}
	if r.FirstSkipped == nil {
		first := tally.First
		r.FirstSkipped = &Skipped{File: name, Line: first.Line, Reason: first.Reason, Text: explain.Redact(first.Text)}
		r.SkippedByReason = map[accesslog.Skip]int64{}
	}
	for reason, lines := range tally.Skipped {
		r.SkippedByReason[reason] += lines
		r.Skipped += lines
	}
}

// checkMostlyReadable fails for a log with more unreadable lines than requests. Such a log has
// most likely been read in the wrong way, and figures from the rest of it would mislead.
func checkMostlyReadable(format string, tally accesslog.Tally) error {
	unreadable := tally.Unreadable()
	if unreadable <= tally.Requests {
		return nil
	}
	first := tally.First
	return fmt.Errorf("read as %s, it has %s and %s, the first at line %d (%s): %q; check --format, --field and --cost",
		format, explain.Count(tally.Requests, "request"), explain.Count(unreadable, "unreadable line"),
		first.Line, string(first.Reason), explain.Redact(first.Text))
}
