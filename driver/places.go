package driver

import "github.com/weir-go/weir/internal/engine/algorithm"

// LeaseTime is how long a lease lasts unless it is renewed.
const LeaseTime = algorithm.LeaseTime

// Lease says who holds the places that a call takes, renews or releases under in-flight limits.
type Lease struct {
	// ID is random, and not 0.
	ID uint64
	// IsLocal says that the places are for work in this process, which will release them once.
	// A store may then keep them for as long as the process lives, and say so in [Call.Keeps].
	IsLocal bool
	// Freed is set for a caller that waits for places. If it is refused, a shared store sends
	// to Freed, without blocking, when another process may have freed some.
	Freed chan<- struct{}
}

// HoldsPlaces reports whether the meter's limit is an in-flight one.
func (m *Meter) HoldsPlaces() bool { return m.params.Kind == algorithm.KindPlaces }

// ActOnPlaces is for the stores of this module. It does what [Call.Run] asks to the state of
// an in-flight limit.
func (e *Entry) ActOnPlaces(s *algorithm.Places, action Action, lease uint64, now int64) Verdict {
	params := &e.Meter.params
	switch action {
	case Check:
		return Verdict(s.Step(params, now, e.Cost, algorithm.Peek, lease))
	case Add:
		return Verdict(s.Step(params, now, e.Cost, algorithm.Force, lease))
	case Release:
		s.Release(e.Cost, lease)
	case Renew:
		renewed := s.Renew(now, lease)
		if !renewed {
			return Verdict{RetryAfter: Never}
		}
	}
	return Verdict{}
}
