// Package audit replays logged requests through the engine that production uses.
package audit

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/accesslog"
)

// Input is one log.
type Input struct {
	Name string
	Open func() (io.ReadCloser, error)
}

// Config is what to replay, and against what.
type Config struct {
	Inputs    []Input
	Log       accesslog.Options
	Limits    []weir.Limit
	Key       string   // ip, none or field:NAME; empty for ip where the log has it
	Cost      []string // the fields to add up; none for a cost of 1
	Decisions io.Writer
}

// Run reads the logs and replays them in order of time, ties in file order.
func Run(ctx context.Context, config Config) (*Report, error) {
	var now int64
	store := weir.NewMemory(weir.WithClock(func() time.Time { return time.Unix(0, now) }), weir.WithMaxBytes(1<<62))
	limiter, err := weir.New(store, "default", config.Limits...)
	if err != nil {
		return nil, err
	}
	report := &Report{}
	t, err := load(ctx, config, report)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(t.events, func(a, b event) int {
		return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line))
	})

	decisions := bufio.NewWriter(config.Decisions)
	encoder := json.NewEncoder(decisions)
	clients := make([]Client, len(t.keys))
	for _, e := range t.events {
		now = e.time
		key := t.keys[e.key]
		d, err := limiter.AllowN(ctx, key, e.cost)
		if err != nil {
			return nil, err
		}
		clients[e.key].Key = key
		clients[e.key].Requests++
		if !d.Allowed {
			clients[e.key].Refused++
			if report.Refused++; report.FirstRefusal == nil {
				report.FirstRefusal = &Refusal{utc(e.time), key, config.Inputs[e.file].Name, e.line, d.Limit()}
			}
		}
		if config.Decisions != nil {
			if err := encoder.Encode(decisionLine{utc(e.time), key, e.cost, d.Allowed, d.Remaining, millis(d.RetryAfter), millis(d.Delay)}); err != nil {
				return nil, err
			}
		}
	}
	report.finish(clients)
	return report, decisions.Flush()
}

type decisionLine struct {
	Time       time.Time `json:"time"`
	Key        string    `json:"key"`
	Cost       int64     `json:"cost"`
	Allowed    bool      `json:"allowed"`
	Remaining  int64     `json:"remaining"`
	RetryAfter *int64    `json:"retry_after_ms"`
	Delay      *int64    `json:"delay_ms"`
}

func utc(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }

// millis rounds up, and is nil for Never.
func millis(d time.Duration) *int64 {
	if d == weir.Never {
		return nil
	}
	return new(int64(d/time.Millisecond + min(d%time.Millisecond, 1)))
}
