package redisstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
	"github.com/weir-go/weir/internal/fleet"
)

// The negative waits of prelude.lua.
const (
	codeNever   = -1
	codeForeign = -2
	codeSkewed  = -3
	codeBehind  = -4
	codeLost    = -5
)

// script is one run of the Lua, for the requests of a batch that it can reach.
type script struct {
	arguments
	requests []*fleet.Request
	command  once
}

// scripts are pooled, for the sake of their buffers.
var scripts = sync.Pool{New: func() any {
	return &script{arguments: arguments{byKey: map[redisKey]uint16{}, header: make([]byte, headerBytes)}}
}}

func (sc *script) addRequest(r *fleet.Request, c *config) {
	sc.requests = append(sc.requests, r)
	sc.add(r.Entries, c)
}

func (sc *script) release() {
	sc.reset()
	clear(sc.requests)
	sc.requests = sc.requests[:0]
	sc.command = once{}
	scripts.Put(sc)
}

// once is a command that go-redis will not send again after a lost reply.
type once struct{ *redis.StringCmd }

func (once) NoRetry() bool { return true }

// answer gives the script's requests their results.
func (sc *script) answer() {
	text, err := sc.command.Result()
	reply := reply(text)
	late := len(reply) == timeBytes
	if err == nil && !late && len(reply) != timeBytes+len(sc.entries)*answerBytes {
		err = errors.New("the reply was lost")
	}
	if err != nil {
		outcome, failure := outcomeOf(err), classify(err)
		for _, r := range sc.requests {
			r.Outcome = outcome
			r.Err = failure
		}
		return
	}
	now := reply.time(0)
	reply = reply[timeBytes:]
	for _, r := range sc.requests {
		r.Time = now
		r.Outcome = fleet.Late
		r.Err = nil
		if !late {
			r.Outcome, r.Err = reply.read(r.Entries, now)
			reply = reply[len(r.Entries)*answerBytes:]
		}
	}
}

// reply is a run of numbers from the script: the time, and then five for each entry.
type reply string

const (
	timeBytes   = 8
	answerBytes = 5 * 8
)

func (r reply) number(i int) float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64([]byte(r[i*8 : i*8+8])))
}

func (r reply) duration(i int) time.Duration {
	us := r.number(i)
	if us >= math.MaxInt64/1000 {
		return weir.Never - 1
	}
	return time.Duration(us) * time.Microsecond
}

func (r reply) time(i int) int64 { return int64(r.duration(i)) }

// read fills in the entries whose answers the reply starts with.
func (r reply) read(entries []fleet.Entry, now int64) (fleet.Outcome, error) {
	outcome := fleet.Ran
	for i := range entries {
		e, answer := &entries[i], r[i*answerBytes:]
		switch code := answer.number(0); code {
		case codeForeign:
			return fleet.NotRun, fmt.Errorf("redisstore: a key of limiter %q holds a value that this version of Weir did not write; reset the key, or use another namespace", e.Meter.Name())
		case codeSkewed:
			return fleet.Unknown, errors.New("redisstore: the clocks of this node and of Redis are more than a day apart, so calendar windows cannot be placed; set them")
		case codeBehind:
			outcome = fleet.Behind
		default:
			e.Lost = code == codeLost
			if e.Op < fleet.OpReport {
				answer.readVerdict(e, now)
			}
		}
	}
	return outcome, nil
}

func (r reply) readVerdict(e *fleet.Entry, now int64) {
	const retry, remaining, refill, detail, expiry = 0, 1, 2, 3, 4
	p := e.Meter.Params()
	left := int64(r.number(remaining))
	e.Verdict = driver.Verdict{RetryAfter: r.duration(retry), Remaining: max(left, 0), RefillAfter: r.duration(refill)}
	if r.number(retry) == codeNever {
		e.Verdict.RetryAfter = weir.Never
	}
	e.Usage = algorithm.Usage{At: now, Used: p.Capacity - left, Until: r.time(expiry)}
	switch p.Kind {
	case algorithm.KindBucket:
		e.Verdict.Delay = r.duration(detail)
	case algorithm.KindCounter:
		e.Usage.Current = int64(r.number(detail))
	case algorithm.KindLog:
		e.Usage.Oldest = r.time(detail)
	}
}
