package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/go-analyze/charts"
)

const (
	panelWidth  = 330
	panelHeight = 250
	headHeight  = 34
)

// The colours of no limiter, the peer and Weir can be told apart by the colour-blind.
var theme = charts.GetTheme(charts.ThemeLight).WithSeriesColors([]charts.Color{
	charts.ParseColor("#8c8c8c"), charts.ParseColor("#e69f00"), charts.ParseColor("#0072b2"),
})

// measure is one row of panels.
type measure struct {
	title  string
	top    float64
	labels int
	of     func(summary) float64
}

var measures = []measure{
	{title: "goodput, %", top: 125, labels: 6, of: func(s summary) float64 { return s.goodput }},
	{title: "p99, ms", top: float64(timeout.Milliseconds()), labels: 5, of: func(s summary) float64 {
		if s.p99 == 0 {
			return charts.GetNullValue()
		}
		return float64(s.p99.Milliseconds())
	}},
}

// drawFigure has a column for each setup. Its background is opaque, so that it reads on any page.
func drawFigure(comparisons []comparison) error {
	width := panelWidth * len(comparisons)
	height := headHeight + panelHeight*len(measures)
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: width, Height: height})
	painter.FilledRect(0, 0, width, height, charts.ColorWhite, charts.ColorWhite, 0)
	heading := fmt.Sprintf("The load steps from %g to %d times capacity at %g s. Clients hang up after %g s. p99 is of the requests served.",
		healthyLoad, overloadLoad, healthySpell.Seconds(), timeout.Seconds())
	painter.Text(heading, 14, 24, 0, charts.FontStyle{FontSize: 12, FontColor: charts.ColorBlack})
	for column, c := range comparisons {
		for row, m := range measures {
			option := m.panel(c.shown())
			if row == 0 {
				option.Title = charts.TitleOption{Text: c.label, Offset: charts.OffsetCenter}
				option.Legend.Show = new(false)
			}
			left := column * panelWidth
			top := headHeight + row*panelHeight
			box := charts.NewBox(left, top, left+panelWidth, top+panelHeight)
			if err := painter.Child(charts.PainterBoxOption(box)).LineChart(option); err != nil {
				return err
			}
		}
	}
	svg, err := painter.Bytes()
	if err != nil {
		return err
	}
	return os.WriteFile(figurePath, svg, 0o644)
}

func (m measure) panel(results []result) charts.LineChartOption {
	values := make([][]float64, len(results))
	var names []string
	for i, r := range results {
		names = append(names, r.limiter)
		for _, s := range r.seconds {
			values[i] = append(values[i], m.of(s))
		}
	}
	option := charts.NewLineChartOptionWithData(values)
	option.Theme = theme
	option.Padding = charts.NewBox(10, 10, 16, 6)
	option.LineStrokeWidth = 2.5
	option.Symbol = charts.Symbol{Shape: charts.SymbolNone}
	option.Legend.SeriesNames = names
	option.Legend.FontStyle.FontSize = 10
	for second := range option.XAxis.Labels {
		option.XAxis.Labels[second] = fmt.Sprint(second, " s")
	}
	option.XAxis.LabelCount = 4
	option.XAxis.BoundaryGap = new(false)
	option.YAxis = []charts.YAxisOption{{
		Title: m.title, Min: new(0.0), Max: new(m.top), LabelCount: m.labels,
		ValueFormatter: func(n float64) string { return fmt.Sprint(n) },
	}}
	return option
}

// shown are the results of no limiter, the best peer and Weir.
func (c comparison) shown() []result {
	var none, own result
	var peers []result
	for _, r := range c.results {
		switch r.limiter {
		case noLimiter:
			none = r
		case weirLimiter:
			own = r
		default:
			peers = append(peers, r)
		}
	}
	return []result{none, bestOf(peers), own}
}

// bestOf has the lowest p99 of those whose goodput is as good as the highest, but for noise.
func bestOf(results []result) result {
	const noise = 5 // points of goodput
	var highest float64
	for _, r := range results {
		highest = max(highest, r.overload.goodput)
	}
	leaders := slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.overload.goodput < highest-noise })
	return slices.MinFunc(leaders, func(a, b result) int { return cmp.Compare(a.overload.p99, b.overload.p99) })
}
