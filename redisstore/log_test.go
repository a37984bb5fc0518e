package redisstore_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/testredis"
	"github.com/weir-go/weir/redisstore"
)

func TestARefundFarBackInALogDoesLittleWork(t *testing.T) {
	t.Parallel()
	const entries = 8000
	server, clock := testredis.Start(t, "appendonly yes", "appendfsync no"), midnight()
	l := limiter(t, openWithoutHeartbeats(t, server.URL(), redisstore.WithClock(clock.Now)), "a", "100000/day sliding-log")
	var decisions []weir.Decision
	for range entries {
		clock.Advance(time.Second)
		decisions = append(decisions, ask(t, l, "k", 10))
	}
	work := func() (bytesWritten, reads int) {
		return statistic(server, "persistence", "aof_current_size:"), statistic(server, "commandstats", "cmdstat_getrange:calls=")
	}
	for _, i := range []int{0, 1, 17, entries / 3, entries / 2, entries - 200} {
		writtenBefore, readsBefore := work()
		equal(t, "settle", l.Settle(ctx, decisions[i], "k", 10, int64(i%2)), nil)
		written, reads := work()
		if written == writtenBefore || written-writtenBefore > 2000 || reads-readsBefore > 100 {
			t.Errorf("a refund at entry %d wrote %d bytes, and made %d reads", i, written-writtenBefore, reads-readsBefore)
		}
	}
}

// logPair is one log in memory and on Redis.
type logPair struct {
	t        *testing.T
	limiters [2]*weir.Limiter
	open     []openCost // not settled yet
}

type openCost struct {
	decisions [2]weir.Decision
	cost      int64
}

func (p *logPair) decide(cost int64, mode weir.Mode) {
	var got [2]weir.Decision
	for i, l := range p.limiters {
		var err error
		got[i], err = weir.AllowAll(ctx, weir.Claim{Limiter: l, Key: "k", Cost: cost, Mode: mode})
		equal(p.t, "error", err, nil)
	}
	if !sameDecision(got[0], got[1]) || got[0].RefillAfter != got[1].RefillAfter {
		p.t.Fatalf("cost %d, mode %d:\nmemory %+v\nRedis  %+v", cost, mode, got[0], got[1])
	}
	if got[0].Charged() {
		p.open = append(p.open, openCost{got, cost})
	}
}

func (p *logPair) settle(which int, actual int64) {
	o := p.open[which]
	for i, l := range p.limiters {
		equal(p.t, "settle", l.Settle(ctx, o.decisions[i], "k", o.cost, min(actual, o.cost)), nil)
	}
	p.open = slices.Delete(p.open, which, which+1)
}

func TestLongLogsWithRefundsMatchMemory(t *testing.T) {
	t.Parallel()
	server := testredis.Start(t)
	for seed, count := range []int64{200, 900, 2500} {
		random, clock, namespace := rand.New(rand.NewPCG(uint64(seed), 6)), midnight(), fmt.Sprint("log", seed)
		text := fmt.Sprint(count, "/1000s sliding-log")
		store := openInOrder(t, server.URL(), redisstore.WithClock(clock.Now), redisstore.WithNamespace(namespace))
		p := &logPair{t: t, limiters: [2]*weir.Limiter{limiter(t, weir.NewMemory(weir.WithClock(clock.Now)), "a", text), limiter(t, store, "a", text)}}
		formats := map[string]int{}
		for step := range 5000 {
			// Spells of growth, of settling at random, of settling backwards, and of holding steady.
			spell := step / 250 % 4
			settles := random.IntN(100) < []int{5, 50, 80, 50}[spell] && len(p.open) > 0
			actual := random.Int64N(2) * random.Int64N(3)
			switch {
			case settles && spell == 2:
				p.settle(len(p.open)-1, 0)
			case settles:
				p.settle(random.IntN(len(p.open)), actual)
			default:
				p.decide(1+random.Int64N(int64(1+2*seed)), weir.Enforce)
			}
			p.decide(1+random.Int64N(count), weir.Peek)
			clock.Advance(time.Duration(random.IntN(1+600*(1+seed))) * time.Millisecond)
			if step%50 == 0 {
				for _, key := range server.Client.Keys(ctx, namespace+":{*").Val() {
					formats[server.Do("getrange", key, "-1", "-1")]++
				}
			}
		}
		equal(t, fmt.Sprintf("both formats were tried, in %+q", fmt.Sprint(formats)), formats["\x01"] > 0 && formats["\x02"] > 10, true)
	}
}

func TestEmptiedEntriesDoNotPileUp(t *testing.T) {
	t.Parallel()
	server, clock := testredis.Start(t), midnight()
	const text = "200/day sliding-log"
	store := openInOrder(t, server.URL(), redisstore.WithClock(clock.Now))
	p := &logPair{t: t, limiters: [2]*weir.Limiter{limiter(t, weir.NewMemory(weir.WithClock(clock.Now)), "a", text), limiter(t, store, "a", text)}}
	for step := range 3000 {
		clock.Advance(time.Second)
		p.decide(1, weir.Enforce)
		if len(p.open) > 150 {
			p.settle(1, 0) // the oldest stays, and keeps the rest from expiring
		}
		p.decide(int64(50+step%150), weir.Peek)
	}
	key := server.Client.Keys(ctx, "weir:{*").Val()[0]
	if size := server.Client.StrLen(ctx, key).Val(); size > 200*100 {
		t.Errorf("a log of 200 takes %d bytes", size)
	}
}
