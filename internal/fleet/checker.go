package fleet

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// sampleSize is how many views are checked against the store at each heartbeat.
	sampleSize = 16

	// replicaLag is how far back the views are checked after an outage. A replica that
	// took over, and is further behind than that, fails these checks too.
	replicaLag = int64(10 * time.Second)
)

// checker finds out that the store has lost usage, also of keys that nobody asks this
// node about, and raises it to what the views remember.
//
// A request checks its own views. Beyond that, a few views are checked at each heartbeat,
// and the recent ones after an outage. Once any check finds a loss, all views are checked.
type checker struct {
	// doubtBefore is the time of the last outage or loss. An older figure is sent whole
	// with the next request on its view.
	doubtBefore atomic.Int64
	wake        chan struct{}

	mu         sync.Mutex
	sweepFrom  int64 // figures from this time to doubtBefore are yet to be checked; noSweep if none
	lastLoss   int64 // when the last sweep of all views was ordered
	nextSample int   // the shard at which the next sample starts
}

const noSweep = math.MaxInt64

func (c *checker) init() {
	c.wake = make(chan struct{}, 1)
	c.sweepFrom = noSweep
}

// orderSweep has the figures from one time until now checked.
func (c *checker) orderSweep(from, now int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sweepFrom = min(c.sweepFrom, from)
	c.doubtBefore.Store(now)
	if from == 0 {
		c.lastLoss = now
	}
}

// failed notes that a server has failed a batch. Whatever answers next may be another.
func (f *Fleet) failed() {
	now := f.clock.now()
	f.checker.orderSweep(now-replicaLag, now)
	f.lease.noteTrouble()
	f.lease.doubt()
}

// recovered has the background work that waits for a server go on at once.
func (f *Fleet) recovered() {
	signal(f.reporter.recovered)
	signal(f.lease.outdated)
	signal(f.checker.wake)
}

// lost notes that the store had lost some of a figure from the time asOf.
func (f *Fleet) lost(asOf, now int64) {
	c := &f.checker
	c.mu.Lock()
	known := asOf < c.lastLoss
	c.mu.Unlock()
	if known {
		return
	}
	go f.config.Logger.Warn(f.config.Name + " has lost usage, and is raised to what this node remembers")
	c.orderSweep(0, now)
	signal(c.wake)
}

func (f *Fleet) keepChecking(ctx context.Context) {
	for {
		sleep(ctx, heartbeatEvery, f.checker.wake)
		if ctx.Err() != nil {
			return
		}
		f.sweep(ctx)
		_ = f.refresh(ctx, f.sample()) // the batchers log outages
	}
}

// isCheckable reports whether the store could be found to have lost what the view knows.
func (v *view) isCheckable(now int64) bool {
	return v.usage.Least(v.params(), now+int64(validFor)) > 0 || v.remembersReset(now)
}

// sample picks views that have had no reply for half of heartbeatEvery, from one shard after another.
func (f *Fleet) sample() []*view {
	const mostLookedAt = 16 * sampleSize
	var picked []*view
	now := f.clock.now()
	lookedAt := 0
	for range shardCount {
		s := &f.views.shards[f.checker.nextSample]
		f.checker.nextSample = (f.checker.nextSample + 1) % shardCount
		s.Lock()
		for v := range s.byID.from(rand.IntN(math.MaxInt32 / 2)) {
			if len(picked) == sampleSize || lookedAt == mostLookedAt {
				s.Unlock()
				return picked
			}
			lookedAt++
			if now-v.usage.At >= int64(heartbeatEvery/2) && v.requests == 0 && v.isCheckable(now) {
				picked = append(picked, v)
			}
		}
		s.Unlock()
	}
	return picked
}

// sweep checks the views that have been ordered checked. If an outage cuts it short,
// it is taken up again later.
func (f *Fleet) sweep(ctx context.Context) {
	c := &f.checker
	c.mu.Lock()
	from := c.sweepFrom
	c.sweepFrom = noSweep
	c.mu.Unlock()
	if from == noSweep {
		return
	}

	began := time.Now()
	var doubted []*view
	var failure error
	for i := range f.views.shards {
		doubted = f.views.shards[i].appendCheckable(doubted, from, c.doubtBefore.Load(), f.clock.now())
		if len(doubted) >= batchEntries || i == shardCount-1 {
			err := f.refresh(ctx, doubted)
			if IsOutage(err) {
				failure = err
			}
			doubted = doubted[:0]
		}
	}
	if failure == nil {
		sleep(ctx, restAfter(began)-heartbeatEvery, nil) // a store that keeps evicting orders one sweep after another
		return
	}
	c.mu.Lock()
	c.sweepFrom = min(c.sweepFrom, from)
	c.mu.Unlock()
	sleep(ctx, restAfter(began)-heartbeatEvery, c.wake)
}

// appendCheckable appends the checkable views whose figures are from one time to another.
func (s *shard) appendCheckable(views []*view, from, to, now int64) []*view {
	s.Lock()
	defer s.Unlock()
	for v := range s.byID.all {
		if from <= v.usage.At && v.usage.At <= to && v.isCheckable(now) {
			views = append(views, v)
		}
	}
	return views
}
