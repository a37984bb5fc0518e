package redisstore

import (
	"crypto/sha256"
	"encoding/base64"

	"github.com/weir-go/weir"
)

// keyDigest stands for a client's key. It is from SHA-256 because clients choose keys:
// they must not find collisions, and keys may be secrets.
type keyDigest [15]byte

// keyID is the state of one key under one limit.
type keyID struct {
	digest   keyDigest
	identity [9]byte
}

func appendKeyIDs(ids []keyID, entries []weir.Entry) []keyID {
	var id keyID
	for i := range entries {
		e := &entries[i]
		if i == 0 || e.Key != entries[i-1].Key {
			digest := sha256.Sum256([]byte(e.Key))
			id.digest = keyDigest(digest[:])
		}
		identity := e.Meter.Identity()
		copy(id.identity[:], identity[:])
		ids = append(ids, id)
	}
	return ids
}

// appendName appends the Redis key: namespace:{digest}identity. The digest is the
// cluster's hash tag, so one key's limits share a slot.
func (id *keyID) appendName(name []byte, namespace string) []byte {
	name = append(append(name, namespace...), ":{"...)
	name = append(base64.RawURLEncoding.AppendEncode(name, id.digest[:]), '}')
	return base64.RawURLEncoding.AppendEncode(name, id.identity[:])
}
