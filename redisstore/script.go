package redisstore

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/algorithm"
	"github.com/weir-go/weir/internal/gate"
)

var (
	decideSource = luaSource("prelude", "bucket", "window", "counter", "log", "decide")
	decideHash   = redis.NewScript(decideSource).Hash()
)

const (
	// opReport records hybrid mode's Cost as of Earlier.Time, if it would still count.
	opReport = weir.OpReset + 1

	// maxCallEntries keeps a script's numbers within Lua's stack of 8,000.
	maxCallEntries = 1024

	verdictBytes = 32

	// The parts of an entry's head, after its op.
	followingShift, groupShift, mixedCall = 3, 16, 1 << 31
)

// The negative waits of prelude.lua.
const (
	codeNever   = -1
	codeForeign = -2
	codeSkewed  = -3
)

var kindOf = map[weir.Algorithm]algorithm.Kind{
	weir.AlgorithmTokenBucket: algorithm.KindBucket, weir.AlgorithmLeakyBucket: algorithm.KindBucket,
	weir.AlgorithmFixedWindow: algorithm.KindWindow, weir.AlgorithmSlidingCounter: algorithm.KindCounter,
	weir.AlgorithmSlidingLog: algorithm.KindLog, weir.AlgorithmSlidingWindow: algorithm.KindLog,
}

// keyNames appends the Redis key of each entry: namespace:{key}identity. The key's
// digest is the cluster's hash tag, so one key's limits share a slot. It is SHA-256
// because clients choose keys: they must not find collisions, and keys may be secrets.
func (s *Store) keyNames(names []string, entries []weir.Entry) []string {
	name, tagged := make([]byte, 0, 96), 0
	for i := range entries {
		e := &entries[i]
		if i == 0 || e.Key != entries[i-1].Key {
			digest := sha256.Sum256([]byte(e.Key))
			name = append(append(name[:0], s.namespace...), ":{"...)
			name = append(base64.RawURLEncoding.AppendEncode(name, digest[:15]), '}')
			tagged = len(name)
		}
		identity := e.Meter.Identity()
		names = append(names, string(base64.RawURLEncoding.AppendEncode(name[:tagged], identity[:9])))
	}
	return names
}

// script is one run of decide.lua, which documents the arguments.
type script struct {
	entries []scriptEntry
	keys    []scriptKey
	byName  map[string]uint16 // into keys; made once there are several
	plain   uint16            // keys that are not logs
	known   []weir.Limit      // few, in practice

	limits, extras []byte

	reply string
	err   error
}

type scriptEntry struct {
	head       uint32
	key, limit uint16
	cost       int64
}

type scriptKey struct {
	name      string
	isLog     bool
	rank      uint16 // among the logs, or among the others
	lastEntry int
}

// newScript has room for the entries that are expected.
func newScript(entries int) *script {
	return &script{entries: make([]scriptEntry, 0, entries), keys: make([]scriptKey, 0, entries), limits: make([]byte, 2, 80)}
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

func micros(d time.Duration) int64 { return gate.RoundUp(d, time.Microsecond) }

func (sc *script) len() int { return len(sc.entries) }

// key finds a key, or adds it.
func (sc *script) key(name string, isLog bool) uint16 {
	const searched = 4
	if len(sc.keys) < searched {
		if i := slices.IndexFunc(sc.keys, func(k scriptKey) bool { return k.name == name }); i >= 0 {
			return uint16(i)
		}
	} else {
		if sc.byName == nil {
			sc.byName = make(map[string]uint16, cap(sc.keys))
			for i, k := range sc.keys {
				sc.byName[k.name] = uint16(i)
			}
		}
		if i, ok := sc.byName[name]; ok {
			return i
		}
		sc.byName[name] = uint16(len(sc.keys))
	}
	rank := uint16(len(sc.keys)) - sc.plain
	if !isLog {
		rank, sc.plain = sc.plain, sc.plain+1
	}
	sc.keys = append(sc.keys, scriptKey{name, isLog, rank, -1})
	return uint16(len(sc.keys) - 1)
}

// place is where a key stands in KEYS, from 0.
func (sc *script) place(k *scriptKey) uint16 {
	if k.isLog {
		return sc.plain + k.rank
	}
	return k.rank
}

// add appends one call, whose entries have the given keys.
func (sc *script) add(entries []weir.Entry, names []string, now func() time.Time) {
	first := sc.len()
	for i := range entries {
		e := &entries[i]
		limit := e.Meter.Limit()
		key := sc.key(names[i], isLog(limit))
		sc.entries = append(sc.entries, scriptEntry{uint32(e.Op), key, sc.limit(limit, now), e.Cost})
		if len(entries) > 1 {
			sc.entries[first+i].head |= uint32(len(entries)-1-i)<<followingShift | uint32(e.Group)<<groupShift
		}
		if e.Op > weir.OpCharge || len(entries) > 1 && (e.Op != weir.OpTake || e.Group != 0 || sc.keys[key].lastEntry >= first) {
			sc.entries[first].head |= mixedCall
		}
		sc.keys[key].lastEntry = first + i

		if e.Op == weir.OpRefund || e.Op == opReport {
			at := time.Unix(0, e.Earlier.Time)
			if unit, _ := e.Meter.Limit().Calendar(); unit != "" {
				at = e.Meter.Limit().WindowEnd(at)
			}
			sc.extras = appendNumbers(sc.extras, at.UnixMicro(), e.Earlier.Remaining, micros(e.Earlier.RefillAfter))
		}
	}
}

// cancel turns n entries into ones that record nothing.
func (sc *script) cancel(first, n int) {
	for i := first; i < first+n; i++ {
		sc.entries[i].cost = 0
	}
}

func isLog(l weir.Limit) bool {
	return l.Algorithm() == weir.AlgorithmSlidingWindow || l.Algorithm() == weir.AlgorithmSlidingLog
}

// limit finds a limit's number, or adds it.
func (sc *script) limit(l weir.Limit, now func() time.Time) uint16 {
	if i := slices.Index(sc.known, l); i >= 0 {
		return uint16(i + 1)
	}
	kind, capacity, queue := kindOf[l.Algorithm()], l.Burst(), byte(0)
	if l.Count() == 0 {
		capacity = -1
	}
	if l.Algorithm() == weir.AlgorithmLeakyBucket {
		queue = 1
	}
	sc.limits = appendNumbers(append(sc.limits, byte(kind), queue), l.Count(), micros(l.Period()), capacity, micros(l.Grain()))
	ends := calendarEnds(l, now)
	sc.limits = appendNumbers(append(sc.limits, byte(len(ends))), ends...)
	sc.known = append(sc.known, l)
	return uint16(len(sc.known))
}

// calendarEnds divides the day before and the day after this node's time into windows.
func calendarEnds(l weir.Limit, now func() time.Time) (ends []int64) {
	if unit, _ := l.Calendar(); unit == "" {
		return nil
	}
	if now == nil {
		now = time.Now
	}
	t := now().Add(-24 * time.Hour)
	for until := t.Add(48 * time.Hour); ; t = l.WindowEnd(t) {
		if ends = append(ends, t.UnixMicro()); t.After(until) {
			return ends
		}
	}
}

// once is a command that go-redis will not send again after a lost reply.
type once struct{ *redis.StringCmd }

func (once) NoRetry() bool { return true }

func (sc *script) command(ctx context.Context, withSource bool, now func() time.Time) once {
	args := append(make([]any, 0, len(sc.keys)+7), "evalsha", decideHash, len(sc.keys))[:3+len(sc.keys)]
	if withSource {
		args[0], args[1] = "eval", decideSource
	}
	for i := range sc.keys {
		args[3+sc.place(&sc.keys[i])] = sc.keys[i].name
	}
	entries := make([]byte, 1, 1+16*sc.len())
	for _, e := range sc.entries {
		entries = binary.LittleEndian.AppendUint32(entries, e.head)
		entries = binary.LittleEndian.AppendUint16(entries, sc.place(&sc.keys[e.key])+1)
		entries = appendNumbers(binary.LittleEndian.AppendUint16(entries, e.limit), e.cost)
	}
	binary.LittleEndian.PutUint16(sc.limits, sc.plain)
	args = append(args, sc.limits, entries, sc.extras)
	if now != nil {
		args = append(args, now().UnixMicro())
	}
	return once{redis.NewStringCmd(ctx, args...)}
}

// runScripts sends the scripts in one round trip, and once more those that Redis did not
// have, and so did not run.
func runScripts(ctx context.Context, client redis.UniversalClient, scripts []*script, now func() time.Time) {
	for withSource := false; len(scripts) > 0; withSource = true {
		commands := make([]once, len(scripts))
		for i, sc := range scripts {
			commands[i] = sc.command(ctx, withSource, now)
		}
		if len(commands) == 1 {
			_ = client.Process(ctx, commands[0]) // each command holds its own error
		} else {
			pipeline := client.Pipeline()
			for _, command := range commands {
				_ = pipeline.Process(ctx, command)
			}
			_, _ = pipeline.Exec(ctx)
		}
		var missing []*script
		for i, sc := range scripts {
			if sc.reply, sc.err = commands[i].Result(); !withSource && redis.HasErrorPrefix(sc.err, "NOSCRIPT") {
				missing = append(missing, sc)
			} else if sc.err == nil && len(sc.reply) != 8+sc.len()*verdictBytes {
				sc.err = errNoReply
			} else {
				sc.err = classify(sc.err)
			}
		}
		scripts = missing
	}
}

func (sc *script) number(offset int) float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64([]byte(sc.reply[offset : offset+8])))
}

func (sc *script) duration(offset int) time.Duration {
	us := sc.number(offset)
	if us >= math.MaxInt64/1000 {
		return weir.Never - 1
	}
	return time.Duration(us) * time.Microsecond
}

// read fills in a call, which was added at entry first.
func (sc *script) read(first int, call *weir.Call) error {
	if sc.err != nil {
		return sc.err
	}
	call.Time = int64(sc.duration(0))
	for i := range call.Entries {
		e, at := &call.Entries[i], 8+(first+i)*verdictBytes
		e.Verdict = weir.Verdict{
			RetryAfter: sc.duration(at), Remaining: int64(sc.number(at + 8)), RefillAfter: sc.duration(at + 16), Delay: sc.duration(at + 24),
		}
		switch sc.number(at) {
		case codeNever:
			e.Verdict.RetryAfter = weir.Never
		case codeForeign:
			return fmt.Errorf("redisstore: a key of limiter %q holds a value that this version of Weir did not write; reset the key, or use another namespace", e.Meter.Name())
		case codeSkewed:
			return errors.New("redisstore: the clocks of this node and of Redis are more than a day apart, so calendar windows cannot be placed; set them")
		}
	}
	return nil
}
