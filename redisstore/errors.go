package redisstore

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/fleet"
)

// The starts of the error replies that mean an outage.
var (
	// serverRefusals are from a server that is there, but cannot serve now. Nothing has run.
	serverRefusals = []string{
		"LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "BUSY", "OOM", "MISCONF", "NOREPLICAS", "UNBLOCKED", "max number of clients",
	}
	// keyRefusals concern one key: its slot is moving, or a proxy has no way to its shard.
	// Nothing has run. The second is Envoy's, and the third twemproxy's.
	keyRefusals = []string{"TRYAGAIN", "no upstream host", "Connection refused"}
	// shardFailures are from a proxy that may have passed the command on: Envoy, then twemproxy.
	shardFailures = []string{"upstream failure", "upstream protocol error", "Connection timed out", "Connection reset", "Broken pipe"}
)

func startsWithAny(err error, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// isCrossSlot reports a command that was refused because its keys are on several shards.
// Redis Software words that in several ways.
func isCrossSlot(err error) bool {
	return isReply(err) && (strings.Contains(err.Error(), "CROSSSLOT") || strings.Contains(err.Error(), "same slot"))
}

// isTLSAlert reports that the server has ended a TLS handshake, and has said why.
func isTLSAlert(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error"
}

// classify tells an outage from a fault that somebody has to mend.
func classify(err error) error {
	if err == nil {
		return nil
	}
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	// Through Sentinel, a refusal arrives as text in another error.
	text := err.Error()
	switch {
	case redis.IsAuthError(err) || strings.Contains(text, "WRONGPASS") || strings.Contains(text, "NOAUTH"):
		return fmt.Errorf("redisstore: Redis refused the user or the password: %w", err)
	case errors.Is(err, redis.Nil):
		return errors.New("redisstore: the Sentinels know no primary by the URL's master_name; SENTINEL MASTERS lists the names")
	case startsWithAny(err, serverRefusals):
		return fleet.Outage{Cause: err}
	case startsWithAny(err, keyRefusals) || startsWithAny(err, shardFailures) || text == "ERR unknown":
		return fleet.Outage{Cause: err, OfOneKey: true}
	case strings.Contains(text, "unexpected symbol near '#'"):
		return fmt.Errorf("redisstore: the server does not run scripts that start with #!lua, as Redis before 7 and Dragonfly do not; use Redis 7 or later, or Valkey: %w", err)
	case strings.Contains(text, "not allowed from script"):
		return fmt.Errorf("redisstore: the server keeps scripts from a command that Weir needs, such as TIME; use a server that allows it: %w", err)
	case strings.HasPrefix(text, "ERR unknown command 'eval"):
		return errors.New("redisstore: the server runs no scripts; if it is a Sentinel, add ?master_name=NAME to the URL")
	case distrusted:
		return fmt.Errorf("redisstore: Redis's certificate is not trusted; name its authority with --redis-ca or WithTLS: %w", err)
	case isTLSAlert(err):
		return fmt.Errorf("redisstore: Redis refused the TLS handshake; if it wants a client certificate, give one that it trusts with --redis-cert and --redis-key, or WithTLS: %w", err)
	case isReply(err) || errors.Is(err, redis.ErrClosed):
		return fmt.Errorf("redisstore: %w", err)
	}
	return fleet.Outage{Cause: err}
}

// outcomeOf says what became of a script that was written, and failed.
func outcomeOf(err error) fleet.Outcome {
	refused := startsWithAny(err, serverRefusals) || startsWithAny(err, keyRefusals) || isCrossSlot(err)
	if refused || redis.IsAuthError(err) || redis.IsPermissionError(err) {
		return fleet.NotRun
	}
	return fleet.Unknown
}
