package table

import (
	"encoding/binary"
	"io"

	"github.com/weir-go/weir/internal/engine/algorithm"
)

// Save writes the states that have not expired: for each shard and each kind, a
// count, and then that many IDs with their states. It holds one shard at a time,
// and none while it writes.
func (t *Table) Save(w io.Writer, now int64) error {
	var b []byte
	for i := range t.shards {
		s := &t.shards[i]
		b = b[:0]
		s.Lock()
		for _, p := range s.parts() {
			b = p.save(b, t.timeFor(p, now))
		}
		s.Unlock()
		if _, err := w.Write(b); err != nil {
			return err
		}
	}
	return nil
}

func (t *slots[S]) save(b []byte, now int64) []byte {
	start := len(b)
	count := int64(0)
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

// Load fills an empty table from what Save wrote, and keeps to the cap as it goes.
// Without hasOwners, the IDs hold more of the hash in the place of an owner.
func (t *Table) Load(d *algorithm.Decoder, now int64, hasOwners bool) {
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		load(t, &s.buckets, d, (*algorithm.Bucket).Decode, hasOwners)
		load(t, &s.windows, d, (*algorithm.Window).Decode, hasOwners)
		load(t, &s.counters, d, (*algorithm.Counter).Decode, hasOwners)
		load(t, &s.logs, d, (*algorithm.Log).Decode, hasOwners)
		for log := range s.logs.all {
			t.logResized(s, log.key(), &log.state, 0)
		}
		s.Unlock()
		t.Trim(now)
	}
	t.sweepBy(now, now)
}

func load[S state](t *Table, into *slots[S], d *algorithm.Decoder, decode func(*S, *algorithm.Decoder), hasOwners bool) {
	const leastBytes = 32
	count := int(d.Number(0, d.Left()/leastBytes))
	if count > 0 {
		// The slots have no room to spare, so that a table that was at its cap fits again.
		t.account(into.resize(fewestGroups(count)))
	}
	for ; count > 0 && !d.Failed; count-- {
		saved := d.Bytes(idBytes)
		id := ID{Lo: binary.LittleEndian.Uint64(saved), Hi: binary.LittleEndian.Uint32(saved[8:])}
		if !hasOwners {
			id = id.withoutOwner()
		}
		if id.owner() == noOwner {
			t.hasOwnerless = true
		}
		decode(into.insert(id), d)
	}
}
