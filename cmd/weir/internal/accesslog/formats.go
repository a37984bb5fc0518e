package accesslog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-go/weir/cmd/weir/internal/explain"
)

// split fills in the needed columns of a line, or says why it cannot.
type split func(line []byte, columns [][]byte) Skip

// layout is how one log is divided into named columns. It has a splitter if each
// line stands alone, and otherwise rows, which reads the whole input.
type layout struct {
	format   string
	columns  []string // one that this log turns out not to have has no name
	folded   []string // their names, as far as they have been looked up
	splitter func(needed []bool) split
	rows     func(ctx context.Context, input io.Reader, w *worker) error

	// directive starts the comments that the splitter must see.
	directive string
	// named says that the log names its own columns, so it is of this format even if none is a time.
	named bool
	// header, if set, adds the column of a request header that was not in the head.
	header func(name string)
}

// format makes a layout from the head of a log, or nil if the head rules it out.
type format struct {
	name    string
	layout  func(head []byte, options Options) *layout
	aliases string
}

// formats are tried in this order, which settles ties.
var formats = []format{
	{"json", jsonLayout, "jsonl caddy traefik-json envoy-json cloudflare gcp"},
	{"w3c", w3cLayout, "iis cloudfront"},
	{"envoy", fixed(envoyColumns, splitEnvoy, envoyClient), "istio"},
	{"alb", fixed(albColumns, splitALB), "elb"},
	{"combined", fixed(combinedColumns, splitCombined, combinedHost, combinedReferer, combinedAgent, combinedForwarded), "common vhost apache nginx ingress-nginx traefik"},
	{"haproxy", fixed(haproxyColumns, splitHAProxy, haproxyMethod, haproxyPath), ""},
	{"csv", csvLayout, "tsv"},
	{"times", fixed([]string{"time"}, splitTimes), ""},
}

// Formats are the values of Options.Format, beside an nginx log_format.
func Formats() []string {
	names := make([]string, len(formats))
	for i, f := range formats {
		names[i] = f.name
	}
	return names
}

// fixed is a format whose columns are always the same. A log has an optional column
// if some line of its head does.
func fixed(columns []string, splitter func(needed []bool) split, optional ...int) func([]byte, Options) *layout {
	return func(head []byte, _ Options) *layout {
		l := &layout{columns: slices.Clone(columns), splitter: splitter}
		split, values, absent := splitter(slices.Repeat([]bool{true}, len(columns))), make([][]byte, len(columns)), slices.Clone(optional)
		for line := range bytes.Lines(head) {
			if clear(values); len(absent) > 0 && split(bytes.TrimSpace(line), values) == "" {
				absent = slices.DeleteFunc(absent, func(column int) bool { return len(values[column]) > 0 })
			}
		}
		for _, column := range absent {
			l.columns[column] = ""
		}
		return l
	}
}

func splitTimes([]bool) split {
	return func(line []byte, columns [][]byte) Skip {
		columns[0] = bytes.Trim(line, `"`)
		return ""
	}
}

// recognise chooses the format that reads the most requests from the head.
func recognise(head []byte, options Options) (*layout, error) {
	start := bytes.TrimSpace(head)
	first, _, _ := bytes.Cut(start, []byte{'\n'})
	switch {
	case len(start) == 0:
		return nil, ErrEmpty
	case strings.Contains(options.Format, "$"):
		return nginxLayout(options.Format)
	case options.Format != "":
		return force(head, options)
	case bytes.IndexByte(head, '\n') < 0 && bytes.Count(head, []byte{'\r'}) > 1:
		return nil, errors.New("its lines end in a bare CR, as on a Mac before OS X; save it with LF or CRLF, such as with Excel's CSV UTF-8")
	case jsonDocument.Match(start[:min(len(start), 200)]):
		return nil, errors.New("it is one JSON document, not a JSON object on each line; convert it with jq -c '.[]' if it is a list, or else jq -c")
	}
	var best *layout
	var most, lines = int64(0), int64(bytes.Count(start, []byte{'\n'}) + 1)
	for _, f := range formats {
		// A row such as "2026-01-01 10:00:00,5" is a time too, so times are a last resort.
		if most > lines/2 || f.name == "times" && most > 0 {
			break
		}
		if l := f.layout(head, options); l != nil {
			if n := l.trial(head, options); n > most || best == nil && l.named {
				l.format, best, most = f.name, l, n
			}
		}
	}
	if best == nil {
		return nil, fmt.Errorf("no request found: it starts %.120q, which is none of the formats %s; for a custom nginx log, give its log_format as --format",
			explain.Redact(string(first)), strings.Join(Formats(), ", "))
	}
	return best, nil
}

var jsonDocument = regexp.MustCompile(`^(\[\s*\{|\{\s*\n)`)

func force(head []byte, options Options) (*layout, error) {
	for _, f := range formats {
		if f.name != options.Format && !slices.Contains(strings.Fields(f.aliases), options.Format) {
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

// ErrEmpty is the error for a log with nothing in it.
var ErrEmpty = errors.New("no request found: it is empty")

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
		_ = w.run(context.Background(), newChunker(bytes.NewReader(head), l.directive))
	}
	return w.tally.Requests
}
