package audit

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-go/weir"
)

// addNotes says where the log cannot give a sure answer.
func (a *audit) addNotes() {
	r := a.report
	note := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, text) {
			r.Notes = append(r.Notes, text)
		}
	}
	if a.last < int64(365*24*time.Hour) && a.Log.TimeFormat == "" {
		note("The times are small numbers, and were read as seconds. If they are not, say so with --time-format.")
	}
	if !a.hasClients && a.ClientOptional && slices.Contains(needs(a.registry.rules[0]), clientField) {
		note("No column names the client, so all requests share one limit. If one does, name it with --field client=NAME.")
	}
	if a.blind {
		note("Proxies are trusted, but a log has no %s, so its clients are taken as they stand.", a.Rules.ClientHeader())
	}

	var coarse []weir.Limit
	check := func(l weir.Limit, refused int64) {
		// What matters to a bucket is the time that it takes to fill.
		if span := float64(l.Period()) * float64(l.Burst()) / float64(l.Count()); span < 10*float64(a.resolution) && !slices.Contains(coarse, l) {
			coarse = append(coarse, l)
		}
		if refused > 0 && a.resolution%int64(l.Grain()) != 0 && r.Suggestions == nil {
			note("%v returns quota up to %v late, which may account for some refusals. Add sliding-log to it for the exact count.", l, l.Grain())
		}
	}
	for _, plan := range a.registry.plans {
		for _, l := range plan.limits {
			check(l, r.Rules[plan.rule].Refused)
		}
	}
	for _, c := range r.Comparison {
		check(c.Limits[0], 0)
	}
	for _, s := range r.Suggestions {
		check(s.Alone[0].Limits[0], 0)
	}
	if len(coarse) > 0 {
		note("The times are in steps of %v, too coarse for %v: requests within a step look simultaneous, so live traffic may fare better or worse.",
			time.Duration(a.resolution), coarse[0])
	}
}
