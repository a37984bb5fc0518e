package redisstore_test

import (
	"bufio"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/testenv"
	"github.com/weir-go/weir/internal/testredis"
	"github.com/weir-go/weir/redisstore"
)

func acquire(t *testing.T, l *weir.Limiter, key string, cost int64) *weir.Permit {
	t.Helper()
	permit, err := weir.Acquire(ctx, l.Claim(key, cost))
	if err != nil {
		t.Error(err)
	}
	return permit
}

// freePlaces is -1 while Redis is out of reach.
func freePlaces(t *testing.T, l *weir.Limiter, key string) int64 {
	t.Helper()
	d, err := l.Peek(ctx, key, 0)
	if err != nil {
		t.Error(err)
	}
	if d.Degraded {
		return -1
	}
	return d.Remaining
}

// takeAllPlaces acquires one place after another until it is refused.
func takeAllPlaces(t *testing.T, l *weir.Limiter, key string) (permits []*weir.Permit) {
	t.Helper()
	for {
		permit := acquire(t, l, key, 1)
		if !permit.Allowed {
			return permits
		}
		permits = append(permits, permit)
	}
}

func isLost(permit *weir.Permit) bool {
	select {
	case <-permit.Lost():
		return true
	default:
		return false
	}
}

func TestPlacesAreLinearizable(t *testing.T) {
	t.Parallel()
	const count = 10
	type output struct {
		allowed   bool
		remaining int64
	}
	model := porcupine.Model{
		Init: func() any { return int64(0) },
		Step: func(state, in, out any) (bool, any) {
			used := state.(int64)
			cost := in.(int64) // negative for a release
			switch {
			case cost < 0:
				return true, used + cost
			case used+cost > count:
				return out == output{false, count - used}, used
			}
			return out == output{true, count - used - cost}, used + cost
		},
	}

	url := testredis.Start(t).URL()
	nodes := []*weir.Limiter{limiter(t, open(t, url), "a", "10 in-flight"), limiter(t, open(t, url), "a", "10 in-flight")}
	began := time.Now()
	var mu sync.Mutex
	var history []porcupine.Operation
	record := func(client int, called time.Duration, cost int64, out output) {
		returned := time.Since(began)
		mu.Lock()
		defer mu.Unlock()
		history = append(history, porcupine.Operation{ClientId: client, Input: cost, Call: int64(called), Output: out, Return: int64(returned)})
	}
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			random := mathrand.New(mathrand.NewPCG(uint64(client), 4))
			for range 150 {
				cost := 1 + random.Int64N(5)
				called := time.Since(began)
				permit := acquire(t, nodes[client%2], "key", cost)
				record(client, called, cost, output{permit.Allowed, permit.Remaining})
				if permit.Allowed {
					called = time.Since(began)
					permit.Release()
					record(client, called, -cost, output{})
				}
			}
		})
	}
	clients.Wait()
	if refusals := 2*8*150 - len(history); refusals == 0 {
		t.Error("nothing was refused")
	}
	equal(t, "the history", porcupine.CheckOperationsTimeout(model, history, time.Minute), porcupine.Ok)
}

const holderVariable = "WEIR_TEST_HOLDER_OF"

// holdPlaces is the process that TestAKilledNodesPlacesReturn kills. It ends with its input.
func holdPlaces(t *testing.T, url string) {
	permit := acquire(t, limiter(t, open(t, url), "streams", "5 in-flight"), "key", 3)
	fmt.Println(permit.Allowed)
	_, _ = os.Stdin.Read(make([]byte, 1))
}

func TestAKilledNodesPlacesReturn(t *testing.T) {
	if url := os.Getenv(holderVariable); url != "" {
		holdPlaces(t, url)
		return
	}
	t.Parallel()
	url := testredis.Start(t).URL()
	streams := limiter(t, open(t, url), "streams", "5 in-flight")
	long := acquire(t, streams, "key", 2)

	holder := exec.Command(os.Args[0], "-test.run=^TestAKilledNodesPlacesReturn$")
	holder.Env = append(os.Environ(), holderVariable+"="+url)
	_, inErr := holder.StdinPipe()
	output, outErr := holder.StdoutPipe()
	if err := errors.Join(inErr, outErr, holder.Start()); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(output).ReadString('\n')
	equal(t, "the holder's verdict", line, "true\n")
	equal(t, "free places", freePlaces(t, streams, "key"), 0)
	_ = holder.Process.Kill()
	_ = holder.Wait()

	killedAt := time.Now()
	patient := streams.Claim("key", 3)
	patient.MaxDelay = 15 * time.Second
	permit, err := weir.AcquireWait(ctx, patient)
	if err != nil {
		t.Fatal(err)
	}
	permit.Release()
	t.Log("the places returned after", time.Since(killedAt))

	// The living node's place is older than a lease by now, also in the eyes of a node that is new.
	equal(t, "free places", freePlaces(t, limiter(t, open(t, url), "streams", "5 in-flight"), "key"), 3)
	equal(t, "lost", isLost(long), false)
}

var callsOf = regexp.MustCompile(`cmdstat_eval(?:sha)?:calls=(\d+)`)

func scriptsRun(server *testredis.Server) (calls int) {
	for _, match := range callsOf.FindAllStringSubmatch(server.Do("info", "commandstats"), -1) {
		n, _ := strconv.Atoi(match[1])
		calls += n
	}
	return calls
}

func TestOpenPlacesCostNoCallsOfTheirOwn(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	streams := limiter(t, open(t, server.URL(), redisstore.WithMaxBytes(0)), "streams", "1 in-flight")
	const callers = 100
	const each = 100
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for i := range each {
				equal(t, "allowed", acquire(t, streams, fmt.Sprint(caller, " ", i), 1).Allowed, true)
			}
		})
	}
	group.Wait()

	began := time.Now()
	before := scriptsRun(server)
	time.Sleep(4 * time.Second)
	calls := scriptsRun(server) - before
	heartbeats := int(time.Since(began)/(250*time.Millisecond)) + 1
	renewals := int(time.Since(began)/(3*time.Second)) + 1
	idle := 2 * heartbeats // each has a read of the bans beside it
	checks := 4 * renewals // of the latest changes, which may go in a few batches
	if calls > idle+renewals+checks {
		t.Errorf("%d scripts ran, and an idle node runs %d", calls, idle)
	}
	equal(t, "free places", freePlaces(t, streams, "0 0"), 0)
}

func TestAReleaseWakesAWaiterOnAnotherNode(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]string{"standalone": testredis.Start(t).URL(), "cluster": testredis.Cluster(t)[0].URL()} {
		nodes := []*weir.Limiter{limiter(t, open(t, url), "a", "1 in-flight"), limiter(t, open(t, url), "a", "1 in-flight")}
		permit := acquire(t, nodes[0], "key", 1)
		var waited time.Duration
		const turns = 10
		for turn := range turns {
			const heldFor = 50 * time.Millisecond
			began := time.Now()
			time.AfterFunc(heldFor, permit.Release)
			next, err := weir.AcquireWait(ctx, nodes[(turn+1)%2].Claim("key", 1))
			if err != nil || time.Since(began) < heldFor {
				t.Fatalf("%s: got %v after %v", name, err, time.Since(began))
			}
			waited += time.Since(began)
			permit = next
		}
		// Were they not woken, the waiters would ask again every three seconds.
		if waited > turns*time.Second/2 {
			t.Errorf("%s: the waits took %v", name, waited)
		}
	}
}

func TestPlacesNeedNoRightsButThoseOfDecisions(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	server.Do("acl", "setuser", "weir", "on", ">secret", "~weir:*", "+eval", "+evalsha", "+time", "+mget", "+psetex", "+del",
		"+getrange", "+setrange", "+pexpire", "+zadd", "+zrem", "+zremrangebyscore", "+zcard")
	url := "redis://weir:secret@" + server.Addr
	permit := acquire(t, limiter(t, open(t, url), "a", "1 in-flight"), "key", 1)
	time.AfterFunc(200*time.Millisecond, permit.Release)
	patient := limiter(t, open(t, url), "a", "1 in-flight").Claim("key", 1)
	patient.MaxDelay = 8 * time.Second
	if _, err := weir.AcquireWait(ctx, patient); err != nil {
		t.Fatal(err)
	}
}

func TestPlacesInAnOutage(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	stores := []*redisstore.Store{open(t, server.URL()), open(t, server.URL())}
	testenv.Eventually(t, "the nodes count each other", func() bool { return stores[0].Nodes() == 2 && stores[1].Nodes() == 2 })
	a := limiter(t, stores[0], "streams", "10 in-flight")
	b := limiter(t, stores[1], "streams", "10 in-flight")
	acquire(t, b, "full", 10)
	acquire(t, a, "full", 1)
	acquire(t, b, "key", 2)
	before := acquire(t, a, "key", 2)

	server.Kill()
	equal(t, "places of a key that others have filled", len(takeAllPlaces(t, a, "full")), 0)
	equal(t, "places of a key that the node does not know", len(takeAllPlaces(t, a, "new")), 5)
	share := takeAllPlaces(t, a, "key")
	equal(t, "half of the 6 that were free", len(share), 3)
	before.Release()
	share[0].Release()
	equal(t, "places that the node has released", len(takeAllPlaces(t, a, "key")), 3)

	server.Restart() // with no data
	isRestored := func() bool {
		return freePlaces(t, b, "key") == 3 && freePlaces(t, b, "new") == 5 && freePlaces(t, a, "full") == 0
	}
	testenv.Eventually(t, "Redis has the places of both nodes", isRestored)
	share[1].Release()
	equal(t, "free places", freePlaces(t, b, "key"), 4)
}

func TestALeaseFromAnOutageGoesOnAfterIt(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	streams := limiter(t, open(t, server.URL()), "streams", "2 in-flight")
	before := lease(t, streams, "key")
	server.Kill()
	during := lease(t, streams, "key")
	equal(t, "verdicts", [3]bool{during.Allowed, during.Degraded, lease(t, streams, "key").Allowed}, [3]bool{true, true, false})
	equal(t, "a renewal in the outage", streams.Renew(ctx, before, "key"), nil)

	server.Restart()
	testenv.Eventually(t, "Redis is back", func() bool { return freePlaces(t, streams, "key") == 2 })
	equal(t, "renewals", errors.Join(streams.Renew(ctx, before, "key"), streams.Renew(ctx, during, "key")), nil)
	equal(t, "free places", freePlaces(t, streams, "key"), 0)
}

func TestANodeThatIsCutOffLearnsThatItsPlacesAreLost(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	relay := testredis.StartRelay(t, server.Addr)
	cutOff := limiter(t, open(t, relay.URL()), "streams", "2 in-flight")
	other := limiter(t, open(t, server.URL()), "streams", "2 in-flight")
	permit := acquire(t, cutOff, "key", 2)

	relay.CutOff.Store(true)
	testenv.Within(t, 20*time.Second, "the places return", func() bool { return freePlaces(t, other, "key") == 2 })
	equal(t, "lost by then", isLost(permit), true)

	relay.CutOff.Store(false)
	testenv.Eventually(t, "work that goes on counts again", func() bool { return freePlaces(t, other, "key") == 0 })
	permit.Release()
	equal(t, "free places", freePlaces(t, other, "key"), 2)
	equal(t, "a later permit is lost", isLost(acquire(t, cutOff, "key", 1)), false)
}

func TestAKeyThatRedisEvictsGetsItsPlacesBack(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	streams := limiter(t, open(t, server.URL()), "streams", "3 in-flight", "100/h")
	acquire(t, streams, "key", 2)
	server.Do("eval", `for _, key in ipairs(redis.call('KEYS', 'weir:{*')) do redis.call('DEL', key) end return 1`, "0")
	equal(t, "places", len(takeAllPlaces(t, streams, "key")), 1)
}

// Redis stays up throughout, so no request fails. That is how an idle node meets a replica that
// has taken over.
func TestAnIdleNodeFindsThatRedisHasLostAChange(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*testing.T, *weir.Limiter, *weir.Permit)
		free   int64
	}{
		"a release": {func(_ *testing.T, _ *weir.Limiter, first *weir.Permit) { first.Release() }, 3},
		"a take":    {func(t *testing.T, l *weir.Limiter, _ *weir.Permit) { acquire(t, l, "key", 2) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testredis.Start(t)
			streams := limiter(t, open(t, server.URL()), "streams", "3 in-flight")
			other := limiter(t, open(t, server.URL()), "streams", "3 in-flight")
			first := acquire(t, streams, "key", 1)
			key := server.Client.Keys(ctx, "weir:{*").Val()[0]
			replicated := server.Do("get", key)
			c.change(t, streams, first)
			server.Do("set", key, replicated, "keepttl")

			testenv.Within(t, 14*time.Second, "the count is right", func() bool { return freePlaces(t, other, "key") == c.free })
		})
	}
}

func lease(t *testing.T, l *weir.Limiter, key string) weir.Decision {
	t.Helper()
	each := make([]weir.Decision, 1)
	if _, err := weir.LeaseEach(ctx, []weir.Claim{l.Claim(key, 1)}, each); err != nil {
		t.Error(err)
	}
	return each[0]
}

var microsOf = regexp.MustCompile(`cmdstat_evalsha:calls=\d+,usec=(\d+)`)

// A lease under other keys is the yardstick, so the speed of the machine does not matter.
func TestThousandsOfLeasesOnOneKeyDoNotStallRedis(t *testing.T) {
	server := testredis.Start(t)
	streams := limiter(t, open(t, server.URL(), redisstore.WithClock(midnight().Now)), "streams", "10000 in-flight")
	const callers = 500
	const each = 20
	// timeOfLeases is what Redis spends to take all leases and to free every second one.
	timeOfLeases := func(keyOf func(caller int) string) int {
		server.Do("config", "resetstat")
		var group sync.WaitGroup
		for caller := range callers {
			group.Go(func() {
				var leases [each]weir.Decision
				for i := range leases {
					leases[i] = lease(t, streams, keyOf(caller))
				}
				for _, d := range leases[:each/2] {
					equal(t, "settling", streams.Settle(ctx, d, keyOf(caller), 1, 1), nil)
				}
			})
		}
		group.Wait()
		micros, _ := strconv.Atoi(microsOf.FindStringSubmatch(server.Do("info", "commandstats"))[1])
		return micros
	}
	apart := timeOfLeases(strconv.Itoa)
	together := timeOfLeases(func(int) string { return "key" })
	t.Log(together, "µs on one key, and", apart, "on many")
	if together > 8*apart {
		t.Error("that is too long")
	}
	equal(t, "free places", freePlaces(t, streams, "key"), callers*each/2)
}

func TestCloseEndsAWaitForPlaces(t *testing.T) {
	t.Parallel()
	store := open(t, testredis.Start(t).URL())
	streams := limiter(t, store, "streams", "1 in-flight")
	acquire(t, streams, "key", 1)
	time.AfterFunc(200*time.Millisecond, func() { _ = store.Close() })
	began := time.Now()
	_, err := weir.AcquireWait(ctx, streams.Claim("key", 1))
	// Were it not woken, the waiter would ask again after three seconds.
	if !errors.Is(err, redisstore.ErrClosed) || time.Since(began) > 2500*time.Millisecond {
		t.Errorf("got %v after %v", err, time.Since(began))
	}
}
