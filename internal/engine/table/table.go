// Package table keeps the state of every key in memory, in shards with a lock
// each. It forgets a key once it equals a fresh one, gives the memory back, and
// holds to a cap on bytes.
package table

import (
	"sync"
	"sync/atomic"

	"github.com/weir-go/weir/internal/engine/algorithm"
)

// Shards is the number of shards. A shard is resized as a whole, so at a million
// keys a caller waits for about 4,000 entries to move.
const Shards = 256

// Table is safe for concurrent use. It needs no closing.
type Table struct {
	shards [Shards]Shard

	maxBytes     int64
	hasOwnerless bool // some states were loaded without an owner
	lead         atomic.Int64
	bytes        atomic.Int64
	evicted      atomic.Int64
	sweeper      sweeper
	evictor      evictor
}

// Shard is one lock and the states behind it. All limits of one key share a shard.
type Shard struct {
	sync.Mutex
	latest int64

	buckets  slots[algorithm.Bucket]
	windows  slots[algorithm.Window]
	counters slots[algorithm.Counter]
	logs     slots[algorithm.Log]

	longLogIDs map[ID]struct{} // those of all long logs, and of some that were

	_ [40]byte // to a whole number of cache lines
}

// New returns an empty table. Background sweeps read the time from now.
func New(maxBytes int64, now func() int64) *Table {
	t := &Table{maxBytes: maxBytes}
	t.sweeper.now = now
	return t
}

// SetLead says how far the times given to the table are ahead of the wall clock. Fixed
// windows keep to the wall clock, and their states hold its times.
func (t *Table) SetLead(lead int64) { t.lead.Store(lead) }

// timeFor is the time to compare with the expiries of a part.
func (t *Table) timeFor(p part, now int64) int64 {
	_, isWindows := p.(*slots[algorithm.Window])
	if isWindows {
		return now - t.lead.Load()
	}
	return now
}

// Shard returns a shard. To hold several, lock them in ascending order.
func (t *Table) Shard(i uint8) *Shard { return &t.shards[i] }

// Advance returns the later of now and the latest time that the shard has seen.
// Callers read the clock before they lock, so they can arrive out of order.
// The shard must be locked.
func (s *Shard) Advance(now int64) int64 {
	s.latest = max(s.latest, now)
	return s.latest
}

// Step runs a limit's step on the state of id. The shard must be locked, and
// Trim should follow once no shard is.
func (t *Table) Step(s *Shard, id ID, p *algorithm.Params, now, cost int64, mode algorithm.Mode) algorithm.Verdict {
	if cost == 0 {
		mode = algorithm.Peek
	}
	switch p.Kind {
	case algorithm.KindBucket:
		b := s.buckets.find(id)
		if b == nil {
			b = admit(t, &s.buckets, id, now, p.Records(cost, mode), new(algorithm.Bucket))
		}
		return b.Step(p, now, cost, mode)
	case algorithm.KindWindow:
		w := s.windows.find(id)
		if w == nil {
			w = admit(t, &s.windows, id, now, p.Records(cost, mode), new(algorithm.Window))
		}
		lead := t.lead.Load()
		if lead != 0 {
			return w.StepAhead(p, now, lead, cost, mode)
		}
		return w.Step(p, now, cost, mode)
	case algorithm.KindCounter:
		c := s.counters.find(id)
		if c == nil {
			c = admit(t, &s.counters, id, now, p.Records(cost, mode), new(algorithm.Counter))
		}
		return c.Step(p, now, cost, mode)
	default:
		l := s.logs.find(id)
		if l == nil {
			l = admit(t, &s.logs, id, now, p.Records(cost, mode), new(algorithm.Log))
		}
		before := l.Extra()
		v := l.Step(p, now, cost, mode)
		if l.Extra() != before {
			t.logResized(s, id, l, before)
		}
		return v
	}
}

// admit returns the state for an ID that was not found: one that was loaded without its
// owner, or else a new slot if the step will record something, or else scratch.
func admit[S state](t *Table, in *slots[S], id ID, now int64, records bool, scratch *S) *S {
	if t.hasOwnerless {
		loaded := in.adopt(id)
		if loaded != nil {
			return loaded
		}
	}
	if !records {
		return scratch
	}
	if in.count >= in.limit() {
		t.makeRoom(in, now)
	}
	return in.insert(id)
}

// Refund gives back up to amount of a cost that was recorded at a time when the
// step answered then. The shard must be locked.
func (t *Table) Refund(s *Shard, id ID, p *algorithm.Params, now, amount, at int64, then algorithm.Verdict) {
	t.adopt(s, id, p)
	switch p.Kind {
	case algorithm.KindBucket:
		if b := s.buckets.find(id); b != nil {
			b.Refund(p, now, amount, at, then)
		}
	case algorithm.KindWindow:
		if w := s.windows.find(id); w != nil {
			w.RefundAhead(p, now, t.lead.Load(), amount, at)
		}
	case algorithm.KindCounter:
		if c := s.counters.find(id); c != nil {
			c.Refund(p, now, amount, at, then)
		}
	default:
		if l := s.logs.find(id); l != nil {
			before := l.Extra()
			l.Refund(p, now, amount, at, then)
			t.account(l.Extra() - before)
		}
	}
}

// Reset makes the state of id fresh. The shard must be locked.
func (t *Table) Reset(s *Shard, id ID, p *algorithm.Params) {
	t.adopt(s, id, p)
	t.account(-s.parts()[p.Kind].reset(id))
}

// adopt lets the state of id be found, if it was loaded without its owner.
func (t *Table) adopt(s *Shard, id ID, p *algorithm.Params) {
	if t.hasOwnerless {
		s.parts()[p.Kind].giveOwner(id)
	}
}

func (t *slots[S]) giveOwner(id ID) { t.adopt(id) }

func (t *slots[S]) reset(id ID) (freed int64) {
	if s := t.find(id); s != nil {
		var fresh S
		freed, *s, t.due = (*s).Extra(), fresh, 0
	}
	return freed
}

func (t *Table) account(bytes int64) {
	if bytes != 0 {
		t.bytes.Add(bytes)
	}
}

// Bytes is what the keys take.
func (t *Table) Bytes() int64 { return t.bytes.Load() }

// Stats counts the keys held, their bytes, and the keys evicted at the cap.
func (t *Table) Stats() (keys, bytes, evicted int64) {
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		keys += int64(s.len())
		s.Unlock()
	}
	return keys, t.bytes.Load(), t.evicted.Load()
}

// SlotBytes is the mean size of one key of a kind in a large table.
func SlotBytes(kind algorithm.Kind) int64 {
	const meanEntriesPerGroup = 6.9
	return int64(float64(new(Shard).parts()[kind].groupBytes())/meanEntriesPerGroup + 0.5)
}
