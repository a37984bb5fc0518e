package model

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-go/weir/cmd/weir/bench/internal/page"
	"github.com/weir-go/weir/internal/loadsim"
)

const (
	leastGoodput   = 95
	leastProtected = 99.9
	mostP99Ratio   = 1.25
)

type cell struct{ scenario, limiter string }

// figures are rounded as the table shows them, so that a cell that is read back is judged as it
// was when it was measured. Percentages are rounded down, so that no miss looks like a hit.
type figures struct {
	goodput, protected float64 // in %
	p99                float64 // in ms; 0 if no call succeeded
	shed               int
}

func medianOf(runs []loadsim.Result) figures {
	var goodput, protected, p99 []float64
	var shed []int
	for _, r := range runs {
		goodput = append(goodput, math.Floor(r.Goodput*1000)/10)
		protected = append(protected, math.Floor(r.Protected*1000)/10)
		p99 = append(p99, math.Round(r.P99.Seconds()*1000))
		shed = append(shed, r.Shed)
	}
	return figures{goodput: page.Median(goodput), protected: page.Median(protected), p99: page.Median(p99), shed: page.Median(shed)}
}

func (f figures) format(s *loadsim.Scenario) string {
	text := fmt.Sprintf("%g / %g", f.goodput, f.p99)
	if f.p99 == 0 {
		text = fmt.Sprintf("%g / –", f.goodput)
	}
	if hasProtected(s) {
		text += fmt.Sprintf(" / %g", f.protected)
	}
	if s.IsHealthy && f.shed > 0 {
		text += fmt.Sprintf(", %d shed", f.shed)
	}
	return text
}

var formatted = regexp.MustCompile(`^([\d.]+) / ([\d.]+|–)(?: / ([\d.]+))?(?:, (\d+) shed)?$`)

// parseTable reads back what formatTable wrote, so that a run may measure only some cells.
func parseTable(table string) map[cell]figures {
	rows := slices.Collect(strings.Lines(table))
	header := page.Cells(rows[0])
	results := map[cell]figures{}
	for _, row := range rows[1:] {
		cells := page.Cells(row)
		for i, text := range cells {
			match := formatted.FindStringSubmatch(text)
			if match == nil {
				continue
			}
			var f figures // a figure that is left out stays 0
			f.goodput, _ = strconv.ParseFloat(match[1], 64)
			f.p99, _ = strconv.ParseFloat(match[2], 64)
			f.protected, _ = strconv.ParseFloat(match[3], 64)
			f.shed, _ = strconv.Atoi(match[4])
			results[cell{cells[0], header[i]}] = f
		}
	}
	return results
}

func formatTable(scenarios []loadsim.Scenario, results map[cell]figures) string {
	header := []string{"Scenario"}
	for _, c := range contenders {
		header = append(header, c.name)
	}
	table := page.Row(append(header, "p99 ratio", "Targets")...)
	table += "|---|" + strings.Repeat("--:|", len(contenders)+1) + "---|\n"
	for _, s := range scenarios {
		row := []string{s.Name}
		for _, c := range contenders {
			var text string
			f, wasRun := results[cell{s.Name, c.name}]
			if wasRun {
				text = f.format(&s)
			}
			row = append(row, text)
		}
		ratio, verdict := judge(&s, results)
		table += page.Row(append(row, ratio, verdict)...)
	}
	return table
}

// judge holds Weir's figures in a scenario against the targets.
func judge(s *loadsim.Scenario, results map[cell]figures) (ratio, verdict string) {
	own, hasOwn := results[cell{s.Name, weirName}]
	reference, hasReference := results[cell{s.Name, referenceName}]
	if !hasOwn || !hasReference {
		return "", "not run"
	}
	var missed []string
	if own.goodput < leastGoodput {
		missed = append(missed, "goodput")
	}
	if s.IsHealthy && own.shed > 0 {
		missed = append(missed, "nothing shed")
	}
	if hasProtected(s) && own.protected < leastProtected {
		missed = append(missed, "protected calls")
	}
	if reference.p99 > 0 {
		ratio = page.Number(own.p99 / reference.p99)
		if own.p99 > mostP99Ratio*reference.p99 {
			missed = append(missed, "p99")
		}
	}
	if len(missed) > 0 {
		return ratio, strings.Join(missed, " and ") + page.Missed
	}
	return ratio, "met"
}
