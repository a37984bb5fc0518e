// Package ban keeps the bans of one store in memory, and says which of two records of a ban
// stands. Times are Unix nanoseconds on the store's clock.
package ban

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"time"
)

// ID stands for a limiter's name and a key. It is from SHA-256 because clients choose keys:
// they must not find one that shares another client's ban.
type ID [16]byte

// IDOf is part of every stored format.
func IDOf(name, key string) ID {
	text := make([]byte, 0, 256)
	text = binary.AppendUvarint(text, uint64(len(name)))
	text = append(text, name...)
	text = append(text, key...)
	digest := sha256.Sum256(text)
	return ID(digest[:])
}

// Record is the latest ban of one key under one name. The zero value is that of a key which has
// had none. As time passes, a record goes through these states, and may skip any:
//
//	in force   Before Until. Decisions refuse the key.
//	resetting  It has been lifted, and the limits in UsedUp have yet to be reset. That takes
//	           the key, so the next decision on the key does it.
//	ended      It is kept to count repeats, and to outrank older copies on other nodes.
//	forgotten  From ForgetAt. It equals the zero value.
//
// The invariant is that ForgetAt is no earlier than Until, than PassAt, or than the ForgetAt of
// the record that this one replaced.
type Record struct {
	Header
	Label  string   // the masked key
	UsedUp []uint64 // the low halves of the identities of the limits that caused the ban
}

// Header is the part of a record that has a fixed size. Its layout is a stored format.
type Header struct {
	ID       ID
	Owner    Owner
	Since    int64
	Until    int64
	PassAt   int64 // when the limits alone would let the key pass again
	ForgetAt int64
	Repeat   int64 // the number of automatic bans in a row
	IsManual bool
	IsLifted bool

	// These order the records of one ID.
	Version       int64 // the time of the start or the lifting, but above that of the record before
	ManualVersion int64 // the Version of the latest change by hand, in this record or one before
	Revision      int64 // counts corrections, which must not outrank a change on another node
}

// InForce reports whether the ban refuses its key.
func (r *Record) InForce(now int64) bool { return !r.IsLifted && now < r.Until }

// NeedsReset reports whether the record is in the resetting state.
func (r *Record) NeedsReset(now int64) bool {
	return r.IsLifted && len(r.UsedUp) > 0 && now < r.RetryAt()
}

// RetryAt is when neither the ban nor the limits refuse the key any longer.
func (r *Record) RetryAt() int64 { return max(r.Until, r.PassAt) }

// activeUntil is when the record stops mattering to decisions.
func (r *Record) activeUntil() int64 {
	switch {
	case !r.IsLifted:
		return r.Until
	case len(r.UsedUp) > 0:
		return r.RetryAt()
	}
	return 0
}

func (r *Record) isChangeByHand() bool { return r.Version == r.ManualVersion }

// Supersedes reports whether r takes the place of another record of its ID. Nodes make records
// without asking each other, and all settle on the same one by this rule: the later stands,
// unless it is an automatic ban that started while the earlier was in force.
func (r *Record) Supersedes(other *Record) bool {
	switch {
	case r.Version > other.Version:
		return !r.yieldsTo(other)
	case r.Version < other.Version:
		return other.yieldsTo(r)
	case r.isChangeByHand() != other.isChangeByHand():
		return r.isChangeByHand()
	case r.Revision != other.Revision:
		return r.Revision > other.Revision
	}
	return bytes.Compare(r.Encode(), other.Encode()) > 0
}

func (r *Record) yieldsTo(earlier *Record) bool {
	wasChangedByHandSince := r.ManualVersion > earlier.Version
	return !wasChangedByHandSince && earlier.InForce(r.Since)
}

// Later is a time plus a duration, or the latest time if that is too far off.
func Later(t int64, d time.Duration) int64 { return t + min(int64(d), math.MaxInt64-t) }
