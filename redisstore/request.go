package redisstore

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/algorithm"
	"github.com/weir-go/weir/internal/gate"
)

const (
	// opReport records hybrid mode's Cost as of Earlier.Time, if it would still count.
	opReport = weir.OpReset + 1

	// maxCallEntries keeps a script's numbers within Lua's stack of 8,000.
	maxCallEntries = 1024

	// The parts of an entry's head, after its op.
	followingShift, groupShift, mixedCall = 3, 16, 1 << 31
)

func kindOf(l weir.Limit) algorithm.Kind {
	switch a := l.Algorithm(); {
	case a.IsBucket():
		return algorithm.KindBucket
	case a == weir.AlgorithmFixedWindow:
		return algorithm.KindWindow
	case a == weir.AlgorithmSlidingCounter:
		return algorithm.KindCounter
	}
	return algorithm.KindLog
}

// request gathers the arguments of decide.lua, which documents them.
type request struct {
	entries []requestEntry
	keys    []requestKey
	byID    map[keyID]uint16 // into keys
	plain   uint16           // keys that are not logs
	known   []weir.Limit     // few, in practice

	limits, extras, packed []byte
}

type requestEntry struct {
	head       uint32
	key, limit uint16
	cost       int64
}

type requestKey struct {
	id        keyID
	isLog     bool
	rank      uint16 // among the logs, or among the others
	lastEntry int
}

// requests are pooled, as they would be most of what a decision allocates.
var requests = sync.Pool{New: func() any { return &request{byID: map[keyID]uint16{}, limits: make([]byte, 2)} }}

func (r *request) release() {
	if len(r.keys) > 8 {
		clear(r.byID)
	} else { // clearing takes as long as the map has ever been large
		for i := range r.keys {
			delete(r.byID, r.keys[i].id)
		}
	}
	r.entries, r.keys, r.plain, r.known, r.limits, r.extras = r.entries[:0], r.keys[:0], 0, r.known[:0], r.limits[:2], r.extras[:0]
	requests.Put(r)
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

func micros(d time.Duration) int64 { return gate.RoundUp(d, time.Microsecond) }

// key finds a key's number, or adds it.
func (r *request) key(id keyID, isLog bool) uint16 {
	if i, ok := r.byID[id]; ok {
		return i
	}
	i := uint16(len(r.keys))
	rank := i - r.plain
	if !isLog {
		rank, r.plain = r.plain, r.plain+1
	}
	r.byID[id], r.keys = i, append(r.keys, requestKey{id, isLog, rank, -1})
	return i
}

// place is where a key stands in KEYS, from 0.
func (r *request) place(k *requestKey) uint16 {
	if k.isLog {
		return r.plain + k.rank
	}
	return k.rank
}

// add appends one call, whose entries have the given keys.
func (r *request) add(entries []weir.Entry, ids []keyID, c *config) {
	first := len(r.entries)
	for i := range entries {
		e := &entries[i]
		limit := e.Meter.Limit()
		key := r.key(ids[i], kindOf(limit) == algorithm.KindLog)
		r.entries = append(r.entries, requestEntry{uint32(e.Op), key, r.limit(limit, c), e.Cost})
		if len(entries) > 1 {
			r.entries[first+i].head |= uint32(len(entries)-1-i)<<followingShift | uint32(e.Group)<<groupShift
		}
		if e.Op > weir.OpCharge || len(entries) > 1 && (e.Op != weir.OpTake || e.Group != 0 || r.keys[key].lastEntry >= first) {
			r.entries[first].head |= mixedCall
		}
		r.keys[key].lastEntry = first + i

		if e.Op == weir.OpRefund || e.Op == opReport {
			at := time.Unix(0, e.Earlier.Time)
			if unit, _ := limit.Calendar(); unit != "" {
				at = limit.WindowEnd(at)
			}
			r.extras = appendNumbers(r.extras, at.UnixMicro(), e.Earlier.Remaining, micros(e.Earlier.RefillAfter))
		}
	}
}

// cancel turns n entries into ones that record nothing.
func (r *request) cancel(first, n int) {
	for i := first; i < first+n; i++ {
		r.entries[i].cost = 0
	}
}

// limit finds a limit's number, or adds it.
func (r *request) limit(l weir.Limit, c *config) uint16 {
	if i := slices.Index(r.known, l); i >= 0 {
		return uint16(i + 1)
	}
	kind, capacity, queue := kindOf(l), l.Burst(), byte(0)
	if l.Count() == 0 {
		capacity = -1
	}
	if l.Algorithm() == weir.AlgorithmLeakyBucket {
		queue = 1
	}
	r.limits = appendNumbers(append(r.limits, byte(kind), queue), l.Count(), micros(l.Period()), capacity, micros(l.Grain()))
	ends := calendarEnds(l, c)
	r.limits = appendNumbers(append(r.limits, byte(len(ends))), ends...)
	r.known = append(r.known, l)
	return uint16(len(r.known))
}

// calendarEnds divides the day before and the day after this node's time into windows.
func calendarEnds(l weir.Limit, c *config) (ends []int64) {
	if unit, _ := l.Calendar(); unit == "" {
		return nil
	}
	t := c.clock().Add(-24 * time.Hour)
	for until := t.Add(48 * time.Hour); ; t = l.WindowEnd(t) {
		if ends = append(ends, t.UnixMicro()); t.After(until) {
			return ends
		}
	}
}

// arguments are those of EVAL, with the first two left to fill in.
func (r *request) arguments(c *config) []any {
	args := append(make([]any, 2, len(r.keys)+7), len(r.keys))[:3+len(r.keys)]
	r.packed = r.packed[:0]
	for i := range r.keys {
		r.packed = r.keys[i].id.appendName(r.packed, c.namespace)
	}
	for i, names := 0, string(r.packed); i < len(r.keys); i++ {
		size := len(names) / len(r.keys)
		args[3+r.place(&r.keys[i])] = names[i*size:][:size]
	}

	r.packed = append(r.packed[:0], 0)
	for _, e := range r.entries {
		r.packed = binary.LittleEndian.AppendUint32(r.packed, e.head)
		r.packed = binary.LittleEndian.AppendUint16(r.packed, r.place(&r.keys[e.key])+1)
		r.packed = appendNumbers(binary.LittleEndian.AppendUint16(r.packed, e.limit), e.cost)
	}
	binary.LittleEndian.PutUint16(r.limits, r.plain)
	if args = append(args, r.limits, r.packed, r.extras); c.now != nil {
		args = append(args, c.now().UnixMicro())
	}
	return args
}
