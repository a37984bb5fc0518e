package fleet

import (
	"context"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
)

// MaxProbes may await their replies from one server at once. Each holds a connection.
const MaxProbes = 8

// probeMeter is a limit that is only ever peeked at.
var probeMeter, _ = weir.FixedWindow(1, time.Second).Meter("weir probe")

// probe sends a batch that changes nothing. It may take its time to connect, but shows
// the server to be up only if a decision would have been in time. It needs b.mu.
func (b *batcher) probe() *Batch {
	peek := Entry{State: StateID{Key: b.lastKey}, Meter: probeMeter, Op: driver.OpPeek}
	batch := b.newBatch()
	batch.Requests = append(batch.Requests, &Request{fleet: b.fleet, Entries: []Entry{peek}})
	batch.isProbe = true
	b.activate(batch)
	b.probes++
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience(b.fleet.config.Timeout))
		defer cancel()
		b.send(ctx, batch)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.probes--
	}()
	return batch
}

// probeUnlessProbing needs b.mu. A probe that is still connecting does not count once the
// server has been heard since, as that has freed a connection.
func (b *batcher) probeUnlessProbing() {
	for _, batch := range b.active {
		overtaken := batch.state == connecting && batch.since < b.heard
		if batch.isProbe && batch.isAwaited() && !overtaken {
			return
		}
	}
	if b.probes < MaxProbes && b.fleet.alive.Err() == nil {
		b.probe()
	}
}

func (b *batcher) probeAndWait(ctx context.Context) error {
	b.mu.Lock()
	batch := b.probe()
	b.mu.Unlock()
	if err := batch.wait(ctx); err != nil {
		return err
	}
	return batch.Requests[0].err
}

// probeDownServers also forgets a server that has been replaced.
func (f *Fleet) probeDownServers() {
	for server, value := range f.batchers.Range {
		b := value.(*batcher)
		if !b.down.Load() {
			continue
		}
		b.mu.Lock()
		if b.probes < MaxProbes {
			b.probe()
		}
		key := b.lastKey
		b.mu.Unlock()
		if holder, err := f.backend.Route(key); err == nil && holder != server {
			f.batchers.Delete(server)
		}
	}
}
