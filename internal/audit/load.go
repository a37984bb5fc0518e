package audit

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weir-go/weir/internal/accesslog"
	"github.com/weir-go/weir/rules"
)

// event is one request.
type event struct {
	time, line, cost int64
	key, file        int32
}

// traffic is the requests of all logs, with each key stored once.
type traffic struct {
	events []event
	keys   []string
	index  map[string]int32
}

func (t *traffic) intern(key string) int32 {
	id, ok := t.index[key]
	if !ok {
		id = int32(len(t.keys))
		t.index[key], t.keys = id, append(t.keys, key)
	}
	return id
}

func load(ctx context.Context, config Config, report *Report) (*traffic, error) {
	all := &traffic{index: map[string]int32{}}
	for file, input := range config.Inputs {
		tally, err := all.read(ctx, config, file)
		if err != nil && (!errors.Is(err, accesslog.ErrEmpty) || len(config.Inputs) == 1) {
			return nil, fmt.Errorf("%s: %w", input.Name, err)
		}
		if err := report.count(input.Name, tally); err != nil {
			return nil, err
		}
	}
	if len(all.events) == 0 {
		return nil, errors.New("no request found; give a log that has at least one")
	}
	return all, nil
}

func (t *traffic) read(ctx context.Context, config Config, file int) (accesslog.Tally, error) {
	r, err := config.Inputs[file].Open()
	if err != nil {
		return accesslog.Tally{}, err
	}
	defer r.Close()
	log, err := accesslog.Open(r, config.Log)
	if err != nil {
		return accesslog.Tally{}, err
	}

	var fields []accesslog.Field
	for _, name := range config.Cost {
		fields = append(fields, accesslog.Field{Role: accesslog.Named, Name: name})
	}
	client, key := accesslog.Field{Role: accesslog.Client}, func([][]byte) string { return "all" }
	if name, ok := strings.CutPrefix(config.Key, "field:"); ok {
		fields = append(fields, accesslog.Field{Role: accesslog.Named, Name: name})
		key = func(values [][]byte) string { return string(values[0]) }
	} else if config.Key == "ip" || config.Key == "" && log.Has(client) {
		fields = append(fields, client)
		key = func(values [][]byte) string {
			chain := string(values[0])
			return new(rules.Set).ClientKey(&rules.Request{Peer: chain[strings.LastIndexAny(chain, ", ")+1:]})
		}
	}

	var parts []*traffic
	tally, err := log.Read(ctx, fields, func() accesslog.Sink {
		part := &traffic{index: map[string]int32{}}
		parts = append(parts, part)
		return func(r *accesslog.Record) error {
			e := event{time: r.Time, line: r.Line, file: int32(file)}
			if len(config.Cost) == 0 {
				e.cost = 1
			}
			for _, value := range r.Values[:len(config.Cost)] {
				cost, err := parseCost(value)
				if err != nil {
					return err
				}
				e.cost += cost
			}
			e.key = part.intern(key(r.Values[len(config.Cost):]))
			part.events = append(part.events, e)
			return nil
		}
	})
	for _, part := range parts {
		for _, e := range part.events {
			e.key = t.intern(part.keys[e.key])
			t.events = append(t.events, e)
		}
	}
	return tally, err
}
