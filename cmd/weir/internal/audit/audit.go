// Package audit replays logged requests through the engine that production uses.
//
// Reading turns each request into a small event that points into a registry of
// claims. Requests that share no key cannot affect each other, so the events are
// dealt onto tapes, each in order of time, and the tapes are replayed on every core.
package audit

import (
	"context"
	"io"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/accesslog"
	"github.com/weir-go/weir/rules"
)

// DefaultMaxMemory is the cap without Config.MaxMemory.
const DefaultMaxMemory = 1 << 30

// Input is one log.
type Input struct {
	Name string
	Open func() (io.ReadCloser, error)
}

// Config is what to replay, and against what.
type Config struct {
	Inputs []Input
	Log    accesslog.Options
	Rules  *rules.Set
	// ByKey counts the keys of the set's one rule as the clients, and not addresses.
	ByKey bool
	// ClientOptional has a log without clients count as one client.
	ClientOptional bool
	Cost           []string // the fields whose sum replaces the rules' costs

	// These two need a set of one rule.
	Suggest bool
	Compare []weir.Limit // to try one at a time; one alone is tried under every algorithm
	// Unset says that the rule's limits only stand in for the suggested ones.
	Unset bool

	AllPeaks  bool      // as Report.WriteHTML needs
	Decisions io.Writer // if set, takes a JSON line for each request
	MaxMemory int64
}

// audit is one run.
type audit struct {
	Config
	registry *registry
	tapes    []*tape
	report   *Report

	// Of all events. resolution divides every time.
	first, last, resolution int64

	hasClients bool // some log names them
	blind      bool // proxies are trusted, and some log does not say for whom they spoke
}

// Run reads the logs and replays them in order of time, ties in file order.
func Run(ctx context.Context, config Config) (*Report, error) {
	if config.MaxMemory == 0 {
		config.MaxMemory = DefaultMaxMemory
	}
	a := &audit{Config: config, registry: newRegistry(config), report: &Report{}}
	events := newCollector(config.MaxMemory)
	defer events.close()
	if err := a.read(ctx, events); err != nil {
		return nil, err
	}
	a.first, a.last, a.resolution = events.first, events.last, events.resolution

	tapes := manyTapes
	if config.Decisions != nil {
		tapes = 1
	}
	var err error
	if a.tapes, err = events.deal(ctx, a.registry.partition(tapes), tapes); err != nil {
		return nil, err
	}
	if err := a.answer(ctx); err != nil {
		return nil, err
	}
	a.addNotes()
	return a.report, nil
}

func (a *audit) answer(ctx context.Context) error {
	if a.Suggest {
		if err := a.suggest(ctx); err != nil {
			return err
		}
		if a.Unset {
			a.registry.plans[0].limits = a.report.Suggestions[1].Together.Limits
		}
	}
	if len(a.Compare) > 0 {
		if err := a.compare(ctx); err != nil {
			return err
		}
	}
	return a.replayRules(ctx)
}

// manyTapes keeps the keys of each within a core's cache.
const manyTapes = 64

// parallel calls work for each item, on every core.
func parallel[T any](ctx context.Context, items []T, work func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, item := range items {
		group.Go(func() error { return work(ctx, item) })
	}
	return group.Wait()
}

// shortest is the limit with the shortest period.
func shortest(limits []weir.Limit) weir.Limit {
	best := limits[0]
	for _, l := range limits {
		if l.Period() < best.Period() {
			best = l
		}
	}
	return best
}
