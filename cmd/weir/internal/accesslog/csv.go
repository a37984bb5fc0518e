package accesslog

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// csvLayout looks for the header: the first row, under any usual separator, that
// names a time. Titles and notes may stand above it.
func csvLayout(head []byte, options Options) *layout {
	const mostRowsAbove = 30
	var best, widest *layout
	var bestLine int
	for _, separator := range ",\t;|" {
		rows := csvReader(bytes.NewReader(head), separator)
		for range mostRowsAbove {
			header, err := rows.Read()
			if err != nil {
				break
			}
			line, _ := rows.FieldPos(0)
			l := &layout{columns: trimmed(header), rows: csvRows(separator, line), named: true}
			if time, _ := l.timeColumns(options); time >= 0 && !allTimes(l.columns[time+1:]) {
				if best == nil || len(header) > len(best.columns) || len(header) == len(best.columns) && line < bestLine {
					best, bestLine = l, line
				}
			} else if len(header) > 1 && line == 1 && (widest == nil || len(header) > len(widest.columns)) {
				widest = l
			}
		}
	}
	if best != nil {
		return best
	}
	return widest
}

// allTimes recognises a note such as "Date:,2026-01-01" above the header.
func allTimes(cells []string) bool {
	var times timeParser
	cells = slices.DeleteFunc(slices.Clone(cells), func(cell string) bool { return cell == "" })
	return len(cells) > 0 && !slices.ContainsFunc(cells, func(cell string) bool {
		_, err := times.parse([]byte(cell))
		return errors.Is(err, BadTime)
	})
}

func trimmed(cells []string) []string {
	out := make([]string, len(cells))
	for i, cell := range cells {
		out[i] = strings.TrimSpace(cell)
	}
	return out
}

func csvReader(input io.Reader, separator rune) *csv.Reader {
	r := csv.NewReader(input)
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.ReuseRecord = separator, -1, true, true
	r.TrimLeadingSpace = separator != '\t'
	return r
}

// csvInput passes on a log with its overlong lines emptied. It also keeps a quote
// that is never closed from swallowing the whole file.
type csvInput struct {
	chunks *chunker
	chunk  chunk
	rest   []byte
	tally  *Tally
	left   int // of the row being read
}

var errOpenQuote = errors.New("a quote that opens a cell is not closed, so the rows after it would be lost; close it or remove it")

func (in *csvInput) Read(p []byte) (int, error) {
	if in.left <= 0 {
		return 0, errOpenQuote
	}
	if len(in.rest) == 0 {
		if err := in.chunks.next(&in.chunk); err != nil {
			return 0, err
		}
		// A line that is longer than a chunk is the first of its own.
		in.rest = in.chunk.text
		if first, _, _ := bytes.Cut(in.rest, []byte{'\n'}); len(first) > MaxLine {
			in.tally.skip(TooLong, in.chunk.firstLine, first)
			in.rest = in.rest[len(first):]
		}
	}
	n := copy(p, in.rest)
	in.rest, in.left = in.rest[n:], in.left-n
	return n, nil
}

// swallowed reports whether a cell holds what look like further rows.
func swallowed(cells []string, separator rune, columns int) bool {
	return slices.ContainsFunc(cells, func(cell string) bool {
		_, rest, broken := strings.Cut(cell, "\n")
		next, _, _ := strings.Cut(rest, "\n")
		return broken && strings.Count(next, string(separator)) == columns-1 && strings.ContainsAny(next, "0123456789")
	})
}

func csvRows(separator rune, headerLine int) func(context.Context, io.Reader, *worker) error {
	return func(ctx context.Context, input io.Reader, w *worker) error {
		bounded := &csvInput{chunks: newChunker(input, ""), tally: &w.tally}
		rows, names := csvReader(bounded, separator), w.plan.layout.columns
		columns := make([][]byte, len(names))
		for line := 0; ctx.Err() == nil; {
			bounded.left = 2 * MaxLine
			cells, err := rows.Read()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return fmt.Errorf("after line %d: %w", line, err)
			}
			if line, _ = rows.FieldPos(0); line <= headerLine || blank(cells) || len(cells) != len(names) && strings.HasPrefix(cells[0], "#") {
				continue
			} else if swallowed(cells, separator, len(names)) {
				return fmt.Errorf("line %d: %w", line, errOpenQuote)
			}
			reason := fillColumns(columns, cells, w.plan.needed)
			if reason == "" {
				if reason, err = w.row(columns, int64(line)); err != nil {
					return err
				}
			}
			if reason == "" || slices.Equal(trimmed(cells), names) { // joined files repeat their header
				continue
			} else if slices.Contains(trimmed(cells), names[w.plan.time]) && len(cells) > 1 {
				return fmt.Errorf("line %d is a header with other columns than the first; pass the files that were joined here one by one", line)
			}
			w.tally.skip(reason, int64(line), []byte(strings.Join(cells, string(separator))))
		}
		return ctx.Err()
	}
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// fillColumns refuses a row with more cells than the header, as its values may have shifted.
func fillColumns(columns [][]byte, cells []string, needed []bool) Skip {
	if len(cells) > len(columns) && !blank(cells[len(columns):]) {
		return Malformed
	}
	for i := range columns {
		if columns[i] = columns[i][:0]; needed[i] && i < len(cells) {
			columns[i] = append(columns[i], strings.TrimSpace(cells[i])...)
		}
	}
	return ""
}
