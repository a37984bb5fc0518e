package accesslog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// split fills in the needed columns of a line, or says why it cannot.
type split func(line []byte, columns [][]byte) Skip

// layout is how one log is divided into named columns. It has a splitter if each
// line stands alone, and otherwise rows, which reads the whole input.
type layout struct {
	format   string
	columns  []string
	splitter func(needed []bool) split
	rows     func(ctx context.Context, input io.Reader, w *worker) error
}

// format makes a layout from the head of a log, or nil if the head rules it out.
type format struct {
	name   string
	layout func(head []byte, options Options) *layout
}

// formats are tried in this order, which settles ties.
var formats = []format{
	{"combined", fixed(combinedColumns, splitCombined)},
	{"csv", csvLayout},
	{"times", fixed([]string{"time"}, splitTimes)},
}

// Formats are the values of Options.Format.
func Formats() []string {
	names := make([]string, len(formats))
	for i, f := range formats {
		names[i] = f.name
	}
	return names
}

// fixed is a format whose columns are always the same.
func fixed(columns []string, splitter func(needed []bool) split) func([]byte, Options) *layout {
	return func([]byte, Options) *layout { return &layout{columns: columns, splitter: splitter} }
}

func splitTimes([]bool) split {
	return func(line []byte, columns [][]byte) Skip {
		columns[0] = bytes.Trim(line, `"`)
		return ""
	}
}

// recognise chooses the format that reads the most requests from the head.
func recognise(head []byte, options Options) (*layout, error) {
	if len(bytes.TrimSpace(head)) == 0 {
		return nil, ErrEmpty
	}
	if bytes.IndexByte(head, '\n') < 0 && bytes.Count(head, []byte{'\r'}) > 1 {
		return nil, errors.New("its lines end in a bare CR, as on a Mac before OS X; save it with LF or CRLF, such as with Excel's CSV UTF-8")
	}
	var best, described *layout
	var most int64
	for _, f := range formats {
		if options.Format != "" && options.Format != f.name {
			continue
		}
		l := f.layout(head, options)
		// A row such as "2026-01-01 10:00:00,5" is a time too, so times come last.
		if l == nil || f.name == "times" && most > 0 {
			continue
		}
		l.format = f.name
		if n := l.trial(head, options); n > most || options.Format != "" {
			best, most = l, n
		} else if described == nil && l.selfDescribed() {
			described = l
		}
	}
	if best != nil {
		return best, nil
	}
	if described != nil { // reading it will say what it lacks
		return described, nil
	}
	first, _, _ := bytes.Cut(bytes.TrimSpace(head), []byte{'\n'})
	if options.Format != "" {
		return nil, fmt.Errorf("not a %s log: it starts %.120q", options.Format, first)
	}
	return nil, fmt.Errorf("no request found: it starts %.120q, which is none of the formats %s", first, strings.Join(Formats(), ", "))
}

// ErrEmpty is the error for a log with nothing in it.
var ErrEmpty = errors.New("no request found: it is empty")

func (l *layout) selfDescribed() bool { return l.rows != nil }

// trial counts the requests in the first lines of the head. An ambiguous time
// counts too: the format is right, and reading it will name the cause.
func (l *layout) trial(head []byte, options Options) int64 {
	p, err := l.plan(nil, options)
	if err != nil {
		return 0
	}
	if options.TimeFormat == "" {
		options.TimeFormat = DayFirst
	}
	w := newWorker(p, options, func(*Record) error { return nil })
	// An error here comes again when the log is read.
	if l.rows != nil {
		_ = l.rows(context.Background(), bytes.NewReader(head), w)
	} else {
		_ = w.run(context.Background(), newChunker(bytes.NewReader(head)))
	}
	return w.tally.Requests
}
