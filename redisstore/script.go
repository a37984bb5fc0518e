package redisstore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir"
)

// These are made on first use, so that a program which opens no store does not pay.
var (
	decideSource = sync.OnceValue(func() string { return luaSource("prelude", "bucket", "window", "counter", "log", "decide") })
	decideHash   = sync.OnceValue(func() string { return redis.NewScript(decideSource()).Hash() })
)

const verdictBytes = 32

// The negative waits of prelude.lua.
const (
	codeNever   = -1
	codeForeign = -2
	codeSkewed  = -3
)

// script is one run of decide.lua.
type script struct {
	*request // until it has run

	reply string
	err   error
}

func newScript() *script { return &script{request: requests.Get().(*request)} }

// once is a command that go-redis will not send again after a lost reply.
type once struct{ *redis.StringCmd }

func (once) NoRetry() bool { return true }

func (sc *script) command(ctx context.Context, withSource bool, c *config) once {
	args := sc.arguments(c)
	if args[0], args[1] = "evalsha", decideHash(); withSource {
		args[0], args[1] = "eval", decideSource()
	}
	return once{redis.NewStringCmd(ctx, args...)}
}

// runScripts sends the scripts in one round trip, and once more those that Redis did not
// have, and so did not run.
func runScripts(ctx context.Context, client redis.UniversalClient, scripts []*script, c *config) {
	for withSource := false; len(scripts) > 0; withSource = true {
		commands := make([]once, len(scripts))
		for i, sc := range scripts {
			commands[i] = sc.command(ctx, withSource, c)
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
				continue
			} else if sc.err == nil && len(sc.reply) != 8+len(sc.entries)*verdictBytes {
				sc.err = errNoReply
			} else {
				sc.err = classify(sc.err)
			}
			sc.release()
			sc.request = nil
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
