// Package loadsim runs a limiter of concurrency between modelled clients and a modelled service.
// It is for tests and benchmarks, which call [Scenario.Run] inside a testing/synctest bubble.
//
// Arrivals are Poisson and open-loop. The seed fixes them and their costs.
package loadsim

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/weir-go/weir"
)

// Limiter admits a call, or fails. The caller passes the work's error to done.
type Limiter func(ctx context.Context, tenant string) (done func(error), err error)

// Scenario is a spell that leads up to it, if it has one, and then a spell that is measured.
type Scenario struct {
	Name     string
	Before   Spell
	Measured Spell
	Deadline time.Duration

	// IsHealthy says that nothing should be shed.
	IsHealthy bool
	// Nodes is the number of limiters among which the calls are spread; 0 is one.
	Nodes int
	// Retries is how often a client tries again, at once, after an error.
	Retries int
	// IsProxy has the limiter hear of a call's end at its deadline, while the backend works on.
	// Nor is it told of that deadline beforehand.
	IsProxy bool
}

// Spell is a time with one backend and one load.
type Spell struct {
	Length  time.Duration
	Backend Backend
	Costs   Costs
	Classes []Class

	// Burst calls come at once in each BurstEvery.
	Burst      int
	BurstEvery time.Duration
	// RampsFrom, unless it is 0, is the part of the load that the spell starts with.
	RampsFrom float64
}

// Costs are log-normal.
type Costs struct {
	Mean  time.Duration // of all calls
	Sigma float64

	// DearPart of the calls cost DearBy times as much as the others.
	DearPart, DearBy float64
	// FailingPart of the calls fail at once, whatever the load, and are no work.
	FailingPart float64
}

// Class is one sender of calls.
type Class struct {
	Load     float64 // as a part of the backend's capacity
	Tenant   string
	Priority weir.Priority
	// Names, unless it is 0, is how many tenants' names it uses in turn.
	Names int
	// IsProtected says that all of its calls should be served.
	IsProtected bool
}

func (c Costs) draw(random *rand.Rand) time.Duration {
	if random.Float64() < c.FailingPart {
		return 0
	}
	cost := float64(c.Mean) / (1 - c.DearPart + c.DearPart*c.DearBy)
	if random.Float64() < c.DearPart {
		cost *= c.DearBy
	}
	return time.Duration(cost * math.Exp(c.Sigma*random.NormFloat64()-c.Sigma*c.Sigma/2))
}

// run is one run of a scenario.
type run struct {
	*Scenario
	server   *server
	limiters []Limiter
	clients  sync.WaitGroup
	tally    tally
}

// Run must be called in a bubble. It makes a limiter for each node.
func (s *Scenario) Run(seed uint64, newLimiter func() Limiter) Result {
	random := rand.New(rand.NewPCG(seed, 15))
	time.Sleep(time.Duration(random.Int64N(int64(time.Minute)))) // so that no load starts on a round time
	r := &run{Scenario: s, server: newServer(s.Measured.Backend)}
	for range max(s.Nodes, 1) {
		r.limiters = append(r.limiters, newLimiter())
	}
	r.tally.classes = make([]ClassResult, len(s.Measured.Classes))
	r.play(&s.Before, random, nil)
	r.play(&s.Measured, random, &r.tally)
	after := s.Measured // the load goes on, or the last calls would have the service to themselves
	after.Length = s.Deadline
	after.RampsFrom = 0
	r.play(&after, random, nil)
	r.server.change(func() { r.server.Backend = Backend{Cores: math.MaxInt} }) // what is left is late anyway
	r.clients.Wait()
	r.server.timer.Stop()
	return r.tally.result(&s.Measured)
}

// play sends a spell's calls, and counts them unless the tally is nil.
func (r *run) play(spell *Spell, random *rand.Rand, t *tally) {
	if spell.Length == 0 {
		return
	}
	r.server.change(func() { r.server.Backend = spell.Backend })
	var load float64
	for _, class := range spell.Classes {
		load += class.Load
	}
	gap := float64(spell.Costs.Mean) / float64(spell.Backend.Cores) / load
	start := time.Now()
	nextBurst := spell.BurstEvery
	for sent := 0; time.Since(start) < spell.Length; sent++ {
		time.Sleep(time.Duration(random.ExpFloat64() * gap / spell.rampAt(time.Since(start))))
		calls := 1
		if spell.Burst > 0 && time.Since(start) >= nextBurst {
			calls += spell.Burst
			nextBurst += spell.BurstEvery
		}
		for range calls {
			c := &call{class: spell.classAt(random.Float64() * load), cost: spell.Costs.draw(random), tally: t}
			c.part = min(int(parts*time.Since(start)/spell.Length), parts-1)
			c.limiter = r.limiters[random.IntN(len(r.limiters))]
			class := &spell.Classes[c.class]
			c.priority = class.Priority
			c.tenant = class.Tenant
			if class.Names > 0 {
				c.tenant += strconv.Itoa(sent % class.Names)
			}
			r.clients.Go(func() { r.send(c) })
		}
	}
}

func (s *Spell) rampAt(t time.Duration) float64 {
	if s.RampsFrom == 0 {
		return 1
	}
	return s.RampsFrom + (1-s.RampsFrom)*float64(t)/float64(s.Length)
}

// classAt is the class that a point on the line of all loads falls in.
func (s *Spell) classAt(point float64) int {
	for i, class := range s.Classes {
		point -= class.Load
		if point < 0 {
			return i
		}
	}
	return len(s.Classes) - 1
}

type call struct {
	class    int
	part     int // of its spell
	tenant   string
	priority weir.Priority
	cost     time.Duration // 0 for one that fails whatever the load
	limiter  Limiter
	tally    *tally
}

var errBadCall = errors.New("the call fails by its own fault")

func (r *run) send(c *call) {
	start := time.Now()
	ctx, cancel := r.contextOf(c)
	defer cancel()
	var wasShed bool
	var err error
	for range 1 + r.Retries {
		wasShed, err = r.attempt(ctx, c)
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	if c.tally != nil && c.cost > 0 {
		c.tally.add(c, time.Since(start), wasShed, err)
	}
}

func (r *run) contextOf(c *call) (context.Context, context.CancelFunc) {
	ctx := weir.WithPriority(context.Background(), c.priority)
	if !r.IsProxy {
		return context.WithTimeout(ctx, r.Deadline)
	}
	ctx, cancel := context.WithCancel(ctx)
	hangUp := time.AfterFunc(r.Deadline, cancel)
	return ctx, func() {
		hangUp.Stop()
		cancel()
	}
}

func (r *run) attempt(ctx context.Context, c *call) (wasShed bool, err error) {
	done, err := c.limiter(ctx, c.tenant)
	if err != nil {
		return true, err
	}
	err = r.work(ctx, c)
	done(err)
	return false, err
}

func (r *run) work(ctx context.Context, c *call) error {
	if c.cost == 0 {
		return errBadCall
	}
	var gone <-chan struct{}
	if r.IsProxy {
		gone = ctx.Done()
	}
	select {
	case err := <-r.server.submit(c.cost):
		return errors.Join(err, ctx.Err())
	case <-gone:
		return ctx.Err()
	}
}
