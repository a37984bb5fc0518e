package table

import "math/rand/v2"

// makeRoom frees slots in a full part of a locked shard, and grows it if that
// frees too few. Under steady churn, and at the cap, it allocates no slots.
func (t *Table) makeRoom(p part, now int64) {
	t.freeSlots(p, now)
	isNearlyFull := p.len() >= p.capacity()-p.capacity()/16
	if isNearlyFull {
		t.resize(p, groupsFor(grown(p.capacity())))
	}
	p.planSweep()
	t.sweepBy(t.sweepDue(p, now), now)
}

// freeSlots evicts if growing could pass the cap, and otherwise forgets the expired entries
// if there are enough of them. Without a current census it cannot evict. The part then grows,
// and Trim takes a census.
func (t *Table) freeSlots(p part, now int64) {
	isNearCap := t.bytes.Load()+p.bytes()/4 > t.maxBytes
	c := t.evictor.census.Load()
	if isNearCap && c.isCurrent(now) {
		t.evict(p, now, c)
		return
	}
	p.planSweep()
	if t.sweepDue(p, now) <= now {
		t.forget(p, now, cutoff{})
	}
}

// grown is the next size after count entries. Small steps keep large tables
// dense, and uneven ones keep the shards from all being emptiest at once.
func grown(count int) int {
	if count < 100 {
		return 2 * count
	}
	return count + count/16 + rand.IntN(count/8)
}

// shrink fits a part to its entries, with a little room.
func (t *Table) shrink(p part) {
	if p.len() == 0 {
		t.resize(p, 0)
		return
	}
	groups := groupsFor(p.len() + p.len()/32)
	if int64(groups)*p.groupBytes() < p.bytes() {
		t.resize(p, groups)
	}
}

func (t *Table) resize(p part, groups int) {
	addedBytes := p.resize(groups)
	t.account(addedBytes)
}
