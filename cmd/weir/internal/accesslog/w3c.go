package accesslog

import (
	"bytes"
	"slices"
	"strings"
)

const w3cDirective = "#Fields:"

// w3cLayout is for IIS and CloudFront, whose columns are named by the latest
// #Fields line. The log's columns are those of all such lines in its head.
func w3cLayout(head []byte, _ Options) *layout {
	l := &layout{directive: w3cDirective, named: true}
	var directives [][]string
	for line := range bytes.Lines(head) {
		if text, ok := bytes.CutPrefix(line, []byte(w3cDirective)); ok {
			directives = append(directives, strings.Fields(string(text)))
			for _, name := range directives[len(directives)-1] {
				if len(l.columns) < mostColumns && !slices.Contains(l.columns, name) {
					l.columns = append(l.columns, name)
				}
			}
		}
	}
	if len(l.columns) == 0 {
		return nil
	}
	l.splitter = func(needed []bool) split {
		s := &w3cSplitter{all: l.columns, needed: needed, byCells: map[int][]int{}}
		for _, names := range directives {
			s.follow(names)
		}
		return s.split
	}
	return l
}

type w3cSplitter struct {
	all    []string
	needed []bool
	// byCells has the latest directive of each length, so that logs which were joined
	// without their directives still read. For each cell it has the column, or -1.
	byCells map[int][]int
}

func (s *w3cSplitter) follow(names []string) {
	var columnOf []int
	for column, name := range s.all {
		if !s.needed[column] {
			continue
		}
		i := slices.Index(names, name)
		if i < 0 { // the lines that follow lack what is needed
			delete(s.byCells, len(names))
			return
		}
		for len(columnOf) <= i {
			columnOf = append(columnOf, -1)
		}
		columnOf[i] = column
	}
	s.byCells[len(names)] = columnOf
}

func (s *w3cSplitter) split(line []byte, columns [][]byte) Skip {
	if text, ok := bytes.CutPrefix(line, []byte(w3cDirective)); ok {
		s.follow(strings.Fields(string(text)))
		return ""
	}
	separator := []byte{'\t'}
	if bytes.IndexByte(line, '\t') < 0 {
		separator[0] = ' '
	}
	columnOf, ok := s.byCells[bytes.Count(line, separator)+1]
	if !ok {
		return Malformed
	}
	for _, column := range columnOf {
		var cell []byte
		if cell, line, _ = bytes.Cut(line, separator); column >= 0 {
			columns[column] = cell
		}
	}
	return ""
}
