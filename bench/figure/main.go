// Figure draws docs/algorithms.svg from a run of each algorithm. Run it from the bench folder.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/go-analyze/charts"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/weirtest"
)

const seconds, firstAsks = 180, 45

// served counts, by each second, the requests that have gone ahead for a client that
// asks ten times a second.
func served(limit weir.Limit) []float64 {
	clock := weirtest.NewClock(time.Unix(firstAsks, 0))
	limiter, err := weir.New(weir.NewMemory(weir.WithClock(clock.Now)), "figure", limit)
	if err != nil {
		log.Fatal(err)
	}
	totals := make([]float64, seconds+1)
	for ; clock.Now().Unix() < seconds; clock.Advance(100 * time.Millisecond) {
		d, _ := limiter.Allow(context.Background(), "client")
		for second := clock.Now().Add(d.Delay).Unix() + 1; d.Allowed && second <= seconds; second++ {
			totals[second]++
		}
	}
	return totals
}

func main() {
	var values [][]float64
	for _, limit := range []func(int64, time.Duration) weir.Limit{weir.SlidingWindow, weir.FixedWindow, weir.SlidingCounter, weir.TokenBucket, weir.LeakyBucket} {
		values = append(values, served(limit(60, time.Minute)))
	}
	option := charts.NewLineChartOptionWithData(values)
	option.Legend.SeriesNames = []string{"sliding-window, -log", "fixed-window", "sliding-counter", "token-bucket", "leaky-bucket"}
	option.Padding = charts.NewBox(12, 12, 28, 12)
	option.LineStrokeWidth = 2.5
	for second := range option.XAxis.Labels {
		option.XAxis.Labels[second] = fmt.Sprint(second, " s")
	}
	option.XAxis.LabelCount = 7
	option.XAxis.BoundaryGap = new(false)
	option.YAxis = []charts.YAxisOption{{Title: "requests served", Min: new(0.0), Max: new(240.0), LabelCount: 5, ValueFormatter: func(n float64) string { return fmt.Sprint(n) }}}
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: 900, Height: 420})
	if err := painter.LineChart(option); err != nil {
		log.Fatal(err)
	}
	svg, err := painter.Bytes()
	if err == nil {
		err = os.WriteFile("../docs/algorithms.svg", svg, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
