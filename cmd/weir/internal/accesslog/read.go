// Package accesslog reads requests from logs. It recognises the format, finds
// the fields that the caller wants by their usual names, and parses on every core.
package accesslog

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxLine is the longest line that is read. A longer one is skipped and counted.
	MaxLine = 1 << 20

	// headBytes of a log are looked at to recognise its format.
	headBytes = 256 << 10
)

// Options apply to every log of a run.
type Options struct {
	Format     string          // a name from Formats, or an nginx log_format; empty to recognise it
	TimeFormat TimeFormat      // settles times that could be read in two ways
	Columns    map[Role]string // the columns that have unusual names
}

// Record is one request. Its slices are valid until the sink returns.
type Record struct {
	Time   int64 // Unix nanoseconds
	Line   int64 // from 1
	Chunk  int64 // the same for neighbouring lines that come to one sink, in order
	Values [][]byte
}

// Sink takes the records of one goroutine, in no set order. It returns a Skip for
// a record that it cannot use; any other error ends the run.
type Sink func(*Record) error

// Log is an input whose format is known.
type Log struct {
	options Options
	input   *bufio.Reader
	layout  *layout
}

// Open reads the start of a log, which may be compressed, and recognises its format.
func Open(r io.Reader, options Options) (*Log, error) {
	r, err := decompress(bufio.NewReader(r))
	if err != nil {
		return nil, err
	}
	// Nop leaves bytes that are not UTF-8 alone, so that distinct keys stay distinct.
	input := bufio.NewReaderSize(transform.NewReader(bufio.NewReaderSize(r, chunkBytes), unicode.BOMOverride(transform.Nop)), headBytes)
	head, err := input.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if end := bytes.LastIndexByte(head, '\n'); err == nil && end > 0 {
		head = head[:end]
	}
	layout, err := recognise(head, options)
	if err != nil {
		return nil, err
	}
	return &Log{options, input, layout}, nil
}

func decompress(r *bufio.Reader) (io.Reader, error) {
	switch magic, _ := r.Peek(4); { // an error comes again with the next read
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case string(magic) == "\x28\xb5\x2f\xfd", len(magic) == 4 && string(magic[1:]) == "\x2a\x4d\x18":
		// Without goroutines of its own, the decoder needs no closing.
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	}
	return r, nil
}

// Format is the name of the log's format.
func (l *Log) Format() string { return l.layout.format }

// Lacks says, with the mend, that the log lacks a field. It is nil if the log has it.
func (l *Log) Lacks(f Field) error {
	if column, _ := l.layout.source(f, l.options); column >= 0 {
		return nil
	}
	return l.layout.lacks(f)
}

// Read passes every request to a sink, with the values of the fields in order.
// It makes one sink for each goroutine.
func (l *Log) Read(ctx context.Context, fields []Field, newSink func() Sink) (Tally, error) {
	plan, err := l.layout.plan(fields, l.options)
	if err != nil {
		return Tally{}, err
	}
	if l.layout.rows != nil {
		w := newWorker(plan, l.options, newSink())
		err := l.layout.rows(ctx, l.input, w)
		return w.tally, err
	}

	group, ctx := errgroup.WithContext(ctx)
	workers := make([]*worker, runtime.GOMAXPROCS(0))
	chunks := newChunker(l.input, l.layout.directive)
	for i := range workers {
		w := newWorker(plan, l.options, newSink())
		workers[i] = w
		group.Go(func() error { return w.run(ctx, chunks) })
	}
	err = group.Wait()
	var tally Tally
	for _, w := range workers {
		tally.Add(w.tally)
	}
	return tally, err
}

// worker turns rows into records for one sink.
type worker struct {
	plan   *plan
	times  timeParser
	sink   Sink
	record Record
	stamp  []byte
	tally  Tally
}

func newWorker(p *plan, options Options, sink Sink) *worker {
	return &worker{plan: p, times: timeParser{format: options.TimeFormat}, sink: sink, record: Record{Values: make([][]byte, len(p.values))}}
}

func (w *worker) run(ctx context.Context, chunks *chunker) error {
	var c chunk
	split, columns := w.plan.layout.splitter(w.plan.needed), make([][]byte, len(w.plan.layout.columns))
	for ctx.Err() == nil {
		if err := chunks.next(&c); err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		if c.directive != nil {
			_ = split(c.directive, columns)
		}
		number := c.firstLine - 1
		w.record.Chunk = c.firstLine
		for line := range bytes.Lines(c.text) {
			number++
			if len(line) > MaxLine {
				w.tally.skip(TooLong, number, line)
			} else if line = bytes.TrimSpace(line); len(line) == 0 {
				continue
			} else if line[0] == '#' {
				if len(chunks.prefix) > 0 && bytes.HasPrefix(line, chunks.prefix) {
					_ = split(line, columns)
				}
			} else if reason, err := w.line(line, number, split, columns); err != nil {
				return err
			} else if reason != "" {
				w.tally.skip(reason, number, line)
			}
		}
	}
	return ctx.Err()
}

// line passes on the requests of one line, or says why it was skipped.
func (w *worker) line(line []byte, number int64, split split, columns [][]byte) (reason Skip, err error) {
	line, times := unfold(line)
	if times > mostRepeats {
		return TooOften, nil
	}
	for reason = split(line, columns); reason == "" && err == nil && times > 0; times-- {
		reason, err = w.row(columns, number)
	}
	return reason, err
}

// row passes on one request, or says why it was skipped.
func (w *worker) row(columns [][]byte, line int64) (Skip, error) {
	stamp := columns[w.plan.time]
	if w.plan.date >= 0 {
		w.stamp = append(append(append(w.stamp[:0], columns[w.plan.date]...), ' '), stamp...)
		stamp = w.stamp
	}
	var err error
	if w.record.Time, err = w.times.parse(stamp); err == nil {
		w.record.Line = line
		for i, column := range w.plan.values {
			w.record.Values[i] = columns[column]
		}
		for _, spare := range w.plan.spares {
			if client := &w.record.Values[w.plan.client]; len(*client) == 0 {
				*client = columns[spare]
			}
		}
		for _, part := range w.plan.fromRequest {
			method, path := splitRequest(w.record.Values[part.value])
			if w.record.Values[part.value] = path; part.role == Method {
				w.record.Values[part.value] = method
			}
		}
		err = w.sink(&w.record)
	}
	if err == nil {
		w.tally.Requests++
		return "", nil
	}
	if reason, ok := errors.AsType[Skip](err); ok {
		return reason, nil
	}
	return "", fmt.Errorf("line %d: %w", line, err)
}
