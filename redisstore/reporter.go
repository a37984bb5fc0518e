package redisstore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// reportEvery is how long spent cost waits for company before it is reported.
const reportEvery = 20 * time.Millisecond

// keepReporting reports in the background, and drops the leases that have run out.
func (ls *leases) keepReporting(ctx context.Context) {
	tidy := time.NewTicker(leaseTime)
	defer tidy.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tidy.C:
			ls.tidy()
			continue
		case <-ls.due:
		}
		select {
		case <-ctx.Done():
			return
		case <-ls.urgent:
		case <-time.After(reportEvery):
		}
		if ls.report() != nil { // the lane logs outages; look again when it has probed
			select {
			case <-ctx.Done():
			case <-time.After(beat):
			}
		}
	}
}

// report sends all that has been spent, a few batches at a time.
func (ls *leases) report() (err error) {
	var flying []*exchange
	land := func() {
		for _, x := range flying {
			if failure := ls.end(x, 1<<ls.shardOf(x.leases[0].key)); failure != nil {
				err = fmt.Errorf("some usage was not reported: %w", failure)
			}
		}
		flying = flying[:0]
	}
	for i := range ls.shards {
		shard := &ls.shards[i]
		shard.Lock()
		dirty := shard.dirty
		shard.dirty = nil
		shard.Unlock()
		for _, l := range dirty {
			shard.Lock()
			if l.listed = false; len(l.runs) > 0 {
				flying = append(flying, ls.refresh(l))
			}
			shard.Unlock()
			if len(flying) == batchEntries {
				land()
			}
		}
	}
	land()
	return err
}

func (ls *leases) tidy() {
	now := ls.now()
	for i := range ls.shards {
		shard := &ls.shards[i]
		shard.Lock()
		before := shard.count
		shard.count = 0
		for key, leases := range shard.byKey {
			leases = slices.DeleteFunc(leases, func(l *lease) bool { return now >= l.until && l.unreported == 0 && l.away == 0 })
			if shard.byKey[key], shard.count = leases, shard.count+len(leases); len(leases) == 0 {
				delete(shard.byKey, key)
			}
		}
		if shard.count < before/4 { // a map never shrinks
			shard.byKey = maps.Collect(maps.All(shard.byKey))
		}
		shard.Unlock()
	}
}
