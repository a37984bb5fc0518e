package redisstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
	"github.com/weir-go/weir/internal/fleet"
)

// These codes take the place of a wait in an answer. prelude.lua has the same list.
const (
	codeNever   = -1
	codeForeign = -2
	codeSkewed  = -3
	codeBehind  = -4
	codeLost    = -5
)

// reply is a run of numbers from the script: the time, and then five for each entry.
type reply string

const (
	timeBytes   = 8
	answerBytes = 5 * 8
)

// These are the numbers of one answer. kinds.lua says what each kind has as its detail.
const (
	retryField = iota
	remainingField
	refillField
	detailField
	expiryField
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
		e := &entries[i]
		answer := r[i*answerBytes:]
		code := answer.number(retryField)
		switch code {
		case codeForeign:
			return fleet.NotRun, fmt.Errorf("redisstore: a key of limiter %q holds a value that this version of Weir did not write; reset the key, or use another namespace", e.Meter.Name())
		case codeSkewed:
			return fleet.Unknown, errors.New("redisstore: the clocks of this node and of Redis are more than a day apart, so calendar windows cannot be placed; set them")
		case codeBehind:
			outcome = fleet.Behind
			e.Lost = true
		default:
			e.Lost = code == codeLost
			if e.HasResults() {
				answer.readVerdict(e, now)
			}
		}
	}
	return outcome, nil
}

func (r reply) readVerdict(e *fleet.Entry, now int64) {
	p := e.Meter.Params()
	left := int64(r.number(remainingField))
	e.Verdict = driver.Verdict{RetryAfter: r.duration(retryField), Remaining: max(left, 0), RefillAfter: r.duration(refillField)}
	if r.number(retryField) == codeNever {
		e.Verdict.RetryAfter = weir.Never
	}
	e.Usage = algorithm.Usage{At: now, Used: p.Capacity - left, Until: r.time(expiryField)}
	switch p.Kind {
	case algorithm.KindBucket:
		e.Verdict.Delay = r.duration(detailField)
	case algorithm.KindCounter, algorithm.KindPlaces:
		e.Usage.Current = int64(r.number(detailField))
	case algorithm.KindLog:
		e.Usage.Oldest = r.time(detailField)
	}
}
