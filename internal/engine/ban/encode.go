package ban

import (
	"encoding/binary"
	"errors"
)

// An encoded record is the format's version in a byte, the [Header], the label's length in a
// byte, the label, and then the limits that were used up. Numbers are little-endian.
const (
	formatVersion = 1

	// MaxLabelBytes is the most of a label that is stored.
	MaxLabelBytes = 255

	// MaxUsedUp is the most limits that a record may name.
	MaxUsedUp = 64

	// MaxEncodedBytes is above the size of any encoded record.
	MaxEncodedBytes = 1024
)

var errBadRecord = errors.New("a ban is damaged, or is in a later format")

// Encode returns the record in its stored format.
func (r *Record) Encode() []byte {
	label := r.Label[:min(len(r.Label), MaxLabelBytes)]
	b := append(make([]byte, 0, 160), formatVersion)
	b, _ = binary.Append(b, binary.LittleEndian, &r.Header) // this fails only for a type of no fixed size
	b = append(b, byte(len(label)))
	b = append(b, label...)
	for _, limit := range r.UsedUp {
		b = binary.LittleEndian.AppendUint64(b, limit)
	}
	return b
}

// Decode is the other side of [Record.Encode].
func Decode(b []byte) (Record, error) {
	if len(b) == 0 || len(b) > MaxEncodedBytes || b[0] != formatVersion {
		return Record{}, errBadRecord
	}
	b = b[1:]
	var r Record
	size, err := binary.Decode(b, binary.LittleEndian, &r.Header)
	if err != nil || size == len(b) || !r.isSound() {
		return Record{}, errBadRecord
	}
	labelBytes := int(b[size])
	b = b[size+1:]
	if len(b) < labelBytes || (len(b)-labelBytes)%8 != 0 {
		return Record{}, errBadRecord
	}
	r.Label = string(b[:labelBytes])
	for b = b[labelBytes:]; len(b) > 0; b = b[8:] {
		r.UsedUp = append(r.UsedUp, binary.LittleEndian.Uint64(b))
	}
	return r, nil
}

func (r *Record) isSound() bool {
	return min(r.Since, r.Until, r.PassAt, r.Repeat) >= 0 && r.Version > 0 && r.ForgetAt >= r.RetryAt()
}
