package driver

import (
	"time"

	"github.com/weir-go/weir/internal/engine/algorithm"
)

// Action is one thing that [Call.Run] asks a store to do to the state of an entry.
type Action uint8

const (
	// Check finds whether the cost fits, and changes no usage.
	Check Action = iota
	// Add records the cost, whether or not it fits.
	Add
	// Refund gives the cost back.
	Refund
	// Reset makes the state fresh.
	Reset
	// Release frees the places of the call's lease.
	Release
	// Renew keeps them.
	Renew
)

// Run does what a [Call] promises, for a store that holds the locks of all its states. It calls
// act with the index of an entry, and puts the verdict of a Check, an Add or a Renew into that entry.
func (c *Call) Run(act func(entry int, action Action) Verdict) {
	for i := range c.Entries {
		if e := &c.Entries[i]; e.Op.Checks() {
			e.Verdict = act(i, Check)
		}
	}
	i := 0
	for e, passes := range c.Passes {
		switch {
		case e.Op.Records(passes):
			e.Verdict = act(i, Add)
			if e.Op == OpTake {
				e.Verdict.RetryAfter = 0 // an earlier entry may have overdrawn this state, but the check stands
			}
		case e.Op == OpRefund:
			act(i, Refund)
		case e.Op == OpReset:
			act(i, Reset)
		case e.Op == OpRelease:
			act(i, Release)
		case e.Op == OpRenew:
			e.Verdict = act(i, Renew)
		}
		i++
	}
}

// AddLag is for a store whose clock has stepped back, and whose time will stand still until that
// clock has caught up. It adds the lag to every wait, which keeps RetryAfter true.
func (c *Call) AddLag(lag time.Duration) {
	if lag == 0 {
		return
	}
	for i := range c.Entries {
		v := &c.Entries[i].Verdict
		v.RetryAfter = algorithm.AddWait(v.RetryAfter, lag)
	}
}

// Passes yields each entry in order, with whether its group passes. The checks must have their
// verdicts. It reads no verdict of an entry that it has yielded, so the caller may replace that.
func (c *Call) Passes(yield func(e *Entry, passes bool) bool) {
	mainPasses := c.MainPasses()
	group := 0
	groupPasses := true
	for i := range c.Entries {
		e := &c.Entries[i]
		if e.Group != group {
			group = e.Group
			groupPasses = group == 0 || leadingGroupPasses(c.Entries[i:])
		}
		if !yield(e, mainPasses && groupPasses) {
			return
		}
	}
}

// MainPasses reports whether group 0 passes, and with it the call.
func (c *Call) MainPasses() bool {
	for i := range c.Entries {
		if e := &c.Entries[i]; e.Group == 0 && e.Refuses() {
			return false
		}
	}
	return true
}

// leadingGroupPasses looks at the entries up to the first of another group.
func leadingGroupPasses(entries []Entry) bool {
	for i := 0; i < len(entries) && entries[i].Group == entries[0].Group; i++ {
		if entries[i].Refuses() {
			return false
		}
	}
	return true
}
