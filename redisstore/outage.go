package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir"
)

// Policy is what decides while Redis is out of reach. Under every policy, a cost
// that can never fit is refused.
type Policy string

const (
	// Local has each node enforce its share in memory: the limit divided by the
	// number of nodes last seen, rounded up. Usage starts afresh, and is not
	// reported to Redis afterwards.
	Local Policy = "local"
	// Allow allows everything.
	Allow Policy = "allow"
	// Refuse refuses everything, with a RetryAfter of one second.
	Refuse Policy = "refuse"
)

// outage is an error that time may mend. The policy answers in its place.
type outage struct{ cause error }

func (o outage) Error() string { return "redisstore: Redis is out of reach: " + o.cause.Error() }

var (
	errDown    = outage{errors.New("it has not answered lately")}
	errTimeout = outage{errors.New("no reply within the timeout")}
	errBacklog = outage{errors.New("too many decisions are waiting")}
	errNoReply = outage{errors.New("the reply was lost")}
)

func isOutage(err error) bool {
	_, ok := errors.AsType[outage](err)
	return ok
}

// passingReplies start the replies of a server that is there, but cannot serve now.
var passingReplies = []string{
	"LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "BUSY", "OOM", "MISCONF", "NOREPLICAS", "UNBLOCKED", "max number of clients",
}

// classify tells an outage from a fault that somebody has to mend.
func classify(err error) error {
	if err == nil {
		return nil
	}
	_, isReply := errors.AsType[redis.Error](err)
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	// Through Sentinel, a refusal arrives as text in another error.
	switch text := err.Error(); {
	case redis.IsAuthError(err) || strings.Contains(text, "WRONGPASS") || strings.Contains(text, "NOAUTH"):
		return fmt.Errorf("redisstore: Redis refused the user or the password: %w", err)
	case slices.ContainsFunc(passingReplies, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) }):
		return outage{err}
	case strings.Contains(text, "unexpected symbol near '#'"):
		return fmt.Errorf("redisstore: the server is too old; use Redis 7 or later, or Valkey: %w", err)
	case isReply || distrusted || errors.Is(err, redis.ErrClosed):
		return fmt.Errorf("redisstore: %w", err)
	}
	return outage{err}
}

// neverRan reports a failure in which the script certainly did not run.
func neverRan(err error) bool {
	o, ok := errors.AsType[outage](err)
	if !ok {
		return redis.IsAuthError(err) || redis.IsPermissionError(err)
	}
	_, refused := errors.AsType[redis.Error](o.cause)
	network, ok := errors.AsType[*net.OpError](o.cause)
	return refused || ok && network.Op == "dial"
}

// ofOneSlot reports an outage that says nothing of its server: a slot is being moved.
func ofOneSlot(err error) bool {
	o, _ := errors.AsType[outage](err)
	return redis.IsTryAgainError(o.cause)
}

// degrade decides by the policy.
func (s *Store) degrade(ctx context.Context, call *weir.Call) error {
	call.Degraded, call.Time = true, s.clock().UnixNano()
	if first := &call.Entries[0]; first.Op == weir.OpRefund && !first.Earlier.Degraded {
		return nil // Redis keeps the estimate, which errs on the safe side
	}
	if s.policy == Local {
		return s.decideShare(ctx, call)
	}
	for i := range call.Entries {
		switch e := &call.Entries[i]; {
		case neverFits(e):
			e.Verdict = weir.Verdict{RetryAfter: weir.Never}
		case s.policy == Refuse:
			e.Verdict = weir.Verdict{RetryAfter: time.Second, RefillAfter: time.Second}
		default:
			e.Verdict = weir.Verdict{Remaining: e.Meter.Limit().Burst()}
		}
	}
	return nil
}

func neverFits(e *weir.Entry) bool {
	l := e.Meter.Limit()
	return l.Count() == 0 || e.Cost > l.Burst()
}

func (s *Store) decideShare(ctx context.Context, call *weir.Call) (err error) {
	local := weir.Call{Entries: slices.Clone(call.Entries)}
	for i := range local.Entries {
		e := &local.Entries[i]
		var room int64
		if e.Op <= weir.OpPeek {
			room = e.Cost
		}
		share := e.Meter.Limit().Share(int64(s.Nodes()), room)
		if e.Meter, err = weir.NewMeter(e.Meter.Name(), share); err != nil {
			return err
		}
	}
	err = s.fallback.Decide(ctx, &local)
	call.Time = local.Time
	for i := range local.Entries {
		call.Entries[i].Verdict = local.Entries[i].Verdict
	}
	return err
}
