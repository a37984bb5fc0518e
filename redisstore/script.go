package redisstore

import (
	"errors"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/fleet"
)

// script is one run of the Lua, for the requests of a batch that it can reach.
type script struct {
	arguments
	requests []*fleet.Request
	command  unretried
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
	sc.command = unretried{}
	scripts.Put(sc)
}

// unretried is a command that go-redis will not send again after a lost reply.
type unretried struct{ *redis.StringCmd }

func (unretried) NoRetry() bool { return true }

// answer gives the script's requests their results.
func (sc *script) answer() {
	text, err := sc.command.Result()
	switch {
	case err != nil:
		sc.fail(err)
	case len(text) == timeBytes:
		sc.answerLate(reply(text))
	case len(text) == timeBytes+len(sc.entries)*answerBytes:
		sc.answerEach(reply(text))
	default:
		sc.fail(errors.New("the reply was lost"))
	}
}

func (sc *script) fail(err error) {
	outcome := outcomeOf(err)
	failure := classify(err)
	for _, r := range sc.requests {
		r.Outcome = outcome
		r.Err = failure
	}
}

// answerLate is for a script that ran after its deadline, and so replied with the time alone.
func (sc *script) answerLate(reply reply) {
	for _, r := range sc.requests {
		r.Time = reply.time(0)
		r.Outcome = fleet.Late
		r.Err = nil
	}
}

func (sc *script) answerEach(reply reply) {
	now := reply.time(0)
	answers := reply[timeBytes:]
	for _, r := range sc.requests {
		r.Time = now
		r.Outcome, r.Err = answers.read(r.Entries, now)
		answers = answers[len(r.Entries)*answerBytes:]
	}
}
