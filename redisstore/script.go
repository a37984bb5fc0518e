package redisstore

import (
	"context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/algorithm"
	"github.com/weir-go/weir/internal/gate"
)

//go:embed lua
var luaFiles embed.FS

func luaSource(names ...string) (source string) {
	for _, name := range names {
		text, _ := luaFiles.ReadFile("lua/" + name + ".lua")
		source += string(text)
	}
	return source
}

var (
	decideSource = luaSource("prelude", "bucket", "window", "counter", "log", "decide")
	decideHash   = redis.NewScript(decideSource).Hash()
)

const (
	// opReport records hybrid mode's Cost as of Earlier.Time, if it would still count.
	opReport = weir.OpReset + 1

	// maxCallEntries keeps a script's numbers within Lua's stack of 8,000.
	maxCallEntries = 1024

	entryBytes   = 17
	verdictBytes = 32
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
	plain, logs []string
	keyIndex    map[string]uint16
	known       []scriptLimit // few, in practice

	limits, entries, extras []byte

	reply string
	err   error
}

type scriptLimit struct {
	limit weir.Limit
	index uint16
	isLog bool
}

// newScript has room for the entries that are expected.
func newScript(entries int) *script {
	return &script{keyIndex: make(map[string]uint16, entries), limits: make([]byte, 2, 64), entries: make([]byte, 0, entries*entryBytes)}
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

func micros(d time.Duration) int64 { return gate.RoundUp(d, time.Microsecond) }

func (sc *script) len() int { return len(sc.entries) / entryBytes }

// add appends one call, whose entries have the given keys.
func (sc *script) add(entries []weir.Entry, names []string, now func() time.Time) {
	for i := range entries {
		e := &entries[i]
		limit := sc.limit(e.Meter.Limit(), now)
		key, known := sc.keyIndex[names[i]]
		if !known {
			keys := &sc.plain
			if limit.isLog {
				keys = &sc.logs
			}
			*keys = append(*keys, names[i])
			key = uint16(len(*keys))
			sc.keyIndex[names[i]] = key
		}
		b := append(binary.LittleEndian.AppendUint16(sc.entries, uint16(len(entries))), byte(e.Op))
		for _, n := range [...]uint16{uint16(e.Group), key, limit.index} {
			b = binary.LittleEndian.AppendUint16(b, n)
		}
		sc.entries = appendNumbers(b, e.Cost)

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
		clear(sc.entries[(i+1)*entryBytes-8:][:8])
	}
}

func (sc *script) limit(l weir.Limit, now func() time.Time) scriptLimit {
	for i := range sc.known {
		if sc.known[i].limit == l {
			return sc.known[i]
		}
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

	added := scriptLimit{l, uint16(len(sc.known) + 1), kind == algorithm.KindLog}
	sc.known = append(sc.known, added)
	return added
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
	args := append(make([]any, 0, len(sc.keyIndex)+7), "evalsha", decideHash, len(sc.keyIndex))
	if withSource {
		args[0], args[1] = "eval", decideSource
	}
	for _, keys := range [...][]string{sc.plain, sc.logs} {
		for _, key := range keys {
			args = append(args, key)
		}
	}
	binary.LittleEndian.PutUint16(sc.limits, uint16(len(sc.plain)))
	args = append(args, sc.limits, sc.entries, sc.extras)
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
