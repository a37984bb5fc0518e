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

func (h *slots[S]) save(b []byte, now int64) []byte {
	start := len(b)
	count := int64(0)
	b = algorithm.AppendNumbers(b, count)
	for s := range h.all {
		if s.state.Expiry() > now {
			b = append(b, s.id[:]...)
			b = s.state.Append(b)
			count++
		}
	}
	algorithm.AppendNumbers(b[:start], count) // This overwrites the 0 that held its place.
	return b
}

// Load fills an empty table from what Save wrote, and keeps to the cap as it goes.
// Without hasOwners, the IDs hold more of the hash in the place of an owner.
func (t *Table) Load(d *algorithm.Decoder, now int64, hasOwners bool) {
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		for _, p := range s.parts() {
			p.load(loader{table: t, shard: s, decoder: d, hasOwners: hasOwners})
		}
		s.Unlock()
		t.Trim(now)
	}
	t.sweepBy(now, now)
}

// loader is what a part needs to read its states from a saved table.
type loader struct {
	table     *Table
	shard     *Shard
	decoder   *algorithm.Decoder
	hasOwners bool
}

// fill reads what save wrote into empty slots.
func (h *slots[S]) fill(l loader, decode func(*S, *algorithm.Decoder)) {
	// No entry is smaller than this, so a damaged count cannot ask for much more than the data's size.
	const leastBytes = 32
	d := l.decoder
	count := int(d.Number(0, d.Left()/leastBytes))
	if count > 0 {
		// The slots have no room to spare, so that a table that was at its cap fits again.
		addedBytes := h.resize(fewestGroups(count))
		l.table.account(addedBytes)
	}
	for ; count > 0 && !d.Failed; count-- {
		id := l.readID()
		if id.owner() == noOwner {
			l.table.hasOwnerless = true
		}
		fresh := h.insert(id)
		decode(fresh, d)
	}
}

func (l loader) readID() ID {
	saved := l.decoder.Bytes(idBytes)
	id := ID{Lo: binary.LittleEndian.Uint64(saved), Hi: binary.LittleEndian.Uint32(saved[8:])}
	if !l.hasOwners {
		return id.withoutOwner()
	}
	return id
}
