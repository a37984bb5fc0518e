package redisstore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/testenv"
	"github.com/weir-go/weir/internal/testredis"
	"github.com/weir-go/weir/redisstore"
)

// quotas are limits of 1,000 under which nothing returns while a test runs.
var quotas = []string{
	"1000/month", "1000/366day sliding-log", "1000/366day", "1000/366day sliding-counter", "1000/366day token-bucket", "1000/366day leaky-bucket",
}

// eachQuota returns a limiter for each of the quotas.
func eachQuota(t *testing.T, store weir.Store) (limiters []*weir.Limiter) {
	for _, quota := range quotas {
		limiters = append(limiters, limiter(t, store, quota, quota))
	}
	return limiters
}

func spend(t *testing.T, store weir.Store, key string, cost int64) {
	t.Helper()
	for _, l := range eachQuota(t, store) {
		equal(t, l.Name()+": allowed", ask(t, l, key, cost).Allowed, true)
	}
}

func charge(t *testing.T, store weir.Store, key string, cost int64) {
	t.Helper()
	for _, l := range eachQuota(t, store) {
		_, err := l.Charge(ctx, key, cost)
		equal(t, l.Name()+": error", err, nil)
	}
}

// hasLeft wants Redis itself to say so.
func hasLeft(t *testing.T, store weir.Store, key string, want int64) {
	t.Helper()
	for _, l := range eachQuota(t, store) {
		if d := ask(t, l, key, 0); d.Remaining != want || d.Degraded {
			t.Errorf("%s has %d left of %s, want %d; degraded: %v", key, d.Remaining, l.Name(), want, d.Degraded)
		}
	}
}

// comesToHaveLeft is hasLeft, once the nodes have had the time to tell Redis.
func comesToHaveLeft(t *testing.T, store weir.Store, key string, want int64) {
	t.Helper()
	for _, l := range eachQuota(t, store) {
		testenv.Eventually(t, key+" has "+strconv.Itoa(int(want))+" left of "+l.Name(), func() bool {
			d := ask(t, l, key, 0)
			return d.Remaining == want && !d.Degraded
		})
	}
}

func isBack(t *testing.T, stores ...*redisstore.Store) {
	t.Helper()
	for _, store := range stores {
		recovers(t, limiter(t, store, "probe", "1000000/s"))
	}
}

// fleetOf opens n stores that have counted each other.
func fleetOf(t *testing.T, n int, url string) (stores []*redisstore.Store) {
	for range n {
		stores = append(stores, open(t, url))
	}
	for _, store := range stores {
		testenv.Eventually(t, "the nodes count each other", func() bool { return store.Nodes() == n })
	}
	return stores
}

// admitted asks each store 30 times under one quota, and adds up the cost that passes.
func admitted(t *testing.T, stores []*redisstore.Store, quota, key string, cost int64) (total int64) {
	for _, store := range stores {
		l := limiter(t, store, quota, quota)
		for range 30 {
			if ask(t, l, key, cost).Allowed {
				total += cost
			}
		}
	}
	return total
}

func TestAPauseGivesASpentKeyNothing(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	store := open(t, server.URL(), redisstore.WithTimeout(redisstore.DefaultTimeout))
	spend(t, open(t, server.URL()), "k", 1000)
	comesToHaveLeft(t, store, "k", 0)
	limiters := eachQuota(t, store)

	var stop atomic.Bool
	var allowed, degraded atomic.Int64
	var callers sync.WaitGroup
	for caller := range 50 {
		callers.Go(func() {
			for ; !stop.Load(); time.Sleep(5 * time.Millisecond) {
				d := ask(t, limiters[caller%len(limiters)], "k", 1)
				if d.Allowed {
					allowed.Add(1)
				}
				if d.Degraded {
					degraded.Add(1)
					equal(t, "the wait that Redis named stands", d.RetryAfter > time.Second, true)
				}
			}
		})
	}
	for range 3 {
		before := degraded.Load()
		server.Freeze()
		testenv.Eventually(t, "decisions are degraded", func() bool { return degraded.Load() > before+100 })
		server.Thaw()
		isBack(t, store)
	}
	stop.Store(true)
	callers.Wait()
	equal(t, "allowed", allowed.Load(), 0)
}

func TestAnOutageSharesOutWhatWasLeft(t *testing.T) {
	t.Parallel()
	relay := testredis.StartRelay(t, testredis.Start(t).Addr)
	stores := fleetOf(t, 20, relay.URL())
	for key, cost := range map[string]int64{"spent": 1000, "small": 600, "large": 600} {
		spend(t, stores[0], key, cost)
		for _, store := range stores {
			hasLeft(t, store, key, 1000-cost)
		}
	}
	relay.CutOff.Store(true)
	for _, quota := range quotas {
		equal(t, quota+", spent", admitted(t, stores, quota, "spent", 500), 0)
		equal(t, quota+", spent", admitted(t, stores, quota, "spent", 1), 0)
		equal(t, quota+", more than was left", admitted(t, stores, quota, "large", 401), 0)
		equal(t, quota+", one request each", admitted(t, stores, quota, "large", 50), 20*50)
		equal(t, quota+", what was left", admitted(t, stores, quota, "small", 1), 400)
		equal(t, quota+", an unknown key", admitted(t, stores, quota, "unknown", 10), 1000)
	}
}

func TestNodesThatStartInAnOutageAssumeAFleet(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	var saved bytes.Buffer
	equal(t, "save", fleetOf(t, 4, server.URL())[0].Save(&saved), nil)
	server.Kill()
	for want, options := range map[int64][]redisstore.Option{
		100: nil,
		200: {redisstore.WithNodes(5)},
		250: {redisstore.WithState(saved.Bytes())},
		50:  {redisstore.WithState(saved.Bytes()), redisstore.WithNodes(20)},
	} {
		stores := []*redisstore.Store{open(t, server.URL(), options...)}
		equal(t, "a node's share", admitted(t, stores, "1000/month", "k", 10), want)
	}
}

// knowsOfOutage makes sure that the store's next calls are not sent.
func knowsOfOutage(t *testing.T, stores ...*redisstore.Store) {
	for _, store := range stores {
		for range 3 {
			equal(t, "degraded", ask(t, limiter(t, store, "probe", "1/s"), "k", 0).Degraded, true)
		}
	}
}

func TestWhatHappensInAnOutageIsReportedOnce(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	relay := testredis.StartRelay(t, server.Addr)
	stores := fleetOf(t, 2, relay.URL())
	limiters := eachQuota(t, stores[0])
	var before []weir.Decision
	for _, l := range limiters {
		before = append(before, ask(t, l, "refunded", 300))
	}

	relay.CutOff.Store(true)
	knowsOfOutage(t, stores...)
	charge(t, stores[0], "charged", 900)
	for i, l := range limiters {
		equal(t, "settle", l.Settle(ctx, before[i], "refunded", 300, 100), nil)
		equal(t, "settle", l.Settle(ctx, ask(t, l, "settled", 400), "settled", 400, 150), nil)
	}
	for _, store := range stores {
		spend(t, store, "taken", 120)
	}
	relay.CutOff.Store(false)
	isBack(t, stores...)

	hasLeft(t, stores[0], "charged", 100) // at once, for the node that knows
	observer := open(t, server.URL())
	for key, want := range map[string]int64{"charged": 100, "refunded": 900, "settled": 850, "taken": 760} {
		comesToHaveLeft(t, observer, key, want)
	}
	for _, store := range stores {
		equal(t, "close", store.Close(), nil)
	}
	hasLeft(t, observer, "taken", 760)
}

func TestACallThatMayHaveRunCountsOnce(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	relay := testredis.StartRelay(t, server.Addr)
	store, observer := open(t, relay.URL(), redisstore.WithTimeout(brisk)), open(t, server.URL())
	for key, fault := range map[string]struct{ begin, end func() }{
		"runs late":       {server.Freeze, server.Thaw},
		"never arrives":   {func() { relay.Swallows.Store(true) }, func() { relay.Swallows.Store(false) }},
		"loses its reply": {func() { relay.DropReplies.Store(1000) }, func() { relay.DropReplies.Store(0) }},
	} {
		for _, l := range eachQuota(t, store) { // refunds from before must not hide it
			equal(t, "settle", l.Settle(ctx, ask(t, l, key, 10), key, 10, 0), nil)
		}
		spend(t, store, key, 50)
		comesToHaveLeft(t, observer, key, 950)
		comesToHaveLeft(t, store, key, 950)
		fault.begin()
		var callers sync.WaitGroup
		for _, l := range eachQuota(t, store) {
			callers.Go(func() {
				d, err := l.Charge(ctx, key, 850)
				equal(t, key+": degraded", d.Degraded && err == nil, true)
			})
		}
		callers.Wait()
		fault.end()
		comesToHaveLeft(t, observer, key, 100)
		comesToHaveLeft(t, store, key, 100)
	}
}

func TestARefusalByThePolicyChargesNothing(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	store := open(t, server.URL(), redisstore.WithTimeout(brisk), redisstore.WithPolicy(redisstore.Refuse))
	l := limiter(t, store, "a", "1000/month")
	testenv.Eventually(t, "Redis allows a request", func() bool { return ask(t, l, "k", 1).Allowed })
	server.Freeze()
	equal(t, "allowed", ask(t, l, "k", 500).Allowed, false)
	server.Thaw()
	isBack(t, store)
	testenv.Eventually(t, "the cost is back", func() bool { return ask(t, l, "k", 0).Remaining == 999 })
}

func TestAllowReportsOnlyWhatFitted(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	store := open(t, server.URL(), redisstore.WithPolicy(redisstore.Allow))
	server.Kill()
	knowsOfOutage(t, store)
	equal(t, "allowed", admitted(t, []*redisstore.Store{store}, "1000/month", "k", 300), 9000)
	server.Restart()
	isBack(t, store)
	equal(t, "remaining", ask(t, limiter(t, store, "1000/month", "1000/month"), "k", 0).Remaining, 100)
}

func TestAllowRefundsNothingThatItDidNotRecord(t *testing.T) {
	t.Parallel()
	n := newNode(t, testredis.Start(t), redisstore.WithPolicy(redisstore.Allow))
	spend(t, n, "k", 1000)
	n.leaves()
	var later []weir.Decision
	for _, l := range eachQuota(t, n) {
		equal(t, "settle", l.Settle(ctx, ask(t, l, "k", 500), "k", 500, 1), nil)
		later = append(later, ask(t, l, "k", 500))
	}
	n.returns()
	for i, l := range eachQuota(t, n) {
		equal(t, "allowed", later[i].Allowed, true)
		equal(t, "settle", l.Settle(ctx, later[i], "k", 500, 1), nil)
	}
	hasLeft(t, n, "k", 0)
}

func TestARequestFromAnOutageIsSettledAfterIt(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	n, other := newNode(t, server), open(t, server.URL())
	n.leaves()
	var decisions []weir.Decision
	for _, l := range eachQuota(t, n)[:5] { // a queue gives back only its tail
		decisions = append(decisions, ask(t, l, "k", 400))
	}
	for range 3 {
		spend(t, other, "k", 1)
	}
	n.returns()
	for i, l := range eachQuota(t, n)[:5] {
		equal(t, "settle", l.Settle(ctx, decisions[i], "k", 400, 0), nil)
		// A bucket keeps the part of a token that it would have refilled meanwhile.
		remaining := ask(t, l, "k", 0).Remaining
		isRoundedDown := remaining == 996 && l.Limits()[0].Algorithm().IsBucket()
		equal(t, fmt.Sprint(l.Name(), " has ", remaining, " left"), remaining == 997 || isRoundedDown, true)
	}
}

func TestHybridModeSpendsOnlyItsShareInAnOutage(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	n := newNode(t, server, redisstore.Hybrid())
	for range 4 {
		open(t, server.URL())
	}
	testenv.Eventually(t, "the nodes are counted", func() bool { return n.Nodes() == 5 })
	spend(t, n, "k", 980)
	n.leaves()
	for _, quota := range quotas {
		equal(t, quota, admitted(t, []*redisstore.Store{n.Store}, quota, "k", 1), 4)
	}
}

func TestAWrongPasswordEndsAnOutageWithAnError(t *testing.T) {
	t.Parallel()
	n := newNode(t, testredis.Start(t))
	n.leaves()
	n.relay.SetTarget(testredis.Start(t, "requirepass hunter2").Addr)
	n.relay.CutOff.Store(false)
	testenv.Eventually(t, "decisions fail", func() bool {
		_, err := limiter(t, n, "a", "1/s").Allow(ctx, "k")
		return err != nil && strings.Contains(err.Error(), "password")
	})
}

func TestASpentShareWaitsASecond(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	store := fleetOf(t, 2, server.URL())[0]
	spend(t, store, "k", 100)
	server.Kill()
	spend(t, store, "k", 450)
	for _, l := range eachQuota(t, store) {
		equal(t, l.Name(), ask(t, l, "k", 1).RetryAfter, time.Second)
	}
}

func TestADeadlineBoundsACallerInEveryMode(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	stores := []*redisstore.Store{open(t, server.URL(), redisstore.WithTimeout(time.Minute)), open(t, server.URL(), redisstore.WithTimeout(time.Minute), redisstore.Hybrid())}
	server.Freeze()
	defer server.Thaw()
	for _, store := range stores {
		impatient, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		_, err := limiter(t, store, "a", "1000/h").Allow(impatient, "k")
		cancel()
		equal(t, "the deadline is reported", errors.Is(err, context.DeadlineExceeded), true)
	}
}

func TestSavedStateCarriesAnOutageAcrossARestart(t *testing.T) {
	t.Parallel()
	for _, crashes := range []bool{false, true} {
		server := testredis.Start(t)
		first := open(t, server.URL())
		spend(t, first, "spent", 1000)
		spend(t, first, "k", 100)
		server.Kill()
		knowsOfOutage(t, first)
		spend(t, first, "k", 200)
		var saved bytes.Buffer
		if !crashes {
			equal(t, "the error of Close", errors.Is(first.Close(), redisstore.ErrUnreported), true)
		}
		equal(t, "save", first.Save(&saved), nil)
		equal(t, "the data names a key", bytes.Contains(saved.Bytes(), []byte("spent")), false)

		second := open(t, server.URL(), redisstore.WithState(saved.Bytes()))
		for _, quota := range quotas {
			equal(t, quota, admitted(t, []*redisstore.Store{second}, quota, "spent", 1), 0)
			equal(t, quota, ask(t, limiter(t, second, quota, quota), "k", 0).Remaining, 700)
		}
		// The first store stands for one that reports after its last save, and then crashes.
		second.Close()
		server.Restart()
		if crashes {
			comesToHaveLeft(t, first, "k", 700)
		}
		third := open(t, server.URL(), redisstore.WithState(saved.Bytes()))
		hasLeft(t, third, "k", 700)
		comesToHaveLeft(t, open(t, server.URL()), "spent", 0)
	}
}

func TestStateThatDoesNotFitIsNamed(t *testing.T) {
	t.Parallel()
	url := testredis.Start(t).URL()
	var saved bytes.Buffer
	equal(t, "save", open(t, url).Save(&saved), nil)
	doesNotOpen(t, url, `another namespace, "weir"`, redisstore.WithState(saved.Bytes()), redisstore.WithNamespace("other"))
	damaged := bytes.Clone(saved.Bytes())
	damaged[len(damaged)/2] ^= 1
	for _, data := range [][]byte{damaged, saved.Bytes()[:20], []byte("x")} {
		_, err := redisstore.Open(ctx, url, redisstore.WithState(data))
		equal(t, "the error matches", errors.Is(err, redisstore.ErrBadState), true)
	}
}

func TestOutagesAndLossesAreLogged(t *testing.T) {
	t.Parallel()
	file, err := os.Create(t.TempDir() + "/log")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	server := testredis.Start(t)
	store := open(t, server.URL(), redisstore.WithLogger(slog.New(slog.NewTextHandler(file, nil))))
	logs := func(text string) {
		testenv.Eventually(t, "the log says "+text, func() bool {
			log, _ := os.ReadFile(file.Name())
			return strings.Count(string(log), text) == 1
		})
	}
	spend(t, store, "k", 1)
	server.Kill()
	knowsOfOutage(t, store)
	logs("Redis is out of reach")
	server.Restart()
	logs("Redis is back")
	logs("Redis has lost usage")
}
