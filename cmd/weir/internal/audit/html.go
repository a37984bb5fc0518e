package audit

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts"

	"github.com/weir-go/weir/cmd/weir/internal/explain"
)

//go:embed report.html
var pageSource string

// WriteHTML writes the report as one page, with no script and nothing to fetch.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"comma": humanize.Comma, "percent": explain.Percent, "traffic": r.trafficChart, "peaks": peaksChart,
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}

// chart is drawn twice, because text that is scaled down to a phone cannot be read.
type chart struct {
	Caption      string
	Series       [2]string
	Wide, Narrow template.HTML
}

func short(n float64) string {
	if n < 1000 {
		return humanize.FtoaWithDigits(n, 1)
	}
	return strings.ReplaceAll(humanize.SIWithDigits(n, 2, ""), " ", "")
}

// draw stacks two series. No text from a log may reach it, as its output is trusted.
func (c *chart) draw(labels []string, values [2][]float64, labelEvery int) error {
	for width, into := range map[int]*template.HTML{940: &c.Wide, 360: &c.Narrow} {
		option := charts.NewBarChartOptionWithData(values[:])
		option.Theme = charts.GetTheme(charts.ThemeLight).WithSeriesColors([]charts.Color{charts.ColorFromHex("#4c78a8"), charts.ColorFromHex("#d6452f")})
		option.StackSeries, option.Padding = new(true), charts.NewBox(4, 12, 16, 4)
		option.CategoryAxis.Labels, option.CategoryAxis.LabelCount = labels, min(len(labels), max(width/labelEvery, 2))
		option.CategoryAxis.LabelFontStyle.FontSize, option.CategoryAxis.BoundaryGap = 9, new(true)
		option.ValueAxis = []charts.ValueAxisOption{{Min: new(0.0), PreferNiceIntervals: new(true), ValueFormatter: short, LabelFontStyle: charts.FontStyle{FontSize: 9}}}
		painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: width, Height: 240})
		if err := painter.BarChart(option); err != nil {
			return err
		}
		svg, err := painter.Bytes()
		if err != nil {
			return err
		}
		*into = template.HTML(svg)
	}
	return nil
}

func (r *Report) trafficChart() (*chart, error) {
	t, layout := &r.timeline, "15:04:05"
	if width := time.Duration(t.width); r.To.Sub(r.From) >= 24*time.Hour {
		layout = "Jan 2 15:04"
	} else if width >= time.Minute {
		layout = "15:04"
	}
	var labels []string
	var values [2][]float64
	for i := range t.allowed {
		labels = append(labels, utc(t.start+int64(i)*t.width).Format(layout))
		values[0], values[1] = append(values[0], float64(t.allowed[i])), append(values[1], float64(t.refused[i]))
	}
	c := &chart{Caption: "Requests per " + explain.Span(time.Duration(t.width)) + ", in UTC", Series: [2]string{"allowed", "refused"}}
	return c, c.draw(labels, values, 180)
}

// peaksChart sorts the clients into bands that double in width, with an edge at the count.
func peaksChart(r RuleReport) (*chart, error) {
	count, highest := shortest(r.Limits).Count(), slices.Max(append(r.peaks, 1))
	edge := max(count, 1)
	edges := []int64{edge}
	for below := edge / 2; below > 0 && len(edges) < 6; below /= 2 {
		edges = append(edges, below)
	}
	for len(edges) < 11 && edge < highest {
		edge *= 2
		edges = append(edges, edge)
	}
	slices.Sort(edges)
	labels, values := make([]string, len(edges)), [2][]float64{make([]float64, len(edges)), make([]float64, len(edges))}
	for i, edge := range edges {
		labels[i] = "≤" + short(float64(edge))
	}
	if last := len(edges) - 1; highest > edge {
		labels[last], edges[last] = "more", math.MaxInt64
	}
	above := int64(0)
	for _, peak := range r.peaks {
		band, _ := slices.BinarySearch(edges, peak)
		if peak <= count {
			values[0][band]++
		} else {
			values[1][band]++
			above++
		}
	}
	c := &chart{Caption: fmt.Sprintf("Clients by their peak in any %s; the highest is %s", r.PeakWindow, humanize.Comma(highest)), Series: [2]string{
		fmt.Sprintf("%s within %s", humanize.Comma(int64(len(r.peaks))-above), humanize.Comma(count)), humanize.Comma(above) + " above",
	}}
	return c, c.draw(labels, values, 40)
}
