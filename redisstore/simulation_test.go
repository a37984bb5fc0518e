package redisstore

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/testredis"
)

// The simulation runs whole fleets on a fake clock and a fake network, against the real
// Lua in a real Redis. The seed fixes the fleet, its limits, its traffic and its faults.
// It holds each fleet to what docs/redis.md promises:
//
//   - A Redis that has lost nothing is not raised.
//   - A key that every node has seen spent gets nothing.
//   - Between two answers from Redis, a node admits at most its share of what it last
//     saw left and of what has returned since, and one request more in each period.
//   - Redis ends up with all that was admitted, and with nothing twice, but for what
//     was in a lost message, a crashed node, or a lost Redis and no node's memory.

var simulations = flag.Int("simulations", 18, "how many fleets TestSimulatedFleets runs")

// The limiters of a simulation. Each has one key.
const (
	spent   = "spent"   // a long quota that is used up before the faults begin
	quota   = "quota"   // a long quota that runs out among them
	rate    = "rate"    // a limit whose period passes many times
	counted = "counted" // a long quota that never runs out
)

var simulatedLimiters = []string{spent, quota, rate, counted}

const (
	faultsLast = 12 * time.Second
	largest    = 40 // the highest cost
)

func TestSimulatedFleets(t *testing.T) {
	t.Parallel()
	simulateEachSeed(t, func(t *testing.T, addr string, seed uint64) tally {
		return newSimulation(t, addr, seed).run()
	})
}

// simulateEachSeed runs each simulation in a bubble, on an empty Redis.
func simulateEachSeed(t *testing.T, simulate func(t *testing.T, addr string, seed uint64) tally) {
	server := testredis.Start(t)
	var total tally
	for seed := range uint64(*simulations) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			server.Do("flushall")
			synctest.Test(t, func(t *testing.T) { total.add(simulate(t, server.Addr, seed)) })
		})
	}
	t.Logf("%+v", total)
	if total.degradedAdmitted == 0 || total.degradedRefused == 0 || total.losses == 0 || total.restarts == 0 || total.lostMessages == 0 {
		t.Errorf("a kind of event never happened: %+v", total)
	}
}

// tally shows that the simulations had something to check.
type tally struct{ decisions, degradedAdmitted, degradedRefused, losses, restarts, lostMessages int }

func (a *tally) add(b tally) {
	a.decisions += b.decisions
	a.degradedAdmitted += b.degradedAdmitted
	a.degradedRefused += b.degradedRefused
	a.losses += b.losses
	a.restarts += b.restarts
	a.lostMessages += b.lostMessages
}

type simulation struct {
	t       *testing.T
	seed    uint64
	random  *rand.Rand // for the set-up and the faults
	hybrid  bool
	lossy   bool // whether any fault may lose usage
	limits  map[string]weir.Limit
	nodes   []*simulatedNode
	network *network

	mu sync.Mutex
	tally
	admitted int64 // of counted, as are the rest
	stored   int64 // what Redis has run, less what it has lost beyond any node's memory
	excused  int64 // what was in lost requests and crashed nodes

	// After a loss, and until the node with the greatest figure is heard, what other
	// nodes spend can disappear into that figure.
	witness    *simulatedNode
	absorbable int64
}

type simulatedNode struct {
	// Decisions hold this lock, which is a channel so that the fake clock can run meanwhile.
	busy     chan struct{}
	store    *Store
	limiters map[string]*weir.Limiter
	wire     *wire

	// The simulation's lock guards these.
	lastSeen map[string]*sighting
	troubled [troubles]int
	owed     int64 // of counted: admitted, and not yet sent
}

// sighting is Redis's last answer to a node for one key, and what the node has admitted since.
type sighting struct {
	at          time.Time
	used        int64
	admitted    int64
	fewestNodes int64
}

func newSimulation(t *testing.T, addr string, seed uint64) *simulation {
	s := &simulation{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 11)), lossy: seed%4 != 3}
	s.hybrid = s.random.IntN(3) == 0
	algorithm := []string{"fixed-window", "sliding-log", "sliding-window", "sliding-counter", "token-bucket", "leaky-bucket"}[seed%6]
	size := []int{2 + s.random.IntN(4), 6 + s.random.IntN(10), 16 + s.random.IntN(35)}[seed/6%3]
	if seed == 12 {
		size = 50
	}
	long := func(count int) string {
		if weir.Algorithm(algorithm).IsBucket() {
			return fmt.Sprintf("1/h %s burst %d", algorithm, count)
		}
		return fmt.Sprintf("%d/366day %s", count, algorithm)
	}
	s.limits = map[string]weir.Limit{}
	for name, text := range map[string]string{
		spent: long(1000), quota: long(100 * size), counted: long(1_000_000),
		rate: fmt.Sprintf("%d/%ds %s", largest+s.random.IntN(20*size), 1+s.random.IntN(5), algorithm),
	} {
		limit, err := weir.ParseLimit(text)
		s.check(err)
		s.limits[name] = limit
	}
	s.network = newNetwork(s, addr)
	for range size {
		n := &simulatedNode{busy: make(chan struct{}, 1), lastSeen: map[string]*sighting{}}
		n.wire = &wire{network: s.network, node: n, delay: time.Duration(100+s.random.IntN(10_000)) * time.Microsecond}
		s.nodes = append(s.nodes, n)
		s.start(n, nil)
	}
	return s
}

func (s *simulation) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Error(err)
	}
}

func (s *simulation) start(n *simulatedNode, state []byte) {
	options := []Option{WithState(state), WithLogger(slog.New(slog.DiscardHandler)), WithClock(time.Now)}
	if s.hybrid {
		options = append(options, Hybrid())
	}
	n.store = n.wire.open(options)
	n.limiters = map[string]*weir.Limiter{}
	for name, limit := range s.limits {
		limiter, err := weir.New(n.store, name, limit)
		s.check(err)
		n.limiters[name] = limiter
	}
}

func (s *simulation) run() tally {
	time.Sleep(time.Second) // for the nodes to count each other
	s.ask(s.nodes[0], spent, 1000)
	for _, n := range s.nodes {
		s.ask(n, spent, 1)
		s.ask(n, counted, 1)
	}

	end := time.Now().Add(faultsLast)
	var running sync.WaitGroup
	for i, n := range s.nodes {
		random := rand.New(rand.NewPCG(s.seed, uint64(100+i)))
		running.Go(func() {
			for time.Now().Before(end) {
				time.Sleep(time.Duration(random.IntN(150_000)) * time.Microsecond)
				s.ask(n, simulatedLimiters[random.IntN(len(simulatedLimiters))], 1+random.Int64N(1+random.Int64N(largest)))
			}
		})
	}
	for time.Now().Before(end) {
		time.Sleep(s.upTo(800 * time.Millisecond))
		running.Go(s.nextFault())
	}
	running.Wait()

	time.Sleep(5 * time.Second) // for every node to be heard
	s.checkRedis()
	for _, n := range s.nodes {
		s.check(n.store.Close())
	}
	time.Sleep(10 * time.Second) // for every timer to run out
	s.network.close()
	return s.tally
}

func (s *simulation) upTo(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d/time.Microsecond))) * time.Microsecond
}

// nextFault draws a fault, and returns the function that makes it happen and pass.
func (s *simulation) nextFault() func() {
	lasts := s.upTo([]time.Duration{400 * time.Millisecond, 4 * time.Second}[s.random.IntN(2)])
	part := s.random.Float64()
	var some []*simulatedNode
	for _, n := range s.nodes {
		if s.random.Float64() < 2*part {
			some = append(some, n)
		}
	}
	one := s.nodes[s.random.IntN(len(s.nodes))]
	kinds := []func(){
		func() { s.network.pause(min(lasts, 1500*time.Millisecond)) },
		func() { s.network.spoil(some, refuses, lasts) },
		func() { s.restart(one, false) },
	}
	if s.lossy {
		kinds = append(kinds,
			func() { s.network.pause(lasts) },
			func() { s.network.spoil(some, dropsRequests, lasts) },
			func() { s.network.spoil(some, dropsReplies, lasts) },
			func() { s.restart(one, true) },
			func() { s.restartRedis(lasts * time.Duration(len(some)%2)) },
		)
	}
	return kinds[s.random.IntN(len(kinds))]
}

// restart replaces a node with one that starts from its state. A node that crashes has
// saved just before, and reports nothing as it goes.
func (s *simulation) restart(n *simulatedNode, crashes bool) {
	n.busy <- struct{}{}
	defer func() { <-n.busy }()
	var state bytes.Buffer
	if crashes {
		s.check(n.store.Save(&state))
		s.mu.Lock()
		s.excused += max(n.owed, 0)
		n.owed = 0
		s.mu.Unlock()
		n.wire.replace()
	}
	_ = n.store.Close() // what it could not report is in the state
	if !crashes {
		s.check(n.store.Save(&state))
		n.wire.replace()
	}
	s.start(n, state.Bytes())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restarts++
}

// restartRedis has it come back empty.
func (s *simulation) restartRedis(lasts time.Duration) {
	s.network.empty(func() {
		s.losses++
		figure := func(n *simulatedNode) int64 { return n.lastSeen[counted].used }
		byFigure := func(a, b *simulatedNode) int { return cmp.Compare(figure(a), figure(b)) }
		s.witness = slices.MaxFunc(s.nodes, byFigure)
		s.absorbable = figure(s.witness) - figure(slices.MinFunc(s.nodes, byFigure))
		s.excused += max(s.stored-figure(s.witness), 0)
		s.stored = min(s.stored, figure(s.witness))
	})
	s.network.spoil(s.nodes, refuses, lasts)
}

func (s *simulation) ask(n *simulatedNode, name string, cost int64) {
	n.busy <- struct{}{}
	defer func() { <-n.busy }()
	nodesBefore := n.store.Nodes()
	d, err := n.limiters[name].AllowN(context.Background(), "key", cost)
	s.check(err)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.decisions++
	switch {
	case name == spent && d.Allowed && cost != 1000:
		s.t.Errorf("a spent key got %d: %+v", cost, d)
	case name == counted && d.Allowed:
		s.admitted += cost
		n.owed += cost
	}
	switch {
	case d.Degraded && d.Allowed:
		s.degradedAdmitted++
		s.checkShare(n, name, cost, int64(min(nodesBefore, n.store.Nodes())))
	case d.Degraded:
		s.degradedRefused++
	}
}

// checkShare holds a node that has just admitted cost on its own to the bound.
func (s *simulation) checkShare(n *simulatedNode, name string, cost, nodes int64) {
	seen := n.lastSeen[name]
	if seen == nil {
		seen = &sighting{at: time.Now()}
		n.lastSeen[name] = seen
	}
	seen.admitted += cost
	if seen.fewestNodes == 0 || nodes < seen.fewestNodes {
		seen.fewestNodes = nodes
	}

	limit, since := s.limits[name], time.Since(seen.at)+time.Millisecond
	left := limit.Burst() - seen.used
	if !limit.Algorithm().IsBucket() { // an overdraft ends with its window
		left = max(left, 0)
	}
	returned, periods := int64(0), int64(1)
	if name == rate {
		returned = limit.Count() * int64(since/limit.Period()+1)
		periods = int64(since/limit.Period() + 2)
		if limit.Algorithm().IsBucket() {
			returned = limit.Count()*int64(since)/int64(limit.Period()) + 1
			periods = 1
		}
	}
	if bound := max(left+returned, 0)/seen.fewestNodes + periods*largest; seen.admitted > bound || left+returned < cost {
		s.t.Errorf("%s, %v: one of %d nodes saw %d left %v ago, and has admitted %d since; the bound is %d",
			name, limit, seen.fewestNodes, left, since, seen.admitted, bound)
	}
}

func (s *simulation) checkRedis() {
	observer := &simulatedNode{lastSeen: map[string]*sighting{}}
	observer.wire = &wire{network: s.network, node: observer, delay: time.Millisecond}
	s.start(observer, nil)
	defer observer.store.Close()
	left := func(name string) int64 {
		d, err := observer.limiters[name].Peek(context.Background(), "key", 0)
		if err != nil || d.Degraded {
			s.t.Errorf("the last look gave %+v, %v", d, err)
		}
		return d.Remaining
	}
	if remaining := left(spent); remaining != 0 {
		s.t.Errorf("Redis has %d left of the spent key", remaining)
	}
	used := s.limits[counted].Burst() - left(counted)
	s.mu.Lock()
	defer s.mu.Unlock()
	least, most := s.admitted-s.excused, s.admitted
	if !s.lossy {
		least = s.admitted
	}
	s.t.Logf("%d nodes, hybrid %v: %d admitted, Redis has %d, and may have from %d to %d", len(s.nodes), s.hybrid, s.admitted, used, least, most)
	if used < least || used > most {
		s.t.Error("Redis has lost usage, or counted it twice")
	}
}
