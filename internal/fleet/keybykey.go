package fleet

import (
	"context"
	"slices"

	"github.com/weir-go/weir/driver"
)

func spansKeys(call *driver.Call) bool {
	for i := range call.Entries[1:] {
		if call.Entries[i+1].Key != call.Entries[0].Key {
			return true
		}
	}
	return false
}

// askKeyByKey decides a call whose keys no one request can reach. It checks every key
// and then charges every key, so a plain refusal charges nothing. If a rival has taken
// the room in between, it gives back what it has charged.
func (f *Fleet) askKeyByKey(ctx context.Context, call *driver.Call) error {
	if !amendsLease(call.Entries[0].Op) {
		if err := f.checkKeyByKey(ctx, call); err != nil {
			return f.giveUp(call, make([]*claim, len(call.Entries)), err)
		}
	}

	var writes []int
	i := 0
	for e, passes := range call.Passes {
		if e.Op == driver.OpReset || amendsLease(e.Op) || movesCost(e, passes) {
			writes = append(writes, i)
		}
		i++
	}
	written, err := f.askInParts(ctx, call.Entries, call.Lease, writes)
	if err != nil {
		return f.giveUp(call, written.claimList(len(call.Entries)), err)
	}
	written.copyTo(call)
	if slices.ContainsFunc(writes, func(i int) bool { return wasRefusedAfterCheck(&call.Entries[i]) }) {
		f.giveBack(ctx, call, written)
		return nil
	}
	written.recycle()
	return nil
}

// checkKeyByKey gives each entry the verdict of a peek.
func (f *Fleet) checkKeyByKey(ctx context.Context, call *driver.Call) error {
	peeks := slices.Clone(call.Entries)
	every := make([]int, len(peeks))
	for i := range peeks {
		peeks[i].Op = driver.OpPeek
		every[i] = i
	}
	checked, err := f.askInParts(ctx, peeks, call.Lease, every)
	if err != nil {
		return err
	}
	checked.copyTo(call)
	checked.recycle()
	return nil
}

func wasRefusedAfterCheck(e *driver.Entry) bool {
	return e.Op == driver.OpTake && e.Group == 0 && e.Refuses()
}

// part is the request for the entries of a call that have one key.
type part struct {
	request *Request
	indexes []int // of its entries, in the call
}

type parts []part

// askInParts sends the chosen entries, in one request for each key, all at once.
func (f *Fleet) askInParts(ctx context.Context, entries []driver.Entry, lease driver.Lease, chosen []int) (parts, error) {
	var all parts
	partOf := map[string]int{}
	for _, i := range chosen {
		n, found := partOf[entries[i].Key]
		if !found {
			n = len(all)
			partOf[entries[i].Key] = n
			all = append(all, part{})
		}
		all[n].indexes = append(all[n].indexes, i)
	}
	var own []driver.Entry
	for n := range all {
		own = own[:0]
		for _, i := range all[n].indexes {
			own = append(own, entries[i])
		}
		all[n].request = f.open(own, lease, false)
	}

	var failure error
	for _, p := range all {
		err := p.request.wait(ctx)
		if err != nil && !isFault(failure) { // a fault must not pass for an outage
			failure = err
		}
	}
	return all, failure
}

// copyTo gives the call the verdicts of its parts, and the earliest of their times, so
// that a refund errs towards too little.
func (all parts) copyTo(call *driver.Call) {
	for n, p := range all {
		if n == 0 || p.request.Time < call.Time {
			call.Time = p.request.Time
		}
		for j, i := range p.indexes {
			call.Entries[i].Verdict = p.request.call.Entries[j].Verdict
		}
	}
}

func (all parts) recycle() {
	for _, p := range all {
		p.request.recycle()
	}
}

func (all parts) claimList(entries int) []*claim {
	claims := make([]*claim, entries)
	for _, p := range all {
		for j, i := range p.indexes {
			claims[i] = &p.request.claims[j]
		}
	}
	return claims
}

// giveBack undoes the takes of the parts that passed.
func (f *Fleet) giveBack(ctx context.Context, call *driver.Call, written parts) {
	var refunded []*view
	for _, p := range written {
		r := p.request
		r.shards.lock()
		r.abandon()
		r.shards.unlock()
		j := 0
		for e, passes := range r.call.Passes {
			if e.Op == driver.OpTake && passes {
				call.Entries[p.indexes[j]].Verdict.Remaining += e.Cost
				refunded = append(refunded, r.claims[j].view)
			}
			j++
		}
	}
	_ = f.flush(ctx, refunded) // what fails now stays in the ledgers
}
