package algorithm

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"slices"
)

// This file is the layout of states in a saved store: little-endian, in the order
// written here. A change to it needs a new format version and a way to read the old.

// Decoder reads numbers until it runs out or one is out of range; then it has failed.
type Decoder struct {
	Failed bool

	reader *bufio.Reader
	left   int64
}

// NewDecoder returns a decoder of all of a section.
func NewDecoder(section *io.SectionReader) *Decoder {
	bufferBytes := int(min(section.Size(), 64<<10))
	return &Decoder{reader: bufio.NewReaderSize(section, bufferBytes), left: section.Size()}
}

// Left is the number of bytes that have not been read.
func (d *Decoder) Left() int64 { return d.left }

// Bytes returns the next n bytes, or zeros. They are valid until the next read.
func (d *Decoder) Bytes(n int) []byte {
	b, err := d.reader.Peek(n)
	if err != nil || d.Failed {
		d.Failed = true
		return make([]byte, n)
	}
	_, _ = d.reader.Discard(n) // they are in the buffer
	d.left -= int64(n)
	return b
}

// Number reads one from least to most.
func (d *Decoder) Number(least, most int64) int64 {
	n := int64(binary.LittleEndian.Uint64(d.Bytes(8)))
	if d.Failed = d.Failed || n < least || n > most; d.Failed {
		return 0
	}
	return n
}

func (d *Decoder) time() int64 { return d.Number(0, math.MaxInt64) }

func (d *Decoder) float() float32 {
	return math.Float32frombits(binary.LittleEndian.Uint32(d.Bytes(4)))
}

// AppendNumbers is the other side of Decoder.Number.
func AppendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, uint64(n))
	}
	return b
}

func appendFloat(b []byte, f float32) []byte {
	return binary.LittleEndian.AppendUint32(b, math.Float32bits(f))
}

// Append encodes the state.
func (s Bucket) Append(b []byte) []byte { return append(b, s[:]...) }

// Bucket decodes one.
func (d *Decoder) Bucket() Bucket {
	s := Bucket(d.Bytes(len(Bucket{})))
	_, rate := s.get()
	d.Failed = d.Failed || rate == 0
	return s
}

// Append encodes the state.
func (s Window) Append(b []byte) []byte {
	return appendFloat(AppendNumbers(b, s.end, s.used), s.perCount)
}

// Window decodes one.
func (d *Decoder) Window() Window { return Window{d.time(), d.Number(0, MaxUsed), d.float()} }

// Append encodes the state.
func (s Counter) Append(b []byte) []byte {
	return appendFloat(appendFloat(AppendNumbers(b, s.expiry, s.previous, s.current), s.perCount), s.period)
}

// Counter decodes one.
func (d *Decoder) Counter() Counter {
	return Counter{d.time(), d.Number(0, MaxUsed), d.Number(0, MaxUsed), d.float(), d.float()}
}

// Append encodes the number of entries, and then each one's expiry and the cost through it.
func (s Log) Append(b []byte) []byte {
	b = AppendNumbers(appendFloat(b, s.perCount), int64(s.older.len()+1))
	b = slices.Grow(b, 16*(s.older.len()+1))
	for i, e := range s.older.live() {
		b = AppendNumbers(b, e.expiry, s.older.sumOf(i+1))
	}
	return AppendNumbers(b, s.last, s.used)
}

// Log decodes one.
func (d *Decoder) Log() Log {
	s := Log{perCount: d.float()}
	n := d.Number(1, d.left/16)
	if n > 1 {
		s.older = &entries{all: slices.Grow([]entry(nil), int(n-1))}
		s.room = uint32(cap(s.older.all))
	}
	for ; n > 0 && !d.Failed; n-- {
		if s.used > 0 {
			s.older.all = append(s.older.all, entry{expiry: s.last, total: s.used})
		}
		s.last, s.used = d.Number(s.last+1, math.MaxInt64-1), d.Number(s.used+1, MaxUsed)
	}
	s.first = s.older.firstExpiry(s.last)
	return s
}
