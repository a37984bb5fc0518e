package table

import (
	"io"

	"github.com/weir-go/weir/internal/algorithm"
)

// Save writes the states that have not expired: for each shard and each kind, a
// count, and then that many IDs with their states. It holds one shard at a time,
// and none while it writes.
func (t *Table) Save(w io.Writer, now int64) error {
	var b []byte
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		b = s.logs.save(s.counters.save(s.windows.save(s.buckets.save(b[:0], now), now), now), now)
		s.Unlock()
		if _, err := w.Write(b); err != nil {
			return err
		}
	}
	return nil
}

func (t *slots[S]) save(b []byte, now int64) []byte {
	start, count := len(b), int64(0)
	b = algorithm.AppendNumbers(b, count)
	for s := range t.all {
		if s.state.Expiry() > now {
			b = s.state.Append(append(b, s.id[:]...))
			count++
		}
	}
	algorithm.AppendNumbers(b[:start], count) // in place
	return b
}

// Load fills an empty table from what Save wrote.
func (t *Table) Load(d *algorithm.Decoder, now int64) {
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		load(t, &s.buckets, d, d.Bucket)
		load(t, &s.windows, d, d.Window)
		load(t, &s.counters, d, d.Counter)
		load(t, &s.logs, d, d.Log)
		s.Unlock()
	}
	t.Trim(now)
	t.sweepBy(now, now)
}

func load[S state](t *Table, into *slots[S], d *algorithm.Decoder, decode func() S) {
	const leastBytes = 32
	count := int(d.Number(0, int64(len(d.Rest)/leastBytes)))
	if count > 0 {
		t.account(into.resize(groupsFor(count + count/16)))
	}
	for ; count > 0 && !d.Failed; count-- {
		saved := slot[S]{[12]byte(d.Bytes(12)), decode()}
		*into.insert(saved.key()) = saved.state
		t.account(saved.state.Extra())
	}
}
