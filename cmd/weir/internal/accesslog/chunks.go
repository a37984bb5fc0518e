package accesslog

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"
)

// chunkBytes stays in a core's cache between being read and being parsed.
const chunkBytes = 256 << 10

// chunk is a run of whole lines.
type chunk struct {
	text      []byte
	firstLine int64
	directive []byte // the last one before it
}

// chunker deals an input out to goroutines, each of which reads its own chunks.
type chunker struct {
	mu    sync.Mutex
	input io.Reader
	rest  []byte // the start of a line, left over from the last chunk
	line  int64
	err   error

	prefix, directive []byte
}

// newChunker tells each chunk of the last line before it that starts with prefix.
func newChunker(input io.Reader, prefix string) *chunker {
	return &chunker{input: input, line: 1, prefix: []byte(prefix)}
}

// next refills c, or returns io.EOF. Of a line past MaxLine, only enough is kept
// to show that it is too long.
func (r *chunker) next(c *chunk) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	text, whole := append(c.text[:0], r.rest...), 0
	for whole == 0 && r.err == nil {
		start := min(len(text), MaxLine+1)
		text = slices.Grow(text[:start], chunkBytes)[:start+chunkBytes]
		end := start
		for end < len(text) && r.err == nil {
			var n int
			n, r.err = r.input.Read(text[end:])
			end += n
		}
		text = text[:end]
		if i := bytes.LastIndexByte(text[start:], '\n'); i >= 0 {
			whole = start + i + 1
		}
	}
	if r.err != nil {
		if whole = len(text); whole == 0 || !errors.Is(r.err, io.EOF) {
			return r.err
		}
	}
	r.rest = append(r.rest[:0], text[whole:]...)
	c.text, c.firstLine = text[:whole], r.line
	c.directive = r.directive
	for rest := c.text; len(r.prefix) > 0; rest = rest[1:] {
		i := bytes.Index(rest, r.prefix)
		if i < 0 {
			break
		}
		if at := len(c.text) - len(rest) + i; at == 0 || c.text[at-1] == '\n' {
			line, _, _ := bytes.Cut(rest[i:], []byte{'\n'})
			r.directive = bytes.Clone(line)
		}
		rest = rest[i:]
	}
	r.line += int64(bytes.Count(c.text, []byte{'\n'}))
	return nil
}
