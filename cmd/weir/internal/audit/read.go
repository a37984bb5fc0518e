package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-go/weir/cmd/weir/internal/accesslog"
	"github.com/weir-go/weir/cmd/weir/internal/extsort"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

// read gives the sorter an event for each request of each input.
func (a *audit) read(ctx context.Context, sorter *extsort.Sorter) error {
	if len(a.Inputs) > maxFiles {
		return fmt.Errorf("there are %d files, and the most is %d; join some", len(a.Inputs), maxFiles)
	}
	readers := &readerPool{audit: a, sorter: sorter}
	for file, input := range a.Inputs {
		err := a.readFile(ctx, file, readers)
		if errors.Is(err, accesslog.ErrEmpty) && len(a.Inputs) > 1 {
			continue // Rotation leaves empty files among the others.
		}
		if err != nil {
			return fmt.Errorf("%s: %w", input.Name, err)
		}
	}
	if a.report.Requests == 0 {
		return errors.New("no request found; give a log that has at least one")
	}
	for _, r := range readers.all {
		a.times.merge(r.times)
	}
	return nil
}

func (a *audit) readFile(ctx context.Context, file int, readers *readerPool) error {
	input, err := a.Inputs[file].Open()
	if err != nil {
		return err
	}
	defer input.Close()
	log, err := accesslog.Open(input, a.Log)
	if err != nil {
		return err
	}
	fields, err := a.chooseFields(log)
	if err != nil {
		return err
	}
	fieldsAndCosts := slices.Clone(fields)
	for _, name := range a.Cost {
		fieldsAndCosts = append(fieldsAndCosts, namedField(name))
	}

	tally, err := log.Read(ctx, fieldsAndCosts, func() accesslog.Sink {
		r := readers.acquire()
		r.startFile(file, fields)
		return r.addRecord
	})
	if err != nil {
		return err
	}
	if err := readers.releaseAll(); err != nil {
		return err
	}
	a.report.addFile(a.Inputs[file].Name, log.Format(), tally)
	return checkMostlyReadable(log.Format(), tally)
}

// readerPool keeps readers from one file to the next, because their caches stay useful.
type readerPool struct {
	audit  *audit
	sorter *extsort.Sorter
	all    []*reader
	inUse  int
}

func (p *readerPool) acquire() *reader {
	if p.inUse == len(p.all) {
		p.all = append(p.all, &reader{sorter: p.sorter, resolver: newResolver(p.audit), times: emptyTimeRange()})
	}
	r := p.all[p.inUse]
	p.inUse++
	return r
}

// releaseAll passes on the events that the readers still hold at the end of a file.
func (p *readerPool) releaseAll() error {
	for _, r := range p.all[:p.inUse] {
		if err := r.flush(); err != nil {
			return err
		}
	}
	p.inUse = 0
	return nil
}

// reader turns one goroutine's records into events.
type reader struct {
	sorter   *extsort.Sorter
	resolver *resolver
	times    timeRange // of the events that it has flushed

	file   int
	fields int // how many of a record's values are attributes; the rest are costs

	// A block has the events of one chunk only, so that the sorter can put the blocks of all
	// readers back in the order of the file.
	block []extsort.Record
	chunk int64
}

func (r *reader) startFile(file int, fields []accesslog.Field) {
	r.file = file
	r.fields = len(fields)
	r.resolver.setFields(fields)
}

// addRecord is an accesslog.Sink.
func (r *reader) addRecord(record *accesslog.Record) error {
	var cost int64
	for _, value := range record.Values[r.fields:] {
		part, err := parseCost(value)
		if err != nil {
			return err
		}
		cost = min(cost+part, algorithm.MaxUsed)
	}
	claims, err := r.resolver.resolve(record.Values[:r.fields])
	if err != nil {
		return err
	}
	if record.Chunk != r.chunk || len(r.block) == extsort.BlockRecords {
		r.chunk = record.Chunk
		if err := r.flush(); err != nil {
			return err
		}
	}
	r.block = append(r.block, extsort.Record(newEvent(record.Time, r.file, record.Line, claims, cost)))
	return nil
}

// flush gives the sorter a copy of the block, which takes no more memory than its events need.
func (r *reader) flush() error {
	previous := int64(-1)
	for i := range r.block {
		t := (*event)(&r.block[i]).time()
		if t != previous { // Neighbours often share a time, and including one costs a division.
			r.times.include(t)
		}
		previous = t
	}
	block := slices.Clone(r.block)
	r.block = r.block[:0]
	return explainSpill(r.sorter.Add(block))
}
