package fleet

import (
	"maps"
	"sync"

	"github.com/weir-go/weir/internal/engine/ban"
)

// unsentBans is the IDs of the records that the feed may lack. It is safe for concurrent use.
type unsentBans struct {
	mu  sync.Mutex
	ids map[ban.ID]struct{}
}

func (u *unsentBans) add(id ban.ID) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ids == nil {
		u.ids = map[ban.ID]struct{}{}
	}
	u.ids[id] = struct{}{}
}

func (u *unsentBans) addAll(list *ban.List) {
	for record := range list.All {
		u.add(record.ID)
	}
}

func (u *unsentBans) isEmpty() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.ids) == 0
}

// merge takes in a record from the feed. It holds the lock throughout, so a ban that starts
// meanwhile is either seen to be newer, or is added afterwards.
func (u *unsentBans) merge(list *ban.List, record *ban.Record, now int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	hasNewer := list.Merge(record, now)
	if !hasNewer {
		delete(u.ids, record.ID)
	}
}

// block returns as many unsent records as fit, and when the last of those will be forgotten.
func (u *unsentBans) block(list *ban.List, now int64) (block feedBlock, forgetAt int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for id := range u.ids {
		record := list.Get(id, now)
		if record == nil {
			delete(u.ids, id)
			continue
		}
		fits := block.add(record.Encode())
		if !fits {
			break
		}
		forgetAt = max(forgetAt, record.ForgetAt)
	}
	if len(u.ids) == 0 {
		u.ids = nil // gives the memory back
	}
	return block, forgetAt
}

// dropForgotten keeps the set from outgrowing the list in a long outage.
func (u *unsentBans) dropForgotten(list *ban.List, now int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.ids) <= 2*list.Len() {
		return
	}
	maps.DeleteFunc(u.ids, func(id ban.ID, _ struct{}) bool { return list.Get(id, now) == nil })
}
