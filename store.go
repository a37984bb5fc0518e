package weir

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weir-go/weir/internal/algorithm"
	"github.com/weir-go/weir/internal/table"
)

// Store keeps what each key has used. Programs pass one to [New] and call nothing
// on it; the types in this file are for those who write a store, which must then
// pass weirtest.TestStore.
type Store interface {
	// Decide applies all entries of a call at one instant, as one atomic step, and
	// fills in the results. It must not keep the call or its entries.
	Decide(ctx context.Context, call *Call) error
}

// Call is one atomic request to a store.
type Call struct {
	Entries []Entry

	Time     int64 // result: the instant of the decision, in Unix nanoseconds
	Degraded bool  // result: an outage policy decided, not the shared state
	// Uncharged is a result: the policy let the takes pass without recording them, so
	// there is nothing to settle.
	Uncharged bool

	memory *Memory // result: the store that decided, if it was one, whatever has wrapped it
}

// Op is what an entry does to its state.
type Op uint8

const (
	// OpTake checks the cost, and records it if the entry's group passes.
	OpTake Op = iota
	// OpPeek checks the cost, and counts towards its group's verdict, but records nothing.
	OpPeek
	// OpCharge records the cost whatever the verdict. RetryAfter is then the time
	// until any overdraft is repaid.
	OpCharge
	// OpRefund gives back what still counts of Cost, which the Earlier call recorded.
	OpRefund
	// OpReset makes the state fresh.
	OpReset
)

// Entry is one operation on the state of one key under one limit.
//
// A store first checks every OpTake and OpPeek entry against the state as it
// finds it, and then applies the entries in order. Group 0 passes if all of its
// checks do. Any other group passes if group 0 and all of its own checks do. The
// entries of such a group are adjacent.
type Entry struct {
	Meter   *Meter
	Key     string
	Cost    int64 // 0 to 4 × 10^12; a cost of 0 records nothing
	Op      Op
	Group   int
	Earlier Receipt // for OpRefund

	Verdict Verdict // result; not for OpRefund or OpReset
}

// Verdict is a store's answer to one entry. It describes the state after the call.
type Verdict struct {
	RetryAfter  time.Duration // until the cost fits; 0 if it did, or [Never]
	Remaining   int64         // the largest cost that fits
	RefillAfter time.Duration // until Remaining grows; for a fixed window, until it ends
	Delay       time.Duration // for a leaky bucket that has room: until the queue ahead has drained
}

// Receipt is what a store answered when it recorded a cost.
type Receipt struct {
	Time        int64
	Remaining   int64
	RefillAfter time.Duration
	Degraded    bool
}

// Meter is a limit under a limiter's name.
type Meter struct {
	params  algorithm.Params
	tableID table.ID
	digest  xxh3.Uint128
	name    string
	label   string
	limit   Limit
}

// NewMeter checks a limit and binds it to a name.
func NewMeter(name string, limit Limit) (*Meter, error) {
	if err := limit.Validate(); err != nil {
		return nil, fmt.Errorf("limit %q: %w", limit, err)
	}
	// This text is part of every stored format.
	identity := strconv.AppendInt(make([]byte, 0, 128), int64(len(name)), 10)
	identity = append(append(identity, ':'), name...)
	identity = append(append(identity, ':'), limit.algorithm...)
	identity = strconv.AppendInt(append(identity, ':'), int64(limit.period), 10)
	identity = append(append(identity, ':'), limit.calendar...)
	if limit.zone != nil {
		identity = append(append(identity, ':'), limit.zone.String()...)
	}
	digest := xxh3.Hash128(identity)
	return &Meter{params: limit.params(), tableID: table.LimitID(digest.Lo, digest.Hi), digest: digest, name: name, label: name, limit: limit}, nil
}

// zeroMeter answers for a nil one.
var zeroMeter Meter

func (m *Meter) orZero() *Meter {
	if m == nil {
		return &zeroMeter
	}
	return m
}

// Name is the limiter's name.
func (m *Meter) Name() string { return m.orZero().name }

// Limit is the limit.
func (m *Meter) Limit() Limit { return m.orZero().limit }

// Params is the limit in the form that the stores of this module compute with. It
// must not be changed.
func (m *Meter) Params() *algorithm.Params { return &m.orZero().params }

// Identity is a digest of the name, algorithm, period and zone, the same in every
// process. Meters with one identity share each key's state.
func (m *Meter) Identity() [16]byte { return m.orZero().digest.Bytes() }

// Passes reports, once the checks have their verdicts, whether each entry's group
// passes. It yields the entries in order, and reads no verdict of one it has yielded.
func (c *Call) Passes(yield func(e *Entry, passes bool) bool) {
	if c == nil {
		return
	}
	all := true
	for i := range c.Entries {
		if e := &c.Entries[i]; e.Group == 0 && e.refuses() {
			all = false
		}
	}
	group, own := 0, true
	for i := range c.Entries {
		e := &c.Entries[i]
		if e.Group != group {
			group, own = e.Group, true
			for j := i; group != 0 && j < len(c.Entries) && c.Entries[j].Group == group; j++ {
				own = own && !c.Entries[j].refuses()
			}
		}
		if !yield(e, all && own) {
			return
		}
	}
}

func (e *Entry) refuses() bool { return e.Op <= OpPeek && e.Verdict.RetryAfter != 0 }
