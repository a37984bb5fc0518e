package server

import (
	"context"
	"log/slog"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/explain"
	"github.com/weir-go/weir/rules"
	"github.com/weir-go/weir/shed"
)

// An overload has ended after calmChecks in a row, so the log gets at most two lines in that time.
const (
	overloadCheckEvery = time.Second
	calmChecks         = 5
)

var priorities = [...]weir.Priority{weir.PriorityLow, weir.PriorityNormal, weir.PriorityHigh}

// WatchOverload is the [Service] that logs when an overload starts and ends, and when the rules'
// shed section has no effect.
func (s *Server) WatchOverload(ctx context.Context) error {
	ticker := time.NewTicker(overloadCheckEvery)
	defer ticker.Stop()
	var log overloadLog
	for {
		log.noteGap(s.sheddingGap(s.rules.Current()))
		if s.shedder != nil {
			stats := s.shedder.Stats()
			log.note(stats, totalShed(stats))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

// sheddingGap is empty unless the rules ask for shedding that this server does not do.
func (s *Server) sheddingGap(set *rules.Set) string {
	switch {
	case set.Shedding() == nil:
		return ""
	case s.shedder == nil:
		return explain.SheddingGaps
	case set.Shedding().Shadow:
		return "--shadow turns shedding off, as a shedder learns only by making requests wait"
	}
	return ""
}

// shedStats is nil unless the server sheds.
func (s *Server) shedStats() *shed.Stats {
	if s.shedder == nil || !s.rules.Current().Sheds() {
		return nil
	}
	return new(s.shedder.Stats())
}

func totalShed(stats shed.Stats) (total int64) {
	for _, priority := range priorities {
		total += stats.Shed(priority)
	}
	return total
}

// overloadLog turns a series of checks into the start and the end of each overload.
type overloadLog struct {
	gap         string // at the last check
	shed        int64  // likewise
	shedBefore  int64  // when the overload started
	checksToEnd int    // 0 unless there is an overload
}

func (l *overloadLog) noteGap(gap string) {
	if gap != "" && gap != l.gap {
		slog.Warn(gap)
	}
	l.gap = gap
}

func (l *overloadLog) note(stats shed.Stats, total int64) {
	isOverloaded := stats.Overloaded || total > l.shed
	switch {
	case isOverloaded && l.checksToEnd == 0:
		slog.Warn("the upstream is overloaded, so requests wait and may be shed", "limit", stats.Limit, "queued", stats.Queued)
		l.shedBefore = l.shed
	case !isOverloaded && l.checksToEnd == 1:
		slog.Info("the overload has ended", "shed", total-l.shedBefore)
	}
	l.shed = total
	l.checksToEnd = max(l.checksToEnd-1, 0)
	if isOverloaded {
		l.checksToEnd = calmChecks
	}
}
