package redisstore

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/weir-go/weir"
)

// This simulation has nodes take and release places on the fake network, while callers leave at
// any moment. It holds each fleet to these promises:
//
//   - While nothing fails, no more places are held than there are.
//   - Soon after the last fault, Redis counts every place that is held.
//   - Within 15 s, it counts nothing else, whatever was lost and whoever was killed.

const simulatedPlaces = 30

var simulatedKeys = []string{"a", "b"}

func TestSimulatedPlaces(t *testing.T) {
	t.Parallel()
	simulateEachSeed(t, func(t *testing.T, addr string, seed uint64) tally {
		return newPlacesSimulation(t, addr, seed).run()
	})
}

type placesSimulation struct {
	*simulation
	hasFaults bool
	held      map[*simulatedNode]map[string]int64 // by key; the simulation's lock guards it
	kept      []*weir.Permit                      // that are held until the end; likewise
}

func newPlacesSimulation(t *testing.T, addr string, seed uint64) *placesSimulation {
	s := &placesSimulation{hasFaults: seed%3 != 0, held: map[*simulatedNode]map[string]int64{}}
	s.simulation = &simulation{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 12))}
	s.network = newNetwork(s.simulation, addr)
	for range 2 + s.random.IntN(4) {
		n := &simulatedNode{lastSeen: map[string]*sighting{}}
		n.wire = &wire{network: s.network, node: n, delay: time.Duration(100+s.random.IntN(10_000)) * time.Microsecond}
		n.store = n.wire.open([]Option{WithLogger(slog.New(slog.DiscardHandler)), WithClock(time.Now)})
		places, err := weir.New(n.store, "places", weir.InFlight(simulatedPlaces))
		s.check(err)
		rate, err := weir.New(n.store, "rate", weir.SlidingWindow(60, time.Second))
		s.check(err)
		n.limiters = map[string]*weir.Limiter{"places": places, "rate": rate}
		s.nodes = append(s.nodes, n)
		s.held[n] = map[string]int64{}
	}
	return s
}

func (s *placesSimulation) run() tally {
	time.Sleep(time.Second) // for the nodes to count each other
	end := time.Now().Add(faultsLast / 2)
	var running sync.WaitGroup
	for i := range 4 * len(s.nodes) {
		random := rand.New(rand.NewPCG(s.seed, uint64(100+i)))
		running.Go(func() {
			for time.Now().Before(end) {
				s.work(s.nodes[i/4], random)
			}
		})
	}
	for s.hasFaults && time.Now().Before(end) {
		time.Sleep(s.upTo(800 * time.Millisecond))
		running.Go(s.nextFault())
	}
	running.Wait()

	time.Sleep(5 * time.Second) // for every lost message to be given up, and every node to be heard
	s.checkCounts(func(counted, held int64) bool { return counted >= held })
	if s.hasFaults {
		s.kill(s.nodes[len(s.nodes)-1])
		time.Sleep(15 * time.Second)
	}
	isExact := func(counted, held int64) bool { return counted == held }
	s.checkCounts(isExact)
	for _, permit := range s.kept {
		permit.Release()
	}
	clear(s.held)
	s.checkCounts(isExact)

	for _, n := range s.nodes {
		_ = n.store.Close() // which fails for a node that was killed
	}
	time.Sleep(10 * time.Second) // for every timer to run out
	s.network.close()
	return s.tally
}

// work is one request, whose caller may leave before it has an answer.
func (s *placesSimulation) work(n *simulatedNode, random *rand.Rand) {
	time.Sleep(time.Duration(random.IntN(50_000)) * time.Microsecond)
	key := simulatedKeys[random.IntN(len(simulatedKeys))]
	cost := 1 + random.Int64N(8)
	claims := []weir.Claim{n.limiters["places"].Claim(key, cost), n.limiters["rate"].Claim(key, 1)}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if random.IntN(4) == 0 {
		time.AfterFunc(time.Duration(random.IntN(20_000))*time.Microsecond, cancel)
	}
	permit, _ := weir.Acquire(ctx, claims[:1+random.IntN(2)]...) // it fails only if the caller has left
	s.count(permit.Decision)
	if !permit.Allowed {
		return
	}
	s.hold(n, key, cost)
	if cost == 1 && random.IntN(4) == 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.kept = append(s.kept, permit)
		return
	}
	time.Sleep(time.Duration(random.IntN(400_000)) * time.Microsecond)
	s.hold(n, key, -cost)
	permit.Release()
}

func (s *placesSimulation) count(d weir.Decision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decisions++
	switch {
	case d.Degraded && d.Allowed:
		s.degradedAdmitted++
	case d.Degraded:
		s.degradedRefused++
	}
}

func (s *placesSimulation) hold(n *simulatedNode, key string, cost int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[n][key] += cost
	if held := s.heldOf(key); held > simulatedPlaces && !s.hasFaults {
		s.t.Errorf("%d places of %s are held", held, key)
	}
}

// heldOf needs the simulation's lock.
func (s *placesSimulation) heldOf(key string) (held int64) {
	for _, byKey := range s.held {
		held += byKey[key]
	}
	return held
}

func (s *placesSimulation) nextFault() func() {
	lasts := s.upTo([]time.Duration{400 * time.Millisecond, 4 * time.Second}[s.random.IntN(2)])
	nodes := s.nodes[:1+s.random.IntN(len(s.nodes))]
	how := trouble(s.random.IntN(int(troubles)))
	switch s.random.IntN(6) {
	case 0:
		return func() { s.network.pause(lasts) }
	case 1:
		return func() { s.network.empty(func() { s.losses++ }) }
	}
	return func() { s.network.spoil(nodes, how, lasts) }
}

func (s *placesSimulation) kill(n *simulatedNode) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n.wire.dead = true
	delete(s.held, n)
	s.restarts++
}

// checkCounts asks under a count so high that no overdraft is hidden.
func (s *placesSimulation) checkCounts(isRight func(counted, held int64) bool) {
	s.t.Helper()
	const high = 1_000_000
	l, err := weir.New(s.nodes[0].store, "places", weir.InFlight(high))
	s.check(err)
	for _, key := range simulatedKeys {
		d, err := l.Peek(context.Background(), key, 0)
		s.check(err)
		s.mu.Lock()
		held := s.heldOf(key)
		s.mu.Unlock()
		if d.Degraded || !isRight(high-d.Remaining, held) {
			s.t.Errorf("Redis counts %d places of %s, and %d are held: %+v", high-d.Remaining, key, held, d)
		}
	}
}
