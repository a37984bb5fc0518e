package table

// state is what the table needs to know of an algorithm's state.
type state interface {
	Expiry() int64          // from when it equals a fresh one
	Load(now int64) float32 // the part of its limit in use; 1 if throttled
	Extra() int64           // bytes held outside the slot
	Append(b []byte) []byte
}

// slots is a hash table of states that expire.
type slots[S state] struct {
	hashTable[S]
	due int64 // when enough will have expired to be worth a sweep
}

// reset makes the state of id fresh, and leaves its slot for the next sweep.
func (h *slots[S]) reset(id ID) (freed int64) {
	s := h.find(id)
	if s == nil {
		return 0
	}
	freed = (*s).Extra()
	var fresh S
	*s = fresh
	h.due = 0
	return freed
}
