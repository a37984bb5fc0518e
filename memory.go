package weir

import (
	"context"
	"errors"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weir-go/weir/internal/algorithm"
	"github.com/weir-go/weir/internal/clock"
	"github.com/weir-go/weir/internal/table"
)

const (
	// DefaultMaxBytes is the cap of a [Memory] without [WithMaxBytes].
	DefaultMaxBytes = 512 << 20

	leastMaxBytes = 128 << 10
)

// Memory is the store for one process. It keeps a hash of each key, never the key.
// It forgets a key once that equals a fresh one, gives the memory back unasked,
// and needs no closing. Make one with [NewMemory].
//
// Its time never runs backwards. It counts a sleep of the machine, and follows a wall
// clock that is set forward. If the clock is set back, fixed and calendar windows keep to
// it, and all other limits go on as if it had not been.
type Memory struct {
	table  *table.Table
	seed   uint64
	custom *customClock // nil unless it replaces steady
	steady clock.Steady
}

var errZeroMemory = errors.New("weir: the Memory is empty; make one with NewMemory")

func (m *Memory) isZero() bool { return m == nil || m.table == nil }

// MemoryOption configures [NewMemory].
type MemoryOption func(*memoryConfig)

type memoryConfig struct {
	now      func() time.Time
	wall     func() time.Time
	maxBytes int64
}

// WithClock replaces the clock, for tests and replays. Only goroutines that use
// the store call it. When it steps back, the store's time stands still until it
// has caught up. Waiters look at it every few milliseconds.
func WithClock(now func() time.Time) MemoryOption {
	return func(c *memoryConfig) { c.now = now }
}

// WithMaxBytes caps the memory that keys take, at no less than 128 KiB. At the cap,
// long logs are made coarser, and then keys are evicted from the limits that fill the
// store, in order of the part of their limit in use, throttled ones last.
func WithMaxBytes(n int64) MemoryOption {
	return func(c *memoryConfig) { c.maxBytes = max(n, leastMaxBytes) }
}

// NewMemory returns an empty store.
func NewMemory(options ...MemoryOption) *Memory {
	config := memoryConfig{wall: time.Now, maxBytes: DefaultMaxBytes}
	for _, option := range options {
		if option != nil {
			option(&config)
		}
	}
	m := &Memory{seed: rand.Uint64()}
	m.table = table.New(config.maxBytes, m.backgroundNow)
	if config.now != nil {
		m.custom = newCustomClock(config.now)
	} else {
		m.steady.Start(config.wall, m.table.SetLead)
	}
	return m
}

// MemoryStats describes a [Memory] at one moment.
type MemoryStats struct {
	Keys    int64 // states held: one for each key and limit
	Bytes   int64 // what they take, as the cap counts it
	Evicted int64 // states dropped at the cap before they had expired
}

// Stats returns the store's current figures.
func (m *Memory) Stats() MemoryStats {
	if m.isZero() {
		return MemoryStats{}
	}
	keys, bytes, evicted := m.table.Stats()
	return MemoryStats{keys, bytes, evicted}
}

// BytesPerKey is about what one key under the limit takes in a large [Memory]:
// when it has been seen once, and at the most. Both are 0 for a limit that is not valid.
func (l Limit) BytesPerKey() (once, most int64) {
	if l.Validate() != nil {
		return 0, 0
	}
	p := l.params()
	once = table.SlotBytes(p.Kind)
	return once, once + p.MostExtra()
}

// locate splits a key's hash: 8 bits pick the shard, whatever the limit, and 72
// more, mixed with the limit's identity, name the state.
func locate(hash xxh3.Uint128, m *Meter) (uint8, table.ID) {
	return uint8(hash.Hi >> 56), m.tableID.WithKey(hash.Lo, hash.Hi)
}

// decide is AllowAll for one claim, into a zero d. One limit in memory skips the
// Call, whose entries would cost as much as the decision itself.
//
// The shape is measured. Hashing before the clock is read overlaps with the
// caller's work, and filling d before the unlock saves the caller a stalled load.
func (l *Limiter) decide(ctx context.Context, key string, cost int64, mode Mode, d *Decision) (err error) {
	if l == nil || l.direct == nil || uint64(cost) > algorithm.MaxUsed {
		*d, err = decideCall(ctx, []Claim{{Limiter: l, Key: key, Cost: cost, Mode: mode}}, nil)
		return err
	}
	m := l.direct
	meter := l.sole.meter
	index, id := locate(xxh3.HashString128Seed(key, m.seed), meter)
	shard := m.table.Shard(index)
	d.basis = &l.sole
	var now int64
	var lag time.Duration
	if m.custom == nil { // m.now, which is too large to be inlined
		now = m.steady.At(m.steady.Elapsed())
	}
	if now == 0 {
		now, lag = m.now()
	}

	shard.Lock()
	d.at = shard.Advance(now)
	v := m.table.Step(shard, id, &meter.params, d.at, cost, algorithm.Mode(mode))
	d.Remaining, d.Delay, d.RefillAfter = v.Remaining, v.Delay, v.RefillAfter
	if v.RetryAfter == 0 {
		d.Allowed, d.charged = true, mode != Peek
	} else {
		d.RetryAfter, d.charged = later(v.RetryAfter, lag), mode == Charge
	}
	shard.Unlock()
	m.table.Trim(d.at)
	return nil
}

// later adds the time for which a clock that stepped back will stand still.
func later(wait, lag time.Duration) time.Duration {
	if wait == 0 || wait == Never {
		return wait
	}
	return wait + min(lag, Never-1-wait)
}

type place struct {
	shard *table.Shard
	id    table.ID
}

// Decide implements [Store].
func (m *Memory) Decide(_ context.Context, call *Call) error {
	if m.isZero() {
		return errZeroMemory
	}
	if call == nil {
		return nil
	}
	call.memory = m
	now, lag := m.now()
	places := make([]place, 0, 8)
	var held shardSet
	var hash xxh3.Uint128
	for i := range call.Entries {
		e := &call.Entries[i]
		if e.Meter == nil {
			return errors.New("weir: an entry has no meter; make one with NewMeter")
		}
		if i == 0 || e.Key != call.Entries[i-1].Key {
			hash = xxh3.HashString128Seed(e.Key, m.seed)
		}
		index, id := locate(hash, e.Meter)
		held[index/64] |= 1 << (index % 64)
		places = append(places, place{m.table.Shard(index), id})
	}

	for index := range held.ascending {
		shard := m.table.Shard(index)
		shard.Lock()
		now = shard.Advance(now)
	}
	m.apply(call, places, now)
	for index := range held.ascending {
		shard := m.table.Shard(index)
		shard.Advance(now)
		shard.Unlock()
	}
	m.table.Trim(now)

	call.Time = now
	for i := 0; lag > 0 && i < len(call.Entries); i++ {
		v := &call.Entries[i].Verdict
		v.RetryAfter = later(v.RetryAfter, lag)
	}
	return nil
}

func (m *Memory) apply(call *Call, places []place, now int64) {
	for i, at := range places {
		if e := &call.Entries[i]; e.Op <= OpPeek {
			e.Verdict = Verdict(m.table.Step(at.shard, at.id, &e.Meter.params, now, e.Cost, algorithm.Peek))
		}
	}
	i := 0
	for e, passes := range call.Passes {
		at, p := places[i], &e.Meter.params
		i++
		switch {
		case e.Op == OpCharge || e.Op == OpTake && passes:
			v := Verdict(m.table.Step(at.shard, at.id, p, now, e.Cost, algorithm.Force))
			if e.Op == OpTake { // an earlier entry may have overdrawn this state; the check stands
				v.RetryAfter = 0
			}
			e.Verdict = v
		case e.Op == OpRefund:
			then := algorithm.Verdict{Remaining: e.Earlier.Remaining, RefillAfter: e.Earlier.RefillAfter}
			m.table.Refund(at.shard, at.id, p, now, e.Cost, e.Earlier.Time, then)
		case e.Op == OpReset:
			m.table.Reset(at.shard, at.id, p)
		}
	}
}

type shardSet [table.Shards / 64]uint64

func (s *shardSet) ascending(yield func(uint8) bool) {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			if !yield(uint8(i*64 + bits.TrailingZeros64(word))) {
				return
			}
		}
	}
}
