package redisstore

import (
	"context"
	"hash/maphash"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-go/weir"
)

const (
	leaseShards = 64
	// maxLeases bounds a node's memory. Further keys are decided exactly.
	maxLeases = 256 << 10
)

// leases is hybrid mode: the keys that this node may decide on its own.
type leases struct {
	store  *Store
	seed   maphash.Seed
	began  time.Time
	due    chan struct{} // a lease has cost to report
	urgent chan struct{} // and half its slack is gone
	shards [leaseShards]leaseShard
}

type leaseShard struct {
	sync.Mutex
	byKey map[string][]*lease
	count int
	dirty []*lease
	_     [16]byte // to a cache line
}

func newLeases(s *Store) *leases {
	ls := &leases{store: s, seed: maphash.MakeSeed(), began: s.clock(), due: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
	for i := range ls.shards {
		ls.shards[i].byKey = map[string][]*lease{}
	}
	return ls
}

// now is this node's monotonic time.
func (ls *leases) now() time.Duration {
	if ls.store.now != nil {
		return ls.store.now().Sub(ls.began)
	}
	return time.Since(ls.began)
}

func (ls *leases) shardOf(key string) uint64 { return maphash.String(ls.seed, key) % leaseShards }

// held is a set of shards, locked in ascending order.
type held uint64

func (ls *leases) lock(set held) {
	for ; set != 0; set &= set - 1 {
		ls.shards[bits.TrailingZeros64(uint64(set))].Lock()
	}
}

func (ls *leases) unlock(set held) {
	for ; set != 0; set &= set - 1 {
		ls.shards[bits.TrailingZeros64(uint64(set))].Unlock()
	}
}

// find returns an entry's lease, or nil if it is decided exactly. The shard must be locked.
func (s *leaseShard) find(e *weir.Entry) *lease {
	for _, l := range s.byKey[e.Key] {
		if l.meter == e.Meter || l.meter.Identity() == e.Meter.Identity() {
			return l
		}
	}
	if slackOf(e.Meter.Limit()) == 0 || s.count >= maxLeases/leaseShards || len(e.Key) > 1024 {
		return nil
	}
	l := &lease{shard: s, meter: e.Meter, key: strings.Clone(e.Key)}
	s.byKey[l.key] = append(s.byKey[l.key], l)
	s.count++
	return l
}

func (ls *leases) decide(ctx context.Context, call *weir.Call) error {
	var set held
	shards, leases := make([]uint64, 0, 8), make([]*lease, 0, 8)
	for i := range call.Entries {
		shards = append(shards, ls.shardOf(call.Entries[i].Key))
		set |= 1 << shards[i]
	}
	now := ls.now()
	ls.lock(set)
	local := true
	for i := range call.Entries {
		l := ls.shards[shards[i]].find(&call.Entries[i])
		local = local && l != nil && !slices.Contains(leases, l) && l.judge(&call.Entries[i], now)
		leases = append(leases, l)
	}
	if !local {
		return ls.ask(ctx, call, slices.Clone(leases), set)
	}
	i := 0
	call.Time = leases[0].redisTime(now)
	for e, passes := range call.Passes {
		if e.Cost > 0 && (e.Op == weir.OpCharge || e.Op == weir.OpTake && passes) {
			e.Verdict.Remaining -= e.Cost
			ls.spend(leases[i], e.Cost, now)
		} else if e.Op == weir.OpRefund {
			leases[i].refund(e.Cost)
		}
		i++
	}
	ls.unlock(set)
	return nil
}

// list puts a lease before the reporter. Its shard must be locked.
func (ls *leases) list(l *lease) {
	if !l.listed {
		l.listed, l.shard.dirty = true, append(l.shard.dirty, l)
		signal(ls.due)
	}
}

func (ls *leases) spend(l *lease, cost int64, now time.Duration) {
	ls.list(l)
	if half := l.slack / 2; l.unreported <= half && l.unreported+cost > half {
		signal(ls.urgent)
	}
	l.spend(cost, now)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// exchange is one call to Redis on behalf of leases.
type exchange struct {
	call   *weir.Call
	leases []*lease // for each entry; nil where there is none
	visits []visit
	ticket ticket
	sentAt time.Duration
}

// begin queues the leases' reports and then the call. Their shards must be locked:
// with one batch in flight, Redis then sees each key's costs in this node's order.
func (ls *leases) begin(call *weir.Call, leases []*lease) *exchange {
	x := &exchange{call: call, leases: leases, visits: make([]visit, len(leases)), sentAt: ls.now()}
	var reports []weir.Entry
	for i, l := range leases {
		if l != nil {
			x.visits[i] = l.depart(&call.Entries[i], len(call.Entries)+len(reports)+maxRuns <= maxCallEntries)
			reports = l.appendReports(reports, x.visits[i])
		}
	}
	x.ticket = ls.store.submit(call, reports, false)
	return x
}

// end waits for Redis, whatever becomes of the caller, as the leases need the outcome.
func (ls *leases) end(x *exchange, set held) error {
	err := x.ticket.wait(context.Background(), x.call)
	unsent, now := err != nil && x.ticket.unsent(), ls.now()
	ls.lock(set)
	defer ls.unlock(set)
	for i, l := range x.leases {
		if l == nil {
			continue
		}
		l.arrive(x.visits[i], unsent)
		if err == nil {
			l.learn(x.visits[i], &x.call.Entries[i], x.call.Time, x.sentAt, now)
		}
		if len(l.runs) > 0 {
			ls.list(l)
		}
	}
	return err
}

// ask decides in Redis. It is entered with the shards locked, and unlocks them.
func (ls *leases) ask(ctx context.Context, call *weir.Call, leases []*lease, set held) error {
	if err := ctx.Err(); err != nil {
		ls.unlock(set)
		return err
	}
	if ls.store.spansSlots(call) {
		return ls.askAcrossSlots(ctx, call, leases, set)
	}
	x := ls.begin(call, leases)
	ls.unlock(set)
	return ls.end(x, set)
}

// askAcrossSlots reports ahead of the call, and renews the leases after it.
func (ls *leases) askAcrossSlots(ctx context.Context, call *weir.Call, leases []*lease, set held) error {
	var ahead []*exchange
	visits, sentAt := make([]visit, len(leases)), ls.now()
	for i, l := range leases {
		if l == nil {
			continue
		}
		if len(l.runs) > 0 {
			ahead = append(ahead, ls.refresh(l))
		}
		visits[i] = l.depart(&call.Entries[i], false)
	}
	ls.unlock(set)
	err := ls.store.acrossSlots(ctx, call)
	for _, x := range ahead {
		go ls.end(x, set) //nolint:errcheck // the call went the same way, and has the error
	}

	ls.lock(set)
	defer ls.unlock(set)
	for i, l := range leases {
		if l != nil {
			if l.arrive(visits[i], false); err == nil {
				l.learn(visits[i], &call.Entries[i], call.Time, sentAt, ls.now())
			}
		}
	}
	return err
}

// refresh reports a lease and asks what is left. Its shard must be locked.
func (ls *leases) refresh(l *lease) *exchange {
	return ls.begin(&weir.Call{Entries: []weir.Entry{{Meter: l.meter, Key: l.key, Op: weir.OpPeek}}}, []*lease{l})
}
