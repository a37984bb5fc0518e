package fleet

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/driver"
)

const (
	// renewEvery is also how late a node can learn that another's lease has lapsed.
	renewEvery = 3 * time.Second

	// PlacesLifetime is how long a store must keep a key with places in use after its last change.
	// A node starts a new epoch, and so changes all of its own, twice in that time.
	PlacesLifetime = time.Hour
)

// lease is the node's one lease on all of its places, however many they are.
//
// The store believes the node's records of an epoch from the floor up. After a doubt, the node
// starts a new epoch, declares in it all that it holds, and then raises the floor. Any count that
// it has lost track of then lapses, as a dead node's does.
type lease struct {
	id       uint64
	epoch    atomic.Int64
	floor    atomic.Int64
	isInUse  atomic.Bool   // the node has had a holding
	outdated chan struct{} // the floor is below the epoch

	troubleAt atomic.Pointer[time.Time] // when the store last failed, or was found empty

	// Only the goroutine that sends the heartbeats uses these.
	renewedAt   time.Time
	declaredAt  time.Time
	needsRoster bool

	mu     sync.Mutex
	lost   chan struct{} // closed and replaced when the lease lapses
	lapses *time.Timer   // nil while there is no lease to lose
}

func (l *lease) init() {
	l.id = rand.Uint64()
	l.epoch.Store(1)
	l.floor.Store(1)
	l.outdated = make(chan struct{}, 1)
	l.lost = make(chan struct{})
	l.declaredAt = time.Now()
}

func (l *lease) currentEpoch() int64 {
	if !l.isInUse.Load() {
		l.isInUse.Store(true)
	}
	return l.epoch.Load()
}

// endEpoch starts the next epoch, unless that has been done.
func (l *lease) endEpoch(epoch int64) {
	l.epoch.CompareAndSwap(epoch, epoch+1)
	signal(l.outdated)
}

// doubt is for when the store may have lost or missed anything.
func (l *lease) doubt() { l.endEpoch(l.epoch.Load()) }

func (l *lease) noteTrouble() { l.troubleAt.Store(new(time.Now())) }

// hadTroubleLately reports whether a client's lease may have lapsed through no fault of the client's.
func (l *lease) hadTroubleLately() bool {
	at := l.troubleAt.Load()
	return at != nil && time.Since(*at) < driver.LeaseTime
}

// whenLost returns the channel for places that have just been taken. Those that the store gave
// can be lost even if no renewal has succeeded yet.
func (l *lease) whenLost(degraded bool) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lapses == nil && !degraded {
		l.lapseIn(driver.LeaseTime)
	}
	return l.lost
}

// lapseIn needs l.mu.
func (l *lease) lapseIn(d time.Duration) {
	if l.lapses != nil {
		stopped := l.lapses.Stop()
		if !stopped { // it has lapsed, and the timer's function is waiting for the lock
			return
		}
	}
	l.lapses = time.AfterFunc(d, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		close(l.lost)
		l.lost = make(chan struct{})
		l.lapses = nil
	})
}

// renewLease follows a heartbeat that has succeeded. It renews every few seconds, and at once
// after trouble. For a while after that, other nodes may have yet to renew theirs, so the store's
// list of those that have is not believed.
func (f *Fleet) renewLease(ctx context.Context, believesRoster bool) error {
	l := &f.lease
	began := time.Now()
	trouble := l.troubleAt.Load()
	followsTrouble := trouble != nil && trouble.After(l.renewedAt)
	isDue := began.Sub(l.renewedAt) >= renewEvery || followsTrouble || (l.needsRoster && believesRoster)
	if !isDue {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, Patience(f.config.Timeout))
	defer cancel()
	isNew, err := f.backend.Renew(ctx, Holder{ID: l.id, Epoch: l.floor.Load()}, believesRoster)
	if err != nil {
		return err
	}

	wasForgotten := isNew && !l.renewedAt.IsZero()
	if wasForgotten || began.Sub(l.declaredAt) >= PlacesLifetime/2 {
		l.declaredAt = began
		l.doubt()
	}
	l.renewedAt = began
	l.needsRoster = !believesRoster
	l.mu.Lock()
	l.lapseIn(driver.LeaseTime - time.Since(began))
	l.mu.Unlock()
	f.waiters.wakeAll() // nobody tells them of a lease that lapses
	return nil
}

// keepDeclaring raises the floor to each new epoch.
func (f *Fleet) keepDeclaring(ctx context.Context) {
	l := &f.lease
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.outdated:
		}
		began := time.Now()
		epoch := l.epoch.Load()
		if epoch == l.floor.Load() {
			continue
		}
		if err := f.refresh(ctx, f.undeclaredViews(epoch)); err != nil { // the batchers log outages
			sleep(ctx, restAfter(began), l.outdated)
			signal(l.outdated)
			continue
		}
		l.floor.Store(epoch)
	}
}

// undeclaredViews are those whose places the store may not have in the given epoch.
func (f *Fleet) undeclaredViews(epoch int64) []*view {
	if !f.lease.isInUse.Load() {
		return nil
	}
	var views []*view
	for i := range f.views.shards {
		s := &f.views.shards[i]
		s.Lock()
		for v := range s.byID.all {
			if v.holding().isUndeclaredIn(epoch) {
				views = append(views, v)
			}
		}
		s.Unlock()
	}
	return views
}
