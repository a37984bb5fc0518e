package loadsim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// UntunedScenarios have backends and loads that are drawn at random. The controller was not
// developed on these draws.
func UntunedScenarios() (all []Scenario) {
	const firstDraw = 1000
	for i := range uint64(12) {
		all = append(all, Draw(firstDraw+i))
	}
	return all
}

// Draw returns a random scenario. A third of them are healthy.
func Draw(seed uint64) Scenario {
	random := rand.New(rand.NewPCG(seed, 16))
	between := func(least, most float64) float64 { return least * math.Pow(most/least, random.Float64()) }

	spell := Spell{Length: time.Minute}
	spell.Backend = Backend{Cores: int(between(1, 100)), IsPool: random.IntN(3) == 0}
	spell.Backend.SlowsPast = int(float64(spell.Backend.Cores) * between(3, 10))
	callsPerSecond := between(100, 1000)
	spell.Costs.Mean = time.Duration(float64(spell.Backend.Cores) / callsPerSecond * float64(time.Second))
	spell.Costs.Sigma = between(0.1, 1)
	if random.IntN(4) == 0 {
		spell.Costs.DearPart = between(0.02, 0.2)
		spell.Costs.DearBy = between(3, 20)
	}
	if random.IntN(3) == 0 {
		spell.Backend.Wait = time.Duration(float64(spell.Costs.Mean) * between(0.3, 3))
	}
	latency := spell.Costs.Mean + spell.Backend.Wait
	spell.Length = max(spell.Length, 500*latency)

	s := Scenario{Measured: spell, Deadline: max(time.Second, 100*latency), IsHealthy: seed%3 == 0}
	load := between(1.5, 4)
	if s.IsHealthy {
		load = between(0.5, 0.85)
	}
	s.Measured.Classes = []Class{{Load: load}}
	if !s.IsHealthy {
		s.Measured.Classes = []Class{{Load: 0.1, Tenant: "light", IsProtected: true}, {Load: load - 0.1, Tenant: "heavy"}}
	}
	if random.IntN(3) > 0 {
		s.Before = spell
		s.Before.Length /= 3
		s.Before.Classes = []Class{{Load: 0.1, Tenant: "light"}, {Load: between(0.2, 0.6), Tenant: "heavy"}}
	}
	s.Name = fmt.Sprintf("%d cores at %v under load %.1f", spell.Backend.Cores, spell.Costs.Mean.Round(time.Millisecond), load)
	return s
}
