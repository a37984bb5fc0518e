package accesslog

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"
)

// chunkBytes is little enough to stay in a core's cache between being read and being parsed.
const chunkBytes = 256 << 10

// chunk is some whole lines that follow one another.
type chunk struct {
	text      []byte
	firstLine int64
	directive []byte // the last one before the chunk, or nil
}

// chunker divides an input among goroutines, each of which reads into a chunk of its own.
//
// It is reading until the input returns an error, and is stopped from then on. If that error is
// io.EOF, the chunk at hand takes all that is left, with or without a line break at its end.
// Between calls, each byte that has been read is in one chunk or in partial, except for the middle
// of a line past MaxLine, which is dropped.
type chunker struct {
	directivePrefix []byte

	mu        sync.Mutex
	input     io.Reader
	err       error
	partial   []byte // the start of the next line
	line      int64  // the number of that line
	directive []byte // the last one so far
}

// newChunker takes a line that starts with directivePrefix for a directive, unless that is empty.
func newChunker(input io.Reader, directivePrefix string) *chunker {
	return &chunker{input: input, line: 1, directivePrefix: []byte(directivePrefix)}
}

// next refills c, or returns io.EOF.
func (r *chunker) next(c *chunk) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	text, end := r.readLines(append(c.text[:0], r.partial...))
	if r.err != nil {
		if len(text) == 0 || !errors.Is(r.err, io.EOF) {
			return r.err
		}
		end = len(text)
	}
	*c = chunk{text: text[:end], firstLine: r.line, directive: r.directive}

	r.partial = append(r.partial[:0], text[end:]...)
	r.line += int64(bytes.Count(c.text, []byte{'\n'}))
	if len(r.directivePrefix) > 0 {
		r.rememberDirective(c.text)
	}
	return nil
}

// readLines extends text until it has a line break, or the input stops. It returns the longer
// text, and where the last whole line in it ends. It needs r.mu.
func (r *chunker) readLines(text []byte) (longer []byte, end int) {
	for r.err == nil {
		// Of a line past MaxLine, only enough is kept to show that it is too long.
		kept := min(len(text), MaxLine+1)
		text = slices.Grow(text[:kept], chunkBytes)
		added := r.fill(text[kept : kept+chunkBytes])
		text = text[:kept+added]

		lastBreak := bytes.LastIndexByte(text[kept:], '\n')
		if lastBreak >= 0 {
			return text, kept + lastBreak + 1
		}
	}
	return text, 0
}

// fill is io.ReadFull, which cannot be used because it reports a short last chunk with the same
// error that a decompressor has for a truncated file. It needs r.mu.
func (r *chunker) fill(room []byte) (filled int) {
	for filled < len(room) && r.err == nil {
		var n int
		n, r.err = r.input.Read(room[filled:])
		filled += n
	}
	return filled
}

// rememberDirective keeps the last directive in text. It searches forwards, because bytes.Index is
// vectorised and bytes.LastIndex is not. It needs r.mu.
func (r *chunker) rememberDirective(text []byte) {
	from := 0
	for {
		i := bytes.Index(text[from:], r.directivePrefix)
		if i < 0 {
			return
		}
		start := from + i
		if start == 0 || text[start-1] == '\n' {
			line, _, _ := bytes.Cut(text[start:], []byte{'\n'})
			r.directive = bytes.Clone(line)
		}
		from = start + 1
	}
}
