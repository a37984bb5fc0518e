package algorithm

import (
	"bytes"
	"io"
)

// State holds the state of a limit of any kind. It is for code that keeps few
// states, or keeps them one at a time; package table has a denser form for each kind.
type State struct {
	bucket  Bucket
	window  Window
	counter Counter
	log     Log
}

// Step runs the step of the limit's kind. A cost of 0 records nothing.
func (s *State) Step(p *Params, now, cost int64, mode Mode) Verdict {
	if !p.Records(cost, Force) {
		mode = Peek
	}
	switch p.Kind {
	case KindBucket:
		return s.bucket.Step(p, now, cost, mode)
	case KindWindow:
		return s.window.Step(p, now, cost, mode)
	case KindCounter:
		return s.counter.Step(p, now, cost, mode)
	default:
		return s.log.Step(p, now, cost, mode)
	}
}

// Refund gives back up to amount of a cost that was recorded at a time when the
// step answered then.
func (s *State) Refund(p *Params, now, amount, at int64, then Verdict) {
	switch p.Kind {
	case KindBucket:
		s.bucket.Refund(p, now, amount, at, then)
	case KindWindow:
		s.window.Refund(p, amount, at)
	case KindCounter:
		s.counter.Refund(p, amount, at)
	default:
		s.log.Refund(p, now, amount, at)
	}
}

// Extra is the memory that the state holds outside itself.
func (s *State) Extra() int64 { return s.log.Extra() }

// ShrinkTo halves a log until its Extra is at most bytes, or it is too short to halve.
func (s *State) ShrinkTo(bytes int64) {
	const shortLogBytes = 1 << 10
	for s.log.Extra() > max(bytes, shortLogBytes) {
		s.log.Halve()
	}
}

// Expiry is when the state equals a fresh one.
func (s *State) Expiry(kind Kind) int64 {
	switch kind {
	case KindBucket:
		return s.bucket.Expiry()
	case KindWindow:
		return s.window.Expiry()
	case KindCounter:
		return s.counter.Expiry()
	default:
		return s.log.Expiry()
	}
}

// Append encodes a state that has not expired.
func (s *State) Append(kind Kind, b []byte) []byte {
	switch kind {
	case KindBucket:
		return s.bucket.Append(b)
	case KindWindow:
		return s.window.Append(b)
	case KindCounter:
		return s.counter.Append(b)
	default:
		return s.log.Append(b)
	}
}

// Decode reads what Append wrote, and reports whether that was all of the data.
func (s *State) Decode(kind Kind, data []byte) bool {
	d := NewDecoder(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
	switch kind {
	case KindBucket:
		s.bucket = d.Bucket()
	case KindWindow:
		s.window = d.Window()
	case KindCounter:
		s.counter = d.Counter()
	default:
		s.log = d.Log()
	}
	return !d.Failed && d.Left() == 0
}
