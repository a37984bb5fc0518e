package table

import "github.com/weir-go/weir/internal/engine/algorithm"

// placesByID holds a shard's states of in-flight limits, for as long as they have a place in
// use. They stand for work that is running, so they are never evicted or saved, and do not
// count towards the cap.
//
// Most shards have one such state or none, and that one needs no map.
type placesByID struct {
	firstID ID
	first   algorithm.Places
	others  map[ID]algorithm.Places // nil while empty, because a map never shrinks
}

// Places returns the state of id. Whoever changes it must pass it to [Table.SetPlaces]. The
// shard must be locked throughout.
func (s *Shard) Places(id ID) algorithm.Places {
	if s.places.firstID == id {
		return s.places.first
	}
	if s.places.others == nil {
		return algorithm.Places{}
	}
	return s.places.others[id]
}

// SetPlaces replaces the state of id.
func (t *Table) SetPlaces(s *Shard, id ID, state algorithm.Places, now int64) {
	s.places.set(id, state)
	if expiry := state.Expiry(); expiry != 0 {
		t.sweepBy(expiry, now)
	}
}

func (p *placesByID) set(id ID, state algorithm.Places) {
	if p.firstID == id {
		p.first = state
		return
	}
	if p.others != nil {
		p.remove(id)
	}
	switch {
	case state.Used() == 0:
	case p.first.Used() == 0:
		p.firstID = id
		p.first = state
	case p.others == nil:
		p.others = map[ID]algorithm.Places{id: state}
	default:
		p.others[id] = state
	}
}

func (p *placesByID) remove(id ID) {
	delete(p.others, id)
	if len(p.others) == 0 {
		p.others = nil
	}
}

// sweep frees the places of leases that have lapsed, and returns when to sweep again.
func (p *placesByID) sweep(now int64) (due int64) {
	p.first.Expire(now)
	latest := p.first.Expiry()
	for id, state := range p.others {
		state.Expire(now)
		p.others[id] = state
		if state.Used() == 0 {
			p.remove(id)
		}
		latest = max(latest, state.Expiry())
	}
	if latest == 0 {
		return noSweep
	}
	return latest
}
