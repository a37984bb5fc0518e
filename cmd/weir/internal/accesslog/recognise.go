package accesslog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/weir-go/weir/cmd/weir/internal/explain"
)

// ErrEmpty is the error for a log with nothing in it.
var ErrEmpty = errors.New("no request found: it is empty")

// chooseLayout uses the format that the options give, or else recognises one.
func chooseLayout(head []byte, options Options) (*layout, error) {
	switch {
	case len(bytes.TrimSpace(head)) == 0:
		return nil, ErrEmpty
	case strings.Contains(options.Format, "$"):
		return nginxLayout(options.Format)
	case options.Format != "":
		return forcedLayout(head, options)
	case endsLinesInCR(head):
		return nil, errors.New("its lines end in a bare CR, as on a Mac before OS X; save it with LF or CRLF, such as with Excel's CSV UTF-8")
	case isJSONDocument(head):
		return nil, errors.New("it is one JSON document, not a JSON object on each line; convert it with jq -c '.[]' if it is a list, or else jq -c")
	}
	return recognise(head, options)
}

func endsLinesInCR(head []byte) bool {
	return bytes.IndexByte(head, '\n') < 0 && bytes.Count(head, []byte{'\r'}) > 1
}

var jsonDocumentStart = regexp.MustCompile(`^(\[\s*\{|\{\s*\n)`)

func isJSONDocument(head []byte) bool {
	text := bytes.TrimSpace(head)
	return jsonDocumentStart.Match(text[:min(len(text), 200)])
}

func forcedLayout(head []byte, options Options) (*layout, error) {
	for _, f := range formats {
		if !f.isCalled(options.Format) {
			continue
		}
		l := f.layout(head, options)
		if l == nil {
			return nil, fmt.Errorf("it is not a %s log; drop --format to have it recognised", f.name)
		}
		l.format = f.name
		return l, nil
	}
	return nil, fmt.Errorf("unknown --format %q; use %s, or an nginx log_format", options.Format, strings.Join(Formats(), ", "))
}

// recognise chooses the format that reads the most requests from the head. It stops at the first
// that reads more than half of the lines.
func recognise(head []byte, options Options) (*layout, error) {
	text := bytes.TrimSpace(head)
	lines := int64(bytes.Count(text, []byte{'\n'}) + 1)
	var best *layout
	var mostRequests int64
	for _, f := range formats {
		if f.lastResort && mostRequests > 0 {
			continue
		}
		l := f.layout(head, options)
		if l == nil {
			continue
		}
		l.format = f.name
		requests := l.countRequests(head, options)
		if requests > mostRequests || (best == nil && l.namesItsColumns) {
			best = l
			mostRequests = requests
		}
		if mostRequests > lines/2 {
			break
		}
	}
	if best == nil {
		firstLine, _, _ := bytes.Cut(text, []byte{'\n'})
		return nil, fmt.Errorf("no request found: it starts %.120q, which is none of the formats %s; for a custom nginx log, give its log_format as --format",
			explain.Redact(string(firstLine)), strings.Join(Formats(), ", "))
	}
	return best, nil
}

// countRequests reads the head with this layout.
func (l *layout) countRequests(head []byte, options Options) int64 {
	selected, err := l.selectFields(nil, options)
	if err != nil {
		return 0
	}
	// An ambiguous date counts too: the format is right, and reading the log will name the cause.
	if options.TimeFormat == "" {
		options.TimeFormat = DayFirst
	}
	w := newWorker(selected, options, func(*Record) error { return nil })
	// An error here comes again when the log is read.
	_ = w.read(context.Background(), newChunker(bytes.NewReader(head), l.directive))
	return w.tally.Requests
}
