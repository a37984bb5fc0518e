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
	if c.Limiter == nil || c.Limiter.directPlaces == nil || c.Mode != Enforce {
		return false
	}
	return 0 <= c.Cost && c.Cost <= driver.MaxCost && c.Limiter.bans.Find(c.Key) == nil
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
	v := m.table.Places(shard, id, d.at).Step(meter.Params(), d.at, c.Cost, algorithm.Take, algorithm.NoLease)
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
	if p.cost > 0 {
		p.shard.HeldPlaces(p.id).Release(p.cost, algorithm.NoLease)
		p.cost = 0
	}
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
	return e.ActOnPlaces(m.table.Places(at.shard, at.id, now), action, lease, now)
}
