package model

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"

	"github.com/weir-go/weir/cmd/weir/bench/internal/page"
	"github.com/weir-go/weir/internal/loadsim"
)

var (
	overload        = flag.Bool("overload", false, "run the model and rewrite its table")
	chosenScenarios = flag.String("scenarios", "", "run only these scenarios, with commas between them")
	chosenLimiters  = flag.String("limiters", "", "run only these limiters, with commas between them")
)

const (
	title = "Overload in a model"
	seeds = 3
)

func TestOverloadModel(t *testing.T) {
	if !*overload {
		t.Skip("it takes minutes; pass -overload")
	}
	t.Chdir("..")
	scenarios := append(loadsim.Scenarios(), loadsim.UntunedScenarios()...)
	measured := measureAll(t, scenarios)
	if len(measured) == 0 {
		t.Fatal("-scenarios and -limiters choose nothing; use the names in the table")
	}
	old, err := page.Table(title)
	if err != nil {
		t.Fatal(err)
	}
	results := parseTable(old)
	for at, runs := range measured {
		results[at] = medianOf(runs)
	}
	table := formatTable(scenarios, results)
	fmt.Print(table)
	if t.Failed() {
		return
	}
	if err := page.ReplaceTable(title, table); err != nil {
		t.Fatal(err)
	}
}

// measureAll returns a result for each seed of each chosen cell.
func measureAll(t *testing.T, scenarios []loadsim.Scenario) map[cell][]loadsim.Result {
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	measured := map[cell][]loadsim.Result{}
	for _, s := range scenarios {
		for _, c := range contenders {
			if !shouldRun(&s, c) {
				continue
			}
			runs := make([]loadsim.Result, seeds)
			measured[cell{s.Name, c.name}] = runs
			workers.Go(func() error {
				t.Run(s.Name+"/"+c.name, func(t *testing.T) {
					for i := range runs {
						runs[i] = measure(t, &s, c, uint64(i+1))
					}
				})
				return nil
			})
		}
	}
	_ = workers.Wait() // failures go to t
	return measured
}

func measure(t *testing.T, s *loadsim.Scenario, c contender, seed uint64) (result loadsim.Result) {
	synctest.Test(t, func(t *testing.T) {
		result = s.Run(seed, func() loadsim.Limiter { return c.make(t.Context()) })
	})
	return result
}

func shouldRun(s *loadsim.Scenario, c contender) bool {
	if c.needsClasses && !hasProtected(s) {
		return false
	}
	return isChosen(*chosenScenarios, s.Name) && isChosen(*chosenLimiters, c.name)
}

func isChosen(list, name string) bool {
	return list == "" || slices.Contains(strings.Split(list, ","), name)
}

func hasProtected(s *loadsim.Scenario) bool {
	return slices.ContainsFunc(s.Measured.Classes, func(c loadsim.Class) bool { return c.IsProtected })
}
