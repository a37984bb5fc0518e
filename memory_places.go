package weir

import (
	"github.com/zeebo/xxh3"

	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
	"github.com/weir-go/weir/internal/engine/table"
)

// This file is the two ways in which a Memory holds places: for one limit directly, or in a call.

// directPlaces are those of one claim on one in-flight limit, which needs no call and no lease.
type directPlaces struct {
	limiter *Limiter // nil if the claim was of another sort, or was refused
	key     string
	shard   *table.Shard
	id      table.ID
	cost    int64 // 0 once they are released; the shard's lock guards it
}

func (c *Claim) takesPlacesDirectly() bool {
	isDirect := c.Limiter != nil && c.Limiter.directPlaces != nil
	return isDirect && c.Mode == Enforce && 0 <= c.Cost && c.Cost <= driver.MaxCost
}

// take decides the claim into a zero d.
func (p *directPlaces) take(c *Claim, d *Decision) {
	m := c.Limiter.directPlaces
	meter := c.Limiter.places
	index, id := locate(xxh3.HashString128Seed(c.Key, m.seed), meter.tableID)
	shard := m.table.Shard(index)
	now, _ := m.now()

	shard.Lock()
	d.at = shard.Advance(now)
	state := shard.Places(id)
	v := state.Step(meter.Params(), d.at, c.Cost, algorithm.Take, algorithm.NoLease)
	m.table.SetPlaces(shard, id, state, d.at)
	shard.Unlock()

	d.detail = &meter.detail
	d.Remaining = v.Remaining
	d.RefillAfter = v.RefillAfter
	d.RetryAfter = v.RetryAfter
	if v.RetryAfter == 0 {
		d.Allowed = true
		d.charge = charged
		*p = directPlaces{limiter: c.Limiter, key: c.Key, shard: shard, id: id, cost: c.Cost}
	}
}

func (p *directPlaces) release() {
	p.shard.Lock()
	state := p.shard.Places(p.id)
	state.Release(p.cost, algorithm.NoLease)
	p.cost = 0
	p.limiter.directPlaces.table.SetPlaces(p.shard, p.id, state, p.shard.Advance(0))
	p.shard.Unlock()
	p.limiter.wakeWaiter(p.key)
}

// actOnPlaces needs the lock of the location's shard. Places for this process need no lease,
// because they end with it.
func (m *Memory) actOnPlaces(call *driver.Call, e *driver.Entry, action driver.Action, at *location, now int64) driver.Verdict {
	lease := call.Lease.ID
	if call.Lease.IsLocal {
		lease = algorithm.NoLease
		call.Keeps = true
	}
	state := at.shard.Places(at.id)
	verdict := e.ActOnPlaces(&state, action, lease, now)
	m.table.SetPlaces(at.shard, at.id, state, now)
	return verdict
}
