package fleet

import (
	"runtime"
	"slices"
	"time"
)

// maxFailures batches in a row may fail before a server is down.
const maxFailures = 3

// health tells a slow server from one that is down. The batcher's lock guards it.
//
// A server is in one of three states:
//
//	up    It gets every request. Any batch that it answers in time puts it here.
//	down  It has been silent for the timeout while requests waited, or has failed or been
//	      overdue with maxFailures batches in a row. It gets only probes.
//	slow  It is down, but has answered late maxFailures times in a row. It also gets refreshes,
//	      and so the callers' usage, in the background. A failure makes it merely down again.
//
// The invariant is that no caller starts to wait for a server that is not up.
//
// Silence is timed by a watchdog, which counts only the time in which this process
// could have heard a reply. At each tick it goes to the back of the scheduler's queue,
// behind any goroutine whose reply has come, and a tick that took long counts for a
// fifth of the timeout at most. So a busy or stopped process looks five times before
// it gives up, and an idle one gives up on time.
type health struct {
	watching    bool
	watched     time.Duration // the watchdog's clock
	heard       time.Duration // on that clock, when the server last answered
	failures    int
	lastLate    time.Time
	lateAnswers int // in a row, each to a batch that left after the one before
	probes      int // that hold a connection
}

// startWatching needs b.mu.
func (b *batcher) startWatching() {
	if !b.watching {
		b.watching = true
		go b.watch()
	}
}

func (b *batcher) watch() {
	timeout := b.fleet.config.Timeout
	tick := min(timeout/20, 5*time.Millisecond)
	last := time.Now()
	for {
		time.Sleep(tick)
		runtime.Gosched()
		now := time.Now()

		b.mu.Lock()
		b.watched += min(now.Sub(last), timeout/5)
		cancelled := b.checkSilence(tick)
		watching := len(b.queue) > 0 || slices.ContainsFunc(b.active, (*Batch).isAwaited)
		b.watching = watching
		b.mu.Unlock()

		resolveUnsent(cancelled)
		if !watching {
			return
		}
		last = now
	}
}

func (batch *Batch) isAwaited() bool { return !batch.overdue }

// hear notes an answer of the server's that ends no batch.
func (b *batcher) hear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.heard = b.watched
}

// The methods from here on need b.mu, unless they say otherwise. Those that cancel
// batches return them, for resolveUnsent.

func (b *batcher) checkSilence(tick time.Duration) (cancelled []*Batch) {
	timeout := b.fleet.config.Timeout
	waitingSince := b.watched
	awaitsReply := false
	if len(b.queue) > 0 {
		waitingSince = b.queue[0].since
	}
	for _, batch := range b.active {
		if batch.overdue {
			continue
		}
		if !batch.isProbe {
			waitingSince = min(waitingSince, batch.since)
		}
		if batch.state != written {
			continue
		}
		if b.watched-batch.since < timeout {
			awaitsReply = true
			continue
		}
		b.markOverdue(batch)
		if !batch.isProbe {
			b.failures++
		}
	}

	silence := b.watched - max(waitingSince, b.heard)
	// A new connection takes several round trips. Meanwhile, a probe on an old one
	// shows that the server is there.
	onlyConnecting := silence > tick && !awaitsReply
	if silence >= timeout || b.failures >= maxFailures {
		cancelled = b.markDown(errSilent)
	}
	if onlyConnecting {
		b.probeUnlessProbing()
	}
	b.dispatch()
	return cancelled
}

// markOverdue releases the callers of a written batch, and frees its place.
func (b *batcher) markOverdue(batch *Batch) {
	if !batch.isProbe {
		b.inFlight--
		if !b.down.Load() {
			b.fleet.failed()
		}
	}
	batch.overdue = true
	batch.err = errSilent
	close(batch.released)
}

func (b *batcher) noteFailure(cause error) (cancelled []*Batch) {
	b.slow.Store(false)
	b.lateAnswers = 0
	if b.down.Load() {
		return nil
	}
	b.fleet.failed()
	b.failures++
	if b.failures < maxFailures {
		return nil
	}
	return b.markDown(cause)
}

// markDown cancels the batches that have not been written.
func (b *batcher) markDown(cause error) (cancelled []*Batch) {
	if b.down.Load() {
		return nil
	}
	b.down.Store(true)
	b.fleet.failed()
	config := &b.fleet.config
	go config.Logger.Warn(config.Name+" is out of reach; the outage policy decides", "server", b.server.String(), "policy", config.Policy, "cause", cause)

	cancelled = b.queue
	b.queue = nil
	for _, batch := range cancelled {
		batch.state = finished
	}
	for _, batch := range slices.Clone(b.active) {
		if batch.state == connecting && !batch.isProbe {
			b.finish(batch)
			cancelled = append(cancelled, batch)
		}
	}
	return cancelled
}

func (b *batcher) noteAnswer(answered *Batch) {
	if answered.overdue {
		b.noteLateAnswer(answered)
		return
	}
	b.heard = b.watched
	b.failures = 0
	b.lateAnswers = 0
	if b.down.Load() {
		b.down.Store(false)
		b.slow.Store(false)
		config := &b.fleet.config
		go config.Logger.Info(config.Name+" is back", "server", b.server.String())
		b.fleet.recovered()
	}
}

func (b *batcher) noteLateAnswer(answered *Batch) {
	// The answers that a pause has held up count as one.
	if !answered.writtenAt.Before(b.lastLate) {
		b.lateAnswers++
		b.lastLate = time.Now()
	}
	b.heard = b.watched
	if b.lateAnswers >= maxFailures && b.down.Load() && !b.slow.Load() {
		b.slow.Store(true)
		config := &b.fleet.config
		go config.Logger.Warn(config.Name+" answers, but not within the timeout; raise that with --store-timeout or WithTimeout",
			"server", b.server.String(), "round_trip", time.Since(answered.writtenAt).Round(time.Millisecond), "timeout", config.Timeout)
	}
	b.probeUnlessProbing()
}
