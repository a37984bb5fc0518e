package loadsim

import (
	"math"
	"time"

	"github.com/weir-go/weir"
)

// usual does 400 calls a second.
var (
	usualBackend = Backend{Cores: 8, SlowsPast: 32}
	usualCosts   = Costs{Mean: 20 * time.Millisecond, Sigma: 0.5}
)

// Scenarios are those that the controller was developed on.
func Scenarios() []Scenario {
	return []Scenario{
		scenario("healthy", 0.8, 0.8, healthy),
		scenario("bursts", 0.4, 0.4, healthy, func(s *Scenario) {
			s.Measured.Burst = 100
			s.Measured.BurstEvery = 2 * time.Second
		}),
		scenario("slower", 0.7, 0.7, healthy, func(s *Scenario) { s.Measured.Backend.Wait = 200 * time.Millisecond }),
		scenario("wide", 0, 0.8, healthy, deadline(5*time.Second), both(func(s *Spell) {
			s.Backend = Backend{Cores: 400, SlowsPast: 1600}
			s.Costs.Mean = 400 * time.Millisecond
		})),
		scenario("step", 0.5, 3),
		scenario("cold", 0, 3),
		scenario("drift", 2, 2, func(s *Scenario) { s.Before.Length = 14 * time.Minute }),
		scenario("brownout", 0.8, 3.2, func(s *Scenario) { s.Measured.Backend.Cores = 2 }),
		scenario("mixed", 0.5, 2, deadline(3*time.Second), both(mixed)),
		scenario("llm", 0.5, 2, deadline(30*time.Second), both(func(s *Spell) {
			s.Backend = Backend{Cores: 16, SlowsPast: 64}
			s.Costs.Mean = 2 * time.Second
			s.Length *= 10
		})),
		scenario("priority", 0.5, 3, classes(priorities...)),
		scenario("tenants", 0.5, 3, classes(tenants...)),

		scenario("wide and slow", 0, 0.8, healthy, deadline(2*time.Minute), both(func(s *Spell) {
			s.Backend = Backend{Cores: 1500}
			s.Costs.Mean = 10 * time.Second
			s.Length *= 3
		}), func(s *Scenario) { s.IsProxy = true }),
		scenario("early knee", 0.5, 3, both(func(s *Spell) { s.Backend.SlowsPast = 8 })),
		scenario("pool", 0.5, 3, both(func(s *Spell) { s.Backend = Backend{Cores: 8, IsPool: true} })),
		scenario("four times slower", 0.8, 3.2, func(s *Scenario) { s.Measured.Costs.Mean *= 4 }),
		scenario("recovery", 3.2, 0.8, func(s *Scenario) { s.Before.Backend.Cores = 2 }),
		scenario("ramp", 0.5, 1.3, func(s *Scenario) { s.Measured.RampsFrom = 0.5 }),
		scenario("fast failures", 0.5, 3, classes(priorities...), both(func(s *Spell) { s.Backend.FailsPast = 24 })),
		scenario("failing calls", 0.5, 4, both(func(s *Spell) { s.Costs.FailingPart = 0.3 })),
		scenario("retries", 0.5, 2, func(s *Scenario) { s.Retries = 3 }),
		scenario("shifting mix", 2, 2, deadline(3*time.Second), func(s *Scenario) {
			mixed(&s.Measured)
			s.Measured.Costs.Mean *= 3
		}),
		scenario("three nodes", 0.5, 3, classes(priorities...), func(s *Scenario) { s.Nodes = 3 }),
		scenario("proxy", 0.5, 3, func(s *Scenario) { s.IsProxy = true }),
		scenario("made-up tenants", 0.5, 3, classes(tenants...), func(s *Scenario) { s.Measured.Classes[5].Names = math.MaxInt }),
		scenario("many made-up tenants", 0.5, 3, classes(tenants...), func(s *Scenario) { s.Measured.Classes[5].Names = 200 }),
	}
}

var priorities = []Class{
	{Load: 0.3, Priority: weir.PriorityHigh, IsProtected: true},
	{Load: 0.5},
	{Load: 2.2, Priority: weir.PriorityLow},
}

var tenants = []Class{
	{Load: 0.05, Tenant: "a", IsProtected: true},
	{Load: 0.05, Tenant: "b", IsProtected: true},
	{Load: 0.1, Tenant: "c", IsProtected: true},
	{Load: 0.4, Tenant: "d"},
	{Load: 0.6, Tenant: "e"},
	{Load: 1.8, Tenant: "f"},
}

// scenario has the usual backend under one load for 20 seconds, unless that load is 0, and then
// under another for a minute.
func scenario(name string, before, measured float64, changes ...func(*Scenario)) Scenario {
	s := Scenario{Name: name, Deadline: time.Second}
	s.Measured = Spell{Length: time.Minute, Backend: usualBackend, Costs: usualCosts, Classes: []Class{{Load: measured}}}
	if before > 0 {
		s.Before = Spell{Length: 20 * time.Second, Backend: usualBackend, Costs: usualCosts, Classes: []Class{{Load: before}}}
	}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func healthy(s *Scenario) { s.IsHealthy = true }

func deadline(d time.Duration) func(*Scenario) { return func(s *Scenario) { s.Deadline = d } }

func both(change func(*Spell)) func(*Scenario) {
	return func(s *Scenario) {
		change(&s.Before)
		change(&s.Measured)
	}
}

func mixed(s *Spell) {
	s.Costs.DearPart = 0.1
	s.Costs.DearBy = 41
}

// classes divides the load of each spell among some classes, in proportion to theirs.
func classes(all ...Class) func(*Scenario) {
	var total float64
	for _, class := range all {
		total += class.Load
	}
	return both(func(s *Spell) {
		if s.Length == 0 {
			return
		}
		load := s.Classes[0].Load
		s.Classes = nil
		for _, class := range all {
			class.Load *= load / total
			s.Classes = append(s.Classes, class)
		}
	})
}
