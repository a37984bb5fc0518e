package redisstore

import (
	"encoding/base64"
	"strings"

	"github.com/weir-go/weir/internal/fleet"
)

// redisKey is one key that a script uses. A client's key has its digest as a hash tag,
// so all that belongs to it is in one slot.
type redisKey struct {
	state fleet.StateID
	role  keyRole
}

type keyRole uint8

const (
	stateKey   keyRole = iota // namespace:{digest}identity
	historyKey                // namespace:history:{digest}identity; see history.lua
	anchorKey                 // namespace:{digest}, which holds nothing; see behindProxy
)

func (k *redisKey) appendName(name []byte, namespace string) []byte {
	name = append(name, namespace...)
	if k.role == historyKey {
		name = append(name, ":history"...)
	}
	name = append(name, ":{"...)
	name = base64.RawURLEncoding.AppendEncode(name, k.state.Key[:])
	name = append(name, '}')
	if k.role == anchorKey {
		return name
	}
	return base64.RawURLEncoding.AppendEncode(name, k.state.Meter[:])
}

// stateNamed is the inverse of appendName for a state's key. Any other name gives a state that
// nobody has.
func stateNamed(name, namespace string) (state fleet.StateID) {
	encoded := strings.Replace(strings.TrimPrefix(name, namespace+":{"), "}", "", 1)
	decoded, _ := base64.RawURLEncoding.DecodeString(encoded)
	n := copy(state.Key[:], decoded)
	copy(state.Meter[:], decoded[n:])
	return state
}
