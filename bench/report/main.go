// Report runs the benchmarks and rewrites their tables in docs/performance.md. Run it
// from the bench folder, on an idle machine. Arguments choose sections by their
// titles' first words; flags after -- go to the benchmarks.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-go/weir/cmd/weir/bench/internal/page"
)

// row compares one benchmark with the best of its peers. Every unit is a cost.
type row struct {
	label, unit, weir string
	peers             []string
	ratio, most       float64 // the target, if there is one: peer / Weir, or Weir's own figure
	none              bool    // the target is 0
}

type section struct {
	title, benchtime string
	rounds           int
	rows             []row
}

// round holds figures by benchmark and unit.
type round map[[2]string]float64

func main() {
	flag.Parse()
	titles := flag.Args()
	var extra []string
	if i := slices.Index(os.Args, "--"); i >= 0 {
		titles = os.Args[1:i]
		extra = os.Args[i+1:]
	}
	if err := report(titles, extra); err != nil {
		log.Fatal(err)
	}
}

func report(titles, extra []string) error {
	dir, err := os.MkdirTemp("", "weir-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "bench.test")
	if output, err := exec.Command("go", "test", "-c", "-o", binary).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	for _, s := range sections() {
		if len(titles) > 0 && !slices.ContainsFunc(titles, func(t string) bool { return strings.HasPrefix(s.title, t) }) {
			continue
		}
		rounds := make([]round, s.rounds)
		for i := range rounds {
			rounds[i], err = s.run(binary, extra)
			if err != nil {
				return err
			}
		}
		table := s.table(rounds)
		fmt.Printf("%s\n\n%s\n", s.title, table)
		if err := page.ReplaceTable(s.title, table); err != nil {
			return err
		}
	}
	return nil
}

var result = regexp.MustCompile(`(?m)^Benchmark(\S+?)(?:-\d+)?\s+\d+\s+(.*)$`)

func (s *section) run(binary string, extra []string) (round, error) {
	var patterns []string
	for _, r := range s.rows {
		for _, name := range append([]string{r.weir}, r.peers...) {
			patterns = append(patterns, "^Benchmark"+strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^")+"$")
		}
	}
	args := append([]string{"-test.run=^$", "-test.benchtime=" + s.benchtime, "-test.bench=" + strings.Join(patterns, "|")}, extra...)
	output, err := exec.Command(binary, args...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	figures := round{}
	for _, m := range result.FindAllStringSubmatch(string(output), -1) {
		for pair := range slices.Chunk(strings.Fields(m[2]), 2) {
			figures[[2]string{m[1], pair[1]}], _ = strconv.ParseFloat(pair[0], 64)
		}
	}
	return figures, nil
}

func (s *section) table(rounds []round) string {
	table := "| Case | Unit | Weir | Best peer | Ratio | Target |\n|---|---|--:|--:|--:|---|\n"
	for _, r := range s.rows {
		table += r.line(rounds)
	}
	return table
}

// line has the median of each round's own ratio, as the machine's speed drifts between rounds.
func (r *row) line(rounds []round) string {
	unit := cmp.Or(r.unit, "ns/op")
	figures := func(name string) (values []float64) {
		for _, figures := range rounds {
			if value, ok := figures[[2]string{name, unit}]; ok {
				values = append(values, value)
			}
		}
		return values
	}
	peers := slices.DeleteFunc(slices.Clone(r.peers), func(name string) bool { return len(figures(name)) < len(rounds) })
	lacksPeers := len(peers) == 0 && len(r.peers) > 0
	if len(figures(r.weir)) < len(rounds) || lacksPeers {
		return fmt.Sprintf("| %s | %s | not run | | | |\n", r.label, unit)
	}
	own := page.Median(figures(r.weir))
	var peer, ratio, target string
	met := true
	if len(peers) > 0 {
		best := slices.MinFunc(peers, func(a, b string) int { return cmp.Compare(page.Median(figures(a)), page.Median(figures(b))) })
		ratios := figures(best)
		for i, value := range figures(r.weir) {
			ratios[i] /= value
		}
		peer = fmt.Sprintf("%s (%s)", page.Number(page.Median(figures(best))), filepath.Base(best))
		met = r.ratio == 0 || page.Median(ratios) >= r.ratio
		if own > 0 && page.Median(ratios) > 0 {
			ratio = page.Number(page.Median(ratios))
		}
	}
	switch {
	case r.ratio > 0:
		target = "≥ " + page.Number(r.ratio) + "×"
	case r.most > 0:
		target = "≤ " + page.Number(r.most)
		met = own <= r.most
	case r.none:
		target = "0"
		met = slices.Max(figures(r.weir)) == 0
	}
	if !met {
		target += page.Missed
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %s | %s |\n", r.label, unit, page.Number(own), peer, ratio, target)
}
