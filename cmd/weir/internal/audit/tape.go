package audit

import (
	"context"
	"fmt"
	"os"
)

// pageEvents are written to the spill file, and read from it, at a time.
const pageEvents = 2048

// tape is events in the order of replay: in memory, or as pages of a spill file.
type tape struct {
	events []event // all of them or, while it is written, those of the last page
	spill  *spill
	pages  []page
	len    int
	number uint8
}

type page struct{ offset, events int64 }

// spill is the temporary file that all tapes of a run share.
type spill struct {
	file   *os.File
	size   int64
	free   []int64 // the offsets of pages that are no longer needed
	buffer []byte
}

func newSpill() (*spill, error) {
	file, err := os.CreateTemp("", "weir-audit-*")
	if err != nil {
		return nil, spillError(err)
	}
	// Where an open file can be removed, not even a kill leaves it behind.
	_ = os.Remove(file.Name())
	return &spill{file: file}, nil
}

func spillError(err error) error {
	return fmt.Errorf("the log needs a temporary file: %w; set TMPDIR to a folder with room, or raise --max-memory", err)
}

func (s *spill) close() {
	s.file.Close()
	_ = os.Remove(s.file.Name())
}

// write adds an event to a spilled tape.
func (t *tape) write(e event) error {
	if t.events, t.len = append(t.events, e), t.len+1; len(t.events) < pageEvents {
		return nil
	}
	return t.flush()
}

func (t *tape) flush() error {
	if len(t.events) == 0 {
		return nil
	}
	s := t.spill
	s.buffer = s.buffer[:0]
	for i := range t.events {
		s.buffer = t.events[i].append(s.buffer)
	}
	offset := s.place()
	if _, err := s.file.WriteAt(s.buffer, offset); err != nil {
		return spillError(err)
	}
	t.pages, t.events = append(t.pages, page{offset, int64(len(t.events))}), t.events[:0]
	return nil
}

// place finds room for a page. Writing over an old one is several times quicker
// than growing the file.
func (s *spill) place() (offset int64) {
	if last := len(s.free) - 1; last >= 0 {
		offset, s.free = s.free[last], s.free[:last]
		return offset
	}
	s.size += pageEvents * eventBytes
	return s.size - pageEvents*eventBytes
}

// cursor reads a tape. It stops early on an error, or when its context ends.
type cursor struct {
	ctx   context.Context
	tape  *tape
	ahead []event
	next  int // the page to read next
	err   error
	last  bool // the tape is not read again, so its pages can be written over

	bytes  []byte
	events []event
}

func (t *tape) cursor(ctx context.Context) *cursor { return &cursor{ctx: ctx, tape: t} }

// peek is the next event, or nil. It is valid until the one after it is peeked at.
func (c *cursor) peek() *event {
	if len(c.ahead) == 0 && !c.turnPage() {
		return nil
	}
	return &c.ahead[0]
}

func (c *cursor) skip() { c.ahead = c.ahead[1:] }

func (c *cursor) turnPage() bool {
	t := c.tape
	if c.err != nil || c.next*pageEvents >= t.len {
		return false
	} else if c.err = c.ctx.Err(); c.err != nil {
		return false
	}
	if c.next++; t.spill == nil {
		c.ahead = t.events[(c.next-1)*pageEvents : min(c.next*pageEvents, t.len)]
		return true
	}
	if c.bytes == nil {
		c.bytes, c.events = make([]byte, pageEvents*eventBytes), make([]event, pageEvents)
	}
	p := t.pages[c.next-1]
	if _, c.err = t.spill.file.ReadAt(c.bytes[:p.events*eventBytes], p.offset); c.err != nil {
		return false
	}
	if c.ahead = c.events[:p.events]; c.last {
		t.spill.free = append(t.spill.free, p.offset)
	}
	for i := range c.ahead {
		c.ahead[i] = decodeEvent(c.bytes[i*eventBytes:])
	}
	return true
}
