package fleet

import (
	"context"

	"github.com/weir-go/weir/driver"
)

// This file finds out that the store has lost a take or a release without failing any request, as
// when a replica takes over while the node is idle. Such a store has lost the latest changes, so
// those are the ones to check. Any count that differs starts a new epoch, which mends them all.

// changesCheckedFor is the age from which a change gets its last check. A store that is further
// behind has lost the node's lease too, which the next renewal finds.
const changesCheckedFor = int64(driver.LeaseTime)

// noteChangeOfPlaces needs the view's lock.
func (v *view) noteChangeOfPlaces(now int64) {
	v.shard.lastChanged = v
	v.shard.lastChangedAt = now
}

func (f *Fleet) keepCheckingPlaces(ctx context.Context) {
	for {
		sleep(ctx, renewEvery, nil)
		if ctx.Err() != nil {
			return
		}
		_ = f.refresh(ctx, f.lastChangedViews()) // the batchers log outages
	}
}

// lastChangedViews has at most one view from each shard, which makes one batch.
func (f *Fleet) lastChangedViews() []*view {
	now := f.clock.now()
	var views []*view
	for i := range f.views.shards {
		s := &f.views.shards[i]
		s.Lock()
		if s.lastChanged != nil {
			views = append(views, s.lastChanged)
		}
		if now-s.lastChangedAt >= changesCheckedFor {
			s.lastChanged = nil
		}
		s.Unlock()
	}
	return views
}
