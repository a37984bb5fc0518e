package redisstore_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/testenv"
	"github.com/weir-go/weir/internal/testredis"
	"github.com/weir-go/weir/redisstore"
)

// node is a store that can be kept from Redis, so that a test decides who gets there first.
type node struct {
	*redisstore.Store
	t     *testing.T
	relay *testredis.Relay
}

func newNode(t *testing.T, server *testredis.Server, options ...redisstore.Option) node {
	relay := testredis.StartRelay(t, server.Addr)
	return node{open(t, relay.URL(), options...), t, relay}
}

func (n node) leaves() {
	n.relay.CutOff.Store(true)
	knowsOfOutage(n.t, n.Store)
}

func (n node) returns() {
	n.relay.CutOff.Store(false)
	isBack(n.t, n.Store)
}

func TestANodesOwnRequestRaisesAnEmptyRedis(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	for i, store := range []*redisstore.Store{open(t, server.URL()), open(t, server.URL(), redisstore.Hybrid())} {
		key := strconv.Itoa(i)
		spend(t, store, key, 700)
		server.Do("flushall")
		for _, l := range eachQuota(t, store) {
			equal(t, l.Name(), ask(t, l, key, 301).Allowed, false)
		}
		server.Do("flushall")
		spend(t, store, key, 100)
		hasLeft(t, store, key, 200)
	}
}

func TestAnIdleNodeRaisesEveryKey(t *testing.T) {
	t.Parallel()
	single, cluster := testredis.Start(t), testredis.Cluster(t)
	for url, lose := range map[string]func(){single.URL(): single.Restart, cluster[0].URL(): func() { cluster[1].Do("flushall") }} {
		const keys = 2000
		l := limiter(t, open(t, url), "a", "1000/month")
		passing(t, 20, 1, func(caller int) (d weir.Decision) {
			for key := caller; key < keys; key += 20 {
				d = ask(t, l, strconv.Itoa(key), 1000)
			}
			return d
		})
		lose()
		observer := limiter(t, open(t, url), "a", "1000/month")
		for key := range keys {
			testenv.Eventually(t, "the key is spent", func() bool { return ask(t, observer, strconv.Itoa(key), 0).Remaining == 0 })
		}
	}
}

func TestFiguresAreNotAddedUpButUsageIs(t *testing.T) {
	t.Parallel()
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 2, 0}} {
		server := testredis.Start(t)
		nodes := []node{newNode(t, server), newNode(t, server), newNode(t, server)}
		for _, n := range nodes { // they last see 200, 400 and 600 used
			spend(t, n, "k", 200)
			n.leaves()
			spend(t, n, "k", 10)
		}
		server.Restart()
		for _, i := range order {
			nodes[i].returns()
			equal(t, "flush", nodes[i].Flush(), nil)
		}
		comesToHaveLeft(t, open(t, server.URL()), "k", 370)
		hasLeft(t, nodes[0], "k", 370)
	}
}

func TestAReplicaThatIsBehindIsRaised(t *testing.T) {
	t.Parallel()
	primary := testredis.Start(t, "repl-diskless-sync-delay 0")
	replica := testredis.Start(t, "replicaof "+strings.Replace(primary.Addr, ":", " ", 1))
	n := newNode(t, primary)
	spend(t, n, "k", 100)
	testenv.Eventually(t, "the replica has the keys", func() bool { return len(replica.Client.Keys(ctx, "weir:{*").Val()) == len(quotas) })
	replica.Do("replicaof", "no", "one")
	spend(t, n, "k", 500)

	n.relay.SetTarget(replica.Addr)
	primary.Kill()
	comesToHaveLeft(t, open(t, replica.URL()), "k", 400)
}

func TestALogIsRaisedAfterItsOldestEntryHasExpired(t *testing.T) {
	t.Parallel()
	server, clock := testredis.Start(t), midnight()
	n := newNode(t, server, redisstore.WithClock(clock.Now))
	l := limiter(t, n, "a", "100/h")
	ask(t, l, "k", 1)
	clock.Advance(30 * time.Minute)
	ask(t, l, "k", 90)
	n.leaves()

	clock.Advance(40 * time.Minute)
	server.Do("flushall")
	stranger := limiter(t, open(t, server.URL(), redisstore.WithClock(clock.Now)), "a", "100/h")
	ask(t, stranger, "k", 1)
	n.returns()
	equal(t, "remaining", ask(t, l, "k", 0).Remaining, 10)
}

func TestWhatAnotherNodeGivesBackIsNoLoss(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	giver, other := open(t, server.URL()), newNode(t, server)
	var decisions []weir.Decision
	for _, l := range eachQuota(t, giver) {
		decisions = append(decisions, ask(t, l, "refunded", 800))
	}
	spend(t, giver, "reset", 800)
	hasLeft(t, other, "refunded", 200)
	hasLeft(t, other, "reset", 200)
	for round := range int64(2) {
		other.leaves()
		for i, l := range eachQuota(t, giver) {
			if l.Limits()[0].Algorithm() != weir.AlgorithmLeakyBucket || round == 0 { // a queue gives back once
				equal(t, "settle", l.Settle(ctx, decisions[i], "refunded", 800, 500), nil)
			}
			equal(t, "reset", l.Reset(ctx, "reset"), nil)
		}
		other.returns()
		hasLeft(t, other, "reset", 1000)
		for _, l := range eachQuota(t, other)[:5] {
			equal(t, l.Name(), ask(t, l, "refunded", 0).Remaining, 500+300*round)
		}
	}
}

func TestARefundAfterALossDoesNotHideAGreaterFigure(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	knowing := newNode(t, server)
	spend(t, knowing, "k", 900)
	knowing.leaves()
	server.Restart()
	stranger := open(t, server.URL())
	for _, l := range eachQuota(t, stranger) {
		equal(t, "settle", l.Settle(ctx, ask(t, l, "k", 800), "k", 800, 10), nil)
	}
	knowing.returns()
	hasLeft(t, knowing, "k", 100)
}

func TestALossDoesNotUndoAReset(t *testing.T) {
	t.Parallel()
	for _, resetterFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("the resetter returns first: ", resetterFirst), func(t *testing.T) {
			server := testredis.Start(t)
			stale, resetter := newNode(t, server), newNode(t, server)
			spend(t, stale, "k", 1000)
			stale.leaves()
			for _, l := range eachQuota(t, resetter) {
				equal(t, "reset", l.Reset(ctx, "k"), nil)
			}
			spend(t, resetter, "k", 40)
			resetter.leaves()
			server.Restart()

			if resetterFirst {
				resetter.returns()
				hasLeft(t, resetter, "k", 960)
			}
			stale.returns()
			if !resetterFirst {
				hasLeft(t, stale, "k", 0)
				resetter.returns()
				hasLeft(t, resetter, "k", 960)
			}
			hasLeft(t, stale, "k", 960)
			hasLeft(t, resetter, "k", 960)
		})
	}
}

func TestARepeatedResetKeepsWhatWasUsedAfterIt(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	stale, resetter, later := newNode(t, server), newNode(t, server), newNode(t, server)
	spend(t, stale, "k", 900)
	stale.leaves()
	for _, l := range eachQuota(t, resetter) {
		equal(t, "reset", l.Reset(ctx, "k"), nil)
	}
	resetter.leaves()
	spend(t, later, "k", 800)
	later.leaves()
	server.Restart()
	for _, n := range []node{stale, later} {
		n.returns()
		hasLeft(t, n, "k", 100)
	}
	resetter.returns()
	for _, n := range []node{resetter, stale, later} {
		hasLeft(t, n, "k", 200)
	}
}

func TestALossInABusyLogIsNoticedByTheNextRequest(t *testing.T) {
	t.Parallel()
	server, clock := testredis.Start(t), midnight()
	in := func() *weir.Limiter {
		return limiter(t, open(t, server.URL(), redisstore.WithClock(clock.Now)), "a", "1000/60s")
	}
	l, stranger := in(), in()
	ask(t, l, "k", 1)
	clock.Advance(58 * time.Second)
	ask(t, l, "k", 999)
	server.Do("flushall")
	clock.Advance(time.Second)
	ask(t, stranger, "k", 1)
	equal(t, "allowed", ask(t, l, "k", 900).Allowed, false)
}

func TestAFasterRateIsNoLoss(t *testing.T) {
	t.Parallel()
	url, clock := testredis.Start(t).URL(), midnight()
	slow := limiter(t, open(t, url, redisstore.WithClock(clock.Now)), "a", "1/h burst 100")
	fast := limiter(t, open(t, url, redisstore.WithClock(clock.Now)), "a", "3600/h burst 100")
	ask(t, slow, "k", 50)
	ask(t, fast, "k", 1)
	clock.Advance(41 * time.Second)
	equal(t, "remaining", ask(t, slow, "k", 0).Remaining, 90)
}

func TestARateThatWasFasterMeanwhileIsNoLoss(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	clock := midnight()
	away := newNode(t, server, redisstore.WithClock(clock.Now))
	other := open(t, server.URL(), redisstore.WithClock(clock.Now))
	ask(t, limiter(t, away.Store, "a", "1/h burst 100"), "k", 90)
	away.leaves()

	ask(t, limiter(t, other, "a", "3600/h burst 100"), "k", 0)
	clock.Advance(80 * time.Second)
	slow := limiter(t, other, "a", "1/h burst 100")
	equal(t, "remaining once it is slow again", ask(t, slow, "k", 1).Remaining, 89)
	equal(t, "remaining after one more", ask(t, slow, "k", 1).Remaining, 88)

	away.returns()
	equal(t, "remaining to the node that was away", ask(t, limiter(t, away.Store, "a", "1/h burst 100"), "k", 0).Remaining, 88)
}

func TestAnIdleNodeDoesNotBringBackAnOldRate(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	clock := midnight()
	idle := newNode(t, server, redisstore.WithClock(clock.Now))
	ask(t, limiter(t, idle.Store, "a", "1/h burst 100"), "k", 100)
	fast := limiter(t, open(t, server.URL(), redisstore.WithClock(clock.Now)), "a", "3600/h burst 100")
	ask(t, fast, "k", 0)

	answered := idle.relay.Answered.Load()
	clock.Advance(10 * time.Second)
	testenv.Eventually(t, "the idle node refreshes its view", func() bool { return idle.relay.Answered.Load() > answered })
	clock.Advance(40 * time.Second)
	equal(t, "remaining", ask(t, fast, "k", 0).Remaining, 50)
}

func TestTheLargestDecisionRaisesItsKeys(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	l := limiter(t, open(t, server.URL()), "a", "1/h", "1/h token-bucket", "1/day", "1/day sliding-counter")
	claims := make([]weir.Claim, weir.MaxClaims)
	for i := range claims {
		claims[i] = l.Claim(strconv.Itoa(i), 1)
	}
	each := make([]weir.Decision, len(claims))
	for _, want := range []bool{true, false} {
		d, err := weir.AllowEach(ctx, claims, each)
		equal(t, "decided by Redis", err == nil && !d.Degraded, true)
		for _, own := range each {
			equal(t, "allowed", own.Allowed, want)
		}
		server.Do("flushall")
	}
}
