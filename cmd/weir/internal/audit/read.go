package audit

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/accesslog"
	"github.com/weir-go/weir/internal/engine/algorithm"
	"github.com/weir-go/weir/rules"
)

func (a *audit) read(ctx context.Context, events *collector) error {
	if len(a.Inputs) > maxFiles {
		return fmt.Errorf("there are %d files, and the most is %d; join some", len(a.Inputs), maxFiles)
	}
	var readers []*reader // kept from file to file, for what they remember
	for file, input := range a.Inputs {
		format, tally, err := a.readFile(ctx, file, events, &readers)
		if err == nil {
			err = a.report.count(input.Name, format, tally)
		}
		// Rotation leaves empty files among the others.
		if err != nil && (!errors.Is(err, accesslog.ErrEmpty) || len(a.Inputs) == 1) {
			return fmt.Errorf("%s: %w", input.Name, err)
		}
	}
	if a.report.Requests == 0 {
		return errors.New("no request found; give a log that has at least one")
	}
	return nil
}

func (a *audit) readFile(ctx context.Context, file int, events *collector, readers *[]*reader) (format string, tally accesslog.Tally, err error) {
	input, err := a.Inputs[file].Open()
	if err != nil {
		return "", tally, err
	}
	defer input.Close()
	log, err := accesslog.Open(input, a.Log)
	if err != nil {
		return "", tally, err
	}
	fields, err := a.chooseFields(log)
	if err != nil {
		return "", tally, err
	}
	wanted := slices.Clone(fields)
	for _, name := range a.Cost {
		wanted = append(wanted, accesslog.Field{Role: accesslog.Named, Name: name})
	}

	used := 0
	tally, err = log.Read(ctx, wanted, func() accesslog.Sink {
		if used == len(*readers) {
			*readers = append(*readers, a.newReader(events))
		}
		r := (*readers)[used]
		used++
		r.begin(file, fields)
		return r.take
	})
	for _, r := range (*readers)[:used] {
		if err == nil {
			err = r.endBlock()
		}
	}
	return log.Format(), tally, err
}

// reader turns one goroutine's records into events.
type reader struct {
	*audit
	events *collector
	file   int
	run    int64
	block  []event

	attributes attributes
	request    rules.Request
	trusting   bool
	claims     []weir.Claim
	text       []byte

	// routes remembers by the hash of a record's values where those repeat, and
	// otherwise, as with paths, by the hash of its claims.
	routes     memo
	byValues   bool
	mostRoutes int
}

func (a *audit) newReader(events *collector) *reader {
	r := &reader{audit: a, events: events, trusting: len(a.Rules.TrustedProxies()) > 0,
		mostRoutes: int(a.MaxMemory/12/memoBytes) / runtime.GOMAXPROCS(0)}
	r.request.Header, r.request.Field = &r.attributes, r.attributes.named
	return r
}

func (r *reader) begin(file int, fields []accesslog.Field) {
	if !slices.Equal(fields, r.attributes.fields) {
		r.routes.clear()
	}
	r.file, r.attributes.fields, r.byValues = file, fields, !slices.Contains(fields, pathField)
}

func (r *reader) take(record *accesslog.Record) error {
	values := record.Values[:len(r.attributes.fields)]
	var cost int64
	for _, value := range record.Values[len(values):] {
		part, err := parseCost(value)
		if err != nil {
			return err
		}
		cost = min(cost+part, algorithm.MaxUsed)
	}
	route, err := r.route(values)
	if err == nil && (record.Run != r.run || len(r.block) == blockEvents) {
		r.run, err = record.Run, r.endBlock()
	}
	r.block = append(r.block, newEvent(record.Time, r.file, record.Line, route, cost))
	return err
}

func (r *reader) endBlock() error {
	if len(r.block) == 0 {
		return nil
	}
	block := slices.Clone(r.block)
	r.block = r.block[:0]
	return r.events.add(block)
}

func appendText[T string | []byte](b []byte, text T) []byte {
	return append(binary.LittleEndian.AppendUint32(b, uint32(len(text))), text...)
}

func (r *reader) route(values [][]byte) (uint32, error) {
	var hash xxh3.Uint128
	if r.byValues {
		if len(values) == 1 {
			hash = xxh3.Hash128(values[0])
		} else {
			r.text = r.text[:0]
			for _, value := range values {
				r.text = appendText(r.text, value)
			}
			hash = xxh3.Hash128(r.text)
		}
		if route, ok := r.routes.get(hash); ok {
			return route, nil
		}
	}

	if err := r.attributes.fill(&r.request, values, r.trusting); err != nil {
		return 0, err
	}
	r.claims, r.text = r.Rules.Claims(r.claims[:0], &r.request), r.text[:0]
	for _, c := range r.claims {
		r.text = binary.AppendVarint(binary.AppendVarint(appendText(r.text, c.Key), int64(r.registry.planOf[c.Limiter])), c.Cost)
	}
	claimed, client := len(r.text), ""
	if !r.ByKey {
		client = r.Rules.ClientKey(r.request.Peer, r.attributes.Values(r.Rules.ClientHeader()))
	}
	if !r.byValues {
		r.text = appendText(r.text, client)
		hash = xxh3.Hash128(r.text)
		if route, ok := r.routes.get(hash); ok {
			return route, nil
		}
	}
	route, err := r.registry.route(xxh3.Hash128(r.text[:claimed]), client, r.claims)
	if r.routes.len >= r.mostRoutes {
		r.routes.clear()
	}
	r.routes.put(hash, route)
	return route, err
}
