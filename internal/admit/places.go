package admit

import "github.com/weir-go/weir"

// This file takes and frees the places of in-flight limits.

func (t *Ticket) needsPlaces() bool {
	for i := range t.Claims {
		if t.Claims[i].Limiter.HoldsPlaces() {
			return true
		}
	}
	return false
}

// acquire is ask for claims that take places.
func (t *Ticket) acquire() error {
	t.state = ended
	t.makeRoom()
	permit, err := weir.AcquireEach(t.parent, t.Claims, t.Each)
	if err != nil {
		return t.reportError(err)
	}
	t.Decision = permit.Decision
	if permit.Allowed {
		t.permit = permit
	}
	return nil
}

func (t *Ticket) awaitPlaces() error {
	permit, err := weir.AcquireWaitEach(t.parent, t.Claims, t.Each)
	if err != nil {
		return err
	}
	t.Decision = permit.Decision
	t.permit = permit
	return nil
}

// HoldsPlaces reports whether the request has places to free.
func (t *Ticket) HoldsPlaces() bool { return t.permit != nil }

// DetachPlaces is for work that outlasts its ticket. The caller must release the permit, which
// is nil if the ticket holds no places.
func (t *Ticket) DetachPlaces() *weir.Permit {
	permit := t.permit
	t.permit = nil
	return permit
}

func (t *Ticket) release() {
	if t.permit != nil {
		t.DetachPlaces().Release()
	}
}
