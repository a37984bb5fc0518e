// Overload sends three times their capacity to real servers on loopback, behind Weir, its peers
// and no limiter. It rewrites their table in docs/performance.md and draws docs/overload.svg. Run
// it from the bench folder, on an idle machine.
//
// This process sends the load. It starts each server and proxy as a process of its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weir-go/weir/cmd/weir/bench/internal/page"
)

const (
	title      = "Overload on loopback"
	figurePath = "../docs/overload.svg"

	longestSpell = 2 * time.Minute
)

var (
	chosenSetups   = flag.String("setups", "", "run only these of proxy-cpu,proxy-pool,middleware, and rewrite nothing")
	chosenLimiters = flag.String("limiters", "", "run only these limiters, with commas between them, and rewrite nothing")
	healthySpell   = flag.Duration("healthy", 3*time.Second, "the time at half of capacity")
	overloadSpell  = flag.Duration("overload", 10*time.Second, "the time at three times capacity")
	showsTimeline  = flag.Bool("timeline", false, "print each second of each run")
)

func main() {
	flag.Parse()
	run := compare
	if flag.Arg(0) == serveCommand {
		run = func() error { return serve(flag.Arg(1), flag.Arg(2)) }
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func compare() error {
	for _, spell := range []time.Duration{*healthySpell, *overloadSpell} {
		if spell < time.Second || spell > longestSpell {
			return fmt.Errorf("-healthy and -overload must be from 1s to %v", longestSpell)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "weir-overload")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l, err := newLauncher(ctx, dir)
	if err != nil {
		return err
	}
	var comparisons []comparison
	for _, s := range setups {
		if !isChosen(*chosenSetups, s.name) {
			continue
		}
		c, err := s.compare(ctx, l)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		comparisons = append(comparisons, c)
	}
	return publish(comparisons)
}

func publish(comparisons []comparison) error {
	table := formatTable(comparisons)
	fmt.Print(table)
	if *chosenSetups != "" || *chosenLimiters != "" {
		return nil
	}
	return errors.Join(page.ReplaceTable(title, table), drawFigure(comparisons))
}

func isChosen(list, name string) bool {
	return list == "" || slices.Contains(strings.Split(list, ","), name)
}
