package table

import (
	"math"
	"math/rand/v2"
	"slices"
)

// part is the slots of one kind of state, as upkeep sees them.
type part interface {
	len() int
	limit() int
	bytes() int64
	groupBytes() int64
	resize(groups int) int64
	reset(id ID) (freed int64)
	forget(now int64, below cutoff) (freed, evicted int64)
	giveOwner(id ID)
	sample(into []sampled, stride, now int64) []sampled
	save(b []byte, now int64) []byte
	dueAt() int64
	plan() int64
}

// parts is indexed by algorithm.Kind.
func (s *Shard) parts() [4]part { return [...]part{&s.buckets, &s.windows, &s.counters, &s.logs} }

func (s *Shard) len() int { return s.buckets.count + s.windows.count + s.counters.count + s.logs.count }

func (*slots[S]) groupBytes() int64 { return groupBytes[S]() }

func (t *slots[S]) dueAt() int64 { return t.due }

// plan sets and returns the time by which about a quarter of the entries will
// have expired. A sweep at that time either frees those or finds that they were
// written since, so sweeps cost a constant amount for each write.
func (t *slots[S]) plan() int64 {
	expiries := make([]int64, 0, 16)
	for s := range t.all {
		if expiries = append(expiries, s.state.Expiry()); len(expiries) == cap(expiries) {
			break
		}
	}
	slices.Sort(expiries)
	t.due = 0
	if len(expiries) > 0 {
		t.due = expiries[len(expiries)/4]
	}
	return t.due
}

// plan plans a part's next sweep, and returns its time.
func (t *Table) plan(p part, now int64) int64 {
	p.plan()
	return t.dueAt(p, now)
}

// dueAt is the time of a part's next sweep, or now if that has come.
func (t *Table) dueAt(p part, now int64) int64 {
	wait := max(p.dueAt()-t.timeFor(p, now), 0)
	return now + min(wait, math.MaxInt64-now)
}

// forget removes the entries that have expired or rank below the cutoff.
func (t *slots[S]) forget(now int64, below cutoff) (freed, evicted int64) {
	t.purge(func(s *slot[S]) bool {
		if s.state.Expiry() > now {
			if below.rank == 0 || below.census.rank(s.candidate(now)) >= below.rank {
				return false
			}
			evicted++
		}
		freed += s.state.Extra()
		return true
	})
	return freed, evicted
}

func (t *Table) forget(p part, now int64, below cutoff) {
	freed, evicted := p.forget(t.timeFor(p, now), below)
	t.account(-freed)
	t.evicted.Add(evicted)
}

// makeRoom frees slots in a full part of a locked shard, and grows it if that
// frees too few. Under steady churn, and at the cap, it allocates no slots.
func (t *Table) makeRoom(p part, now int64) {
	isNearCap := t.bytes.Load()+p.bytes()/4 > t.maxBytes
	c := t.evictor.census.Load()
	if isNearCap && c.holds(now) { // without a census the part grows, and Trim takes one
		t.evict(p, now, c)
	} else if t.plan(p, now) <= now {
		t.forget(p, now, cutoff{})
	}
	if p.len() >= p.limit()-p.limit()/16 {
		t.account(p.resize(groupsFor(grown(p.limit()))))
	}
	t.sweepBy(t.plan(p, now), now)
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
		t.account(p.resize(0))
	} else if groups := groupsFor(p.len() + p.len()/32); int64(groups)*p.groupBytes() < p.bytes() {
		t.account(p.resize(groups))
	}
}
