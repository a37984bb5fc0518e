package table

// cutoff selects the entries that rank below it in a census. The zero value selects none.
type cutoff struct {
	census *census
	rank   uint64
}

// forget removes the entries of a part that have expired or rank below the cutoff. The
// shard must be locked.
func (t *Table) forget(p part, now int64, below cutoff) {
	freed, evicted := p.forget(t.timeFor(p, now), below)
	t.account(-freed)
	t.evicted.Add(evicted)
}

// forget returns the bytes that the removed states held outside their slots, and how many of
// them had not expired.
func (h *slots[S]) forget(now int64, below cutoff) (freed, evicted int64) {
	h.purge(func(s *slot[S]) bool {
		if s.state.Expiry() > now {
			isSelected := below.rank != 0 && below.census.rank(s.candidate(now)) < below.rank
			if !isSelected {
				return false
			}
			evicted++
		}
		freed += s.state.Extra()
		return true
	})
	return freed, evicted
}
