package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-go/weir/cmd/weir/bench/internal/page"
)

// result is of one limiter in one setup.
type result struct {
	limiter           string
	healthy, overload summary
	seconds           []summary
}

// summary is of the requests that were due in some time. Only goodput is of those that were
// answered in it, since a queue serves more of one second's requests than a second has room for.
type summary struct {
	goodput    float64 // in % of capacity
	highServed float64 // in % of those sent
	timedOut   float64 // in % of those sent; the other failures were refused in time
	failed     int
	p99        time.Duration // of those served; 0 if none was
	lateBy     time.Duration // the p99 of the load generator's own delay
}

func newResult(limiter string, requests []request, capacity float64) result {
	end := *healthySpell + *overloadSpell
	r := result{
		limiter:  limiter,
		healthy:  summarize(requests, 0, *healthySpell, capacity),
		overload: summarize(requests, *healthySpell, end, capacity),
	}
	for from := time.Duration(0); from+time.Second <= end; from += time.Second {
		r.seconds = append(r.seconds, summarize(requests, from, from+time.Second, capacity))
	}
	return r
}

func summarize(requests []request, from, to time.Duration, capacity float64) summary {
	isWithin := func(t time.Duration) bool { return from <= t && t < to }
	var s summary
	var latencies, delays []time.Duration
	var answered, highSent, highServed, timedOut float64
	for _, r := range requests {
		if r.isServed && isWithin(r.due+r.latency) {
			answered++
		}
		if !isWithin(r.due) {
			continue
		}
		delays = append(delays, r.lateBy)
		if r.isHigh {
			highSent++
		}
		if !r.isServed {
			s.failed++
			if r.latency >= timeout {
				timedOut++
			}
			continue
		}
		latencies = append(latencies, r.latency)
		if r.isHigh {
			highServed++
		}
	}
	s.goodput = 100 * answered / (capacity * (to - from).Seconds())
	s.highServed = 100 * highServed / max(highSent, 1)
	s.timedOut = 100 * timedOut / float64(max(len(delays), 1))
	s.p99 = p99(latencies)
	s.lateBy = p99(delays)
	return s
}

func p99(values []time.Duration) time.Duration {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[len(values)*99/100]
}

func formatTable(comparisons []comparison) string {
	table := page.Row("Setup", "Limiter", "Goodput, %", "p99, ms", "High priority served, %", "Timed out, %", "Failed while healthy")
	table += "|---|---|--:|--:|--:|--:|--:|\n"
	for _, c := range comparisons {
		label := fmt.Sprintf("%s, %.0f/s", c.label, c.capacity)
		for _, r := range c.results {
			s := r.overload
			table += page.Row(label, r.limiter, percent(s.goodput), milliseconds(s.p99), percent(s.highServed),
				percent(s.timedOut), fmt.Sprint(r.healthy.failed))
			label = ""
		}
	}
	return table
}

func formatTimeline(r result) string {
	table := page.Row("Second", "Goodput, %", "p99, ms", "High priority served, %", "Failed", "Timed out, %", "Sent late by, ms")
	for i, s := range r.seconds {
		table += page.Row(fmt.Sprint(i), percent(s.goodput), milliseconds(s.p99), percent(s.highServed),
			fmt.Sprint(s.failed), percent(s.timedOut), milliseconds(s.lateBy))
	}
	return table
}

func percent(n float64) string { return fmt.Sprintf("%.1f", n) }

func milliseconds(d time.Duration) string {
	if d == 0 {
		return "–"
	}
	return fmt.Sprint(d.Milliseconds())
}
