package fleet

import (
	"context"
	"sync"

	"github.com/weir-go/weir/driver"
)

// waiters are this node's callers who wait for places that other nodes may hold. Each is woken
// once, and is added again when it asks again.
type waiters struct {
	arrived chan struct{} // there is a reason to watch the store

	mu      sync.Mutex
	byState map[StateID][]chan<- struct{}
}

func (w *waiters) init() { w.arrived = make(chan struct{}, 1) }

// add must come before the call is sent, or the news could overtake the refusal.
func (w *waiters) add(call *driver.Call) {
	signal(w.arrived)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byState == nil {
		w.byState = map[StateID][]chan<- struct{}{}
	}
	for i := range call.Entries {
		e := &call.Entries[i]
		if e.Meter.HoldsPlaces() {
			state := stateID(e)
			w.byState[state] = append(w.byState[state], call.Lease.Freed)
		}
	}
}

func (w *waiters) wake(state StateID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, freed := range w.byState[state] {
		signal(freed)
	}
	delete(w.byState, state)
}

func (w *waiters) wakeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, waiting := range w.byState {
		for _, freed := range waiting {
			signal(freed)
		}
	}
	w.byState = nil
}

// keepWatching listens for freed places, once there is a waiter.
func (f *Fleet) keepWatching(ctx context.Context) {
	hasWarned := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.waiters.arrived:
		}
		err := f.backend.Watch(ctx, f.waiters.wakeAll, f.waiters.wake)
		if ctx.Err() == nil && isFault(err) && !hasWarned {
			hasWarned = true
			f.config.Logger.Warn(f.config.Name+" does not tell this node of freed places, so waiters ask again every few seconds", "cause", err)
		}
		sleep(ctx, renewEvery/3, nil)
	}
}
