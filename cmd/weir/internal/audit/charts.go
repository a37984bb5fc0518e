package audit

import (
	"fmt"
	"html/template"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts"

	"github.com/weir-go/weir/cmd/weir/internal/explain"
)

// chart is drawn at two widths, because text that is scaled down to a phone cannot be read.
type chart struct {
	Caption      string
	Series       [2]string
	Wide, Narrow template.HTML
}

// bars are two series, one stacked on the other. No text from a log may reach the labels,
// because the page trusts the SVG that is drawn from them.
type bars struct {
	labels       []string
	lower, upper []float64
	labelPixels  int // the room that a label needs
}

func newChart(caption string, series [2]string, b bars) (*chart, error) {
	wide, err := b.draw(940)
	if err != nil {
		return nil, err
	}
	narrow, err := b.draw(360)
	if err != nil {
		return nil, err
	}
	return &chart{Caption: caption, Series: series, Wide: wide, Narrow: narrow}, nil
}

func (b bars) draw(width int) (template.HTML, error) {
	const fontSize = 9
	// These are the colours of the legend in report.html.
	colours := []charts.Color{charts.ColorFromHex("#4c78a8"), charts.ColorFromHex("#d6452f")}

	option := charts.NewBarChartOptionWithData([][]float64{b.lower, b.upper})
	option.Theme = charts.GetTheme(charts.ThemeLight).WithSeriesColors(colours)
	option.StackSeries = new(true)
	option.Padding = charts.NewBox(4, 12, 16, 4)
	option.CategoryAxis.Labels = b.labels
	option.CategoryAxis.LabelCount = min(len(b.labels), max(width/b.labelPixels, 2))
	option.CategoryAxis.LabelFontStyle.FontSize = fontSize
	option.CategoryAxis.BoundaryGap = new(true)
	option.ValueAxis = []charts.ValueAxisOption{{
		Min:                 new(0.0),
		PreferNiceIntervals: new(true),
		ValueFormatter:      shortNumber,
		LabelFontStyle:      charts.FontStyle{FontSize: fontSize},
	}}

	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: width, Height: 240})
	if err := painter.BarChart(option); err != nil {
		return "", err
	}
	svg, err := painter.Bytes()
	return template.HTML(svg), err
}

// shortNumber writes 1500 as 1.5k.
func shortNumber(n float64) string {
	if n < 1000 {
		return humanize.FtoaWithDigits(n, 1)
	}
	return strings.ReplaceAll(humanize.SIWithDigits(n, 2, ""), " ", "")
}

// trafficChart shows the allowed and refused requests over time.
func (r *Report) trafficChart() (*chart, error) {
	t := &r.timeline
	binWidth := time.Duration(t.width)
	layout := "15:04:05"
	switch {
	case r.To.Sub(r.From) >= 24*time.Hour:
		layout = "Jan 2 15:04"
	case binWidth >= time.Minute:
		layout = "15:04"
	}

	b := bars{labelPixels: 180}
	for bin := range t.allowed {
		b.labels = append(b.labels, utc(t.startOf(bin)).Format(layout))
		b.lower = append(b.lower, float64(t.allowed[bin]))
		b.upper = append(b.upper, float64(t.refused[bin]))
	}
	caption := "Requests per " + explain.Span(binWidth) + ", in UTC"
	return newChart(caption, [2]string{"allowed", "refused"}, b)
}

// peaksChart shows how many clients have their peak in each band, within the limit and above it.
func peaksChart(r RuleReport) (*chart, error) {
	count := shortestLimit(r.Limits).Count()
	highest := int64(1)
	for _, peak := range r.peaks {
		highest = max(highest, peak)
	}

	edges := bandEdges(count, highest)
	b := bars{lower: make([]float64, len(edges)), upper: make([]float64, len(edges)), labelPixels: 40}
	for _, edge := range edges {
		label := "≤" + shortNumber(float64(edge))
		if edge == noEdge {
			label = "more"
		}
		b.labels = append(b.labels, label)
	}
	var within, above int64
	for _, peak := range r.peaks {
		band, _ := slices.BinarySearch(edges, peak)
		if peak <= count {
			b.lower[band]++
			within++
		} else {
			b.upper[band]++
			above++
		}
	}

	caption := fmt.Sprintf("Clients by their peak in any %s; the highest is %s", r.PeakWindow, humanize.Comma(highest))
	series := [2]string{
		fmt.Sprintf("%s within %s", humanize.Comma(within), humanize.Comma(count)),
		humanize.Comma(above) + " above",
	}
	return newChart(caption, series, b)
}

// noEdge is the upper edge of a last band that takes all higher peaks.
const noEdge = math.MaxInt64

// bandEdges are the upper edges of bands that double in width. One of them is the limit's count.
func bandEdges(count, highest int64) []int64 {
	const (
		mostBandsWithin = 6
		mostBands       = 11
	)
	top := max(count, 1)
	var edges []int64
	for edge := top; edge > 0 && len(edges) < mostBandsWithin; edge /= 2 {
		edges = append(edges, edge)
	}
	slices.Reverse(edges)
	for top < highest && len(edges) < mostBands {
		top *= 2
		edges = append(edges, top)
	}
	if top < highest {
		edges[len(edges)-1] = noEdge
	}
	return edges
}
