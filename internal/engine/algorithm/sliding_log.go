package algorithm

import "time"

// NewLog returns the parameters of a sliding log or, if coarse, of a sliding
// window: a log whose stamps are rounded up so that it stays short.
func NewLog(count int64, period time.Duration, coarse bool) Params {
	p := newParams(KindLog, count, count, period)
	p.Grain = 1
	if coarse && count > WindowGrains {
		const unit = WindowGrains * int64(time.Microsecond)
		p.Grain = (p.Period + unit - 1) / unit * int64(time.Microsecond)
	}
	return p
}

// ExpiryOf is when a cost recorded at t stops counting.
func (p *Params) ExpiryOf(t int64) int64 {
	if p.Grain > 1 {
		t = (t + p.Grain - 1) / p.Grain * p.Grain
	}
	return t + p.Period
}

// Log is the state of a sliding log or window: entries of cost in order of
// expiry. The newest entry lives in the struct, so that a key seen once needs no
// allocation and most steps touch no other memory.
type Log struct {
	first, last int64 // expiries of the oldest and the newest entry
	used        int64 // the cost of all entries
	older       *entries
	room        uint32 // the capacity of older
	perCount    float32
}

// Step passes a cost when the cost that has not expired + cost ≤ count.
func (s *Log) Step(p *Params, now, cost int64, mode Mode) (v Verdict) {
	if now >= s.first {
		s.expire(now)
	}
	if mode.records(s.used+cost <= p.Capacity) {
		s.record(p, now, min(cost, MaxUsed-s.used))
		cost = 0
	}
	v.Remaining = max(p.Capacity-s.used, 0)
	if v.Remaining < p.Capacity {
		v.RefillAfter = time.Duration(s.freed(s.used+v.Remaining+1-p.Capacity) - now)
	}
	switch {
	case cost > p.Capacity:
		v.RetryAfter = Never
	case s.used+cost > p.Capacity:
		v.RetryAfter = time.Duration(s.freed(s.used+cost-p.Capacity) - now)
		noteCount(&s.perCount, p)
	}
	return v
}

// expire drops the entries that no longer count. No verdict can tell.
func (s *Log) expire(now int64) {
	if now >= s.last {
		*s = Log{}
		return
	}
	s.used -= s.older.dropThrough(now)
	s.first = s.older.firstExpiry(s.last)
}

// freed is when at least amount of the cost in use has expired.
func (s *Log) freed(amount int64) int64 {
	if amount == 1 { // no entry is empty
		return s.first
	}
	return s.older.expiryOfSum(amount, s.last)
}

func (s *Log) record(p *Params, now, cost int64) {
	switch {
	case cost == 0:
		return
	case s.used == 0:
		s.last = p.ExpiryOf(now)
		s.first = s.last
	case now+p.Period > s.last:
		s.retireNewest()
		// Only an overdraft has more entries than the count. While the oldest of
		// them counts, so do the rest, so it can wait for the next one's expiry.
		if int64(s.older.len()) > p.Count {
			s.older.mergeFirst()
		}
		s.last = p.ExpiryOf(now)
		s.first = s.older.firstExpiry(s.last)
	}
	s.used += cost
	s.perCount = p.perCount
}

// retireNewest moves the newest entry to the older ones, to make way for another.
func (s *Log) retireNewest() {
	if s.older == nil {
		s.older = new(entries)
	}
	s.older.push(s.last, s.used)
	s.room = uint32(cap(s.older.all))
}

// Halve leaves the log with entries for no more than half of its room. All of its cost
// still counts. If n entries may stay, none of it returns more than about 2/n of a period late.
func (s *Log) Halve() {
	const fewestEntries = 4
	if s.older == nil {
		return
	}
	s.older.coarsen(max(int(s.room)/2, fewestEntries))
	s.room = uint32(cap(s.older.all))
	s.first = s.older.firstExpiry(s.last)
}

// Refund gives back up to amount of a cost recorded at, if its entry still counts.
// A time after every entry stands for the newest.
func (s *Log) Refund(p *Params, now, amount, at int64) {
	if now >= s.first {
		s.expire(now)
	}
	expiry := min(p.ExpiryOf(at), s.last)
	if expiry <= now {
		return
	}
	if taken, found := s.older.reduce(expiry, amount); found {
		s.used -= taken
	} else if newest := s.used - s.older.sum(); amount < newest {
		s.used -= amount
	} else if s.used -= newest; s.used > 0 {
		s.last = s.older.pop()
	} else {
		*s = Log{}
	}
	s.first = s.older.firstExpiry(s.last)
}

// Expiry is when the newest entry stops counting.
func (s Log) Expiry() int64 { return s.last }

// Load is the part of the limit in use.
func (s Log) Load(now int64) float32 {
	if now < s.first {
		return share(s.used, s.perCount)
	}
	return share(s.used-s.older.sumThrough(now), s.perCount)
}

// Extra is the memory that the state holds outside itself.
func (s Log) Extra() int64 { return entriesBytes(int64(s.room)) }

// MostExtra is the Extra of a key that uses its whole limit one request at a time.
func (p *Params) MostExtra() int64 {
	if p.Kind != KindLog {
		return 0
	}
	if older := min(p.Count-1, p.Period/p.Grain); older > 0 {
		return entriesBytes(roomFor(older))
	}
	return 0
}
