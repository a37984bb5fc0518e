package weir

import (
	"context"
	"fmt"
	"strings"
)

// Priority says who goes first when callers have to wait: in [Limiter.Wait], in package retry
// and in package shed. It gives nobody more quota. The zero value is normal.
type Priority int8

// The priorities. A caller of a lower one waits for as long as there are callers of a higher one.
const (
	PriorityLow    Priority = -1
	PriorityNormal Priority = 0
	PriorityHigh   Priority = 1
)

const priorities = int(PriorityHigh-PriorityLow) + 1

// rank counts from 0 for the highest priority.
func (p Priority) rank() int { return int(PriorityHigh - p) }

type priorityKey struct{}

// WithPriority returns a context whose calls have a priority. A number beyond the three counts as
// the nearest of them.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, min(max(p, PriorityLow), PriorityHigh))
}

// PriorityOf is the priority of a context, which is normal unless [WithPriority] has set it.
func PriorityOf(ctx context.Context) Priority {
	p, _ := ctx.Value(priorityKey{}).(Priority)
	return p
}

// String is low, normal or high.
func (p Priority) String() string {
	switch {
	case p < PriorityNormal:
		return "low"
	case p > PriorityNormal:
		return "high"
	}
	return "normal"
}

// ParsePriority reads what [Priority.String] writes, in any letter case.
func ParsePriority(text string) (Priority, error) {
	for p := PriorityLow; p <= PriorityHigh; p++ {
		if strings.EqualFold(text, p.String()) {
			return p, nil
		}
	}
	return PriorityNormal, fmt.Errorf("unknown priority %.40q; use low, normal or high", text)
}
