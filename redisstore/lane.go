package redisstore

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir"
)

const (
	// batchEntries keeps a script short, as Redis does nothing else while it runs.
	batchEntries = 256
	// maxQueued batches may wait for a server. Further callers go to the outage policy.
	maxQueued = 64
	// maxFailures batches in a row may fail before a server is skipped.
	maxFailures = 3
)

// lane carries calls to one server. Calls that arrive while earlier ones are in
// flight join a batch, which leaves as soon as there is room: no timer gathers them.
type lane struct {
	store  *Store
	link   *link
	server *redis.Client
	width  int           // batches in flight: two keep Redis busy, and one keeps them in order
	idle   chan struct{} // wakes a sender

	mu        sync.Mutex
	queue     []*batch
	flying    int
	gathering bool // a sender has a place, and has yet to take a batch
	crowded   bool // the last batch had several callers
	failures  int
	wanted    time.Time // when a caller last found the server down
	probing   bool
}

type batch struct {
	scripts  []*script
	bySlot   map[keyDigest]*script // in a cluster, a script can touch only one slot
	calls    int
	entries  int
	deadline time.Time
	timer    *time.Timer

	sent, finished bool // guarded by the lane's lock
	done           chan struct{}
	err            error // if set, the scripts' results are not to be read
}

// ticket is a call's place in a batch.
type ticket struct {
	lane   *lane
	batch  *batch
	script *script
	first  int
	leads  bool
	err    error // if there is no batch
}

func (s *Store) lane(id *keyID) (*lane, error) {
	link := s.link.Load()
	server, err := link.server(id, s.namespace)
	if err != nil {
		return nil, err
	}
	known, ok := link.lanes.Load(server)
	if !ok {
		l := &lane{store: s, link: link, server: server, width: 2, idle: make(chan struct{})}
		if s.hybrid {
			l.width = 1
		}
		known, _ = link.lanes.LoadOrStore(server, l)
	}
	return known.(*lane), nil
}

// submit queues a call whose keys share a slot, after the reports for those keys.
// A caller that will wait at once may offer to lead: to send the batch itself if
// it can leave now, which saves two switches of goroutine.
func (s *Store) submit(call *weir.Call, reports []weir.Entry, lead bool) ticket {
	ids := appendKeyIDs(appendKeyIDs(make([]keyID, 0, 4), call.Entries), reports)
	l, err := s.lane(&ids[0])
	if err != nil {
		return ticket{err: err}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b, err := l.join(len(ids))
	if err != nil {
		return ticket{err: err}
	}
	var slot keyDigest
	if l.link.cluster != nil {
		slot = ids[0].digest
	}
	t := ticket{lane: l, batch: b, script: b.script(slot)}
	if len(reports) > 0 {
		t.script.add(reports, ids[len(call.Entries):], &s.config)
	}
	t.first = len(t.script.entries)
	t.script.add(call.Entries, ids, &s.config)
	if lead && l.link.punctual && len(l.queue) == 1 && l.flying == 0 && !l.crowded {
		l.flying, t.leads = 1, l.take() == b
		return t
	}
	if b.timer == nil { // a batch can wait in the queue, and not every client honours a deadline
		b.timer = time.AfterFunc(time.Until(b.deadline), func() { l.land(b, errTimeout) })
	}
	l.dispatch()
	return t
}

// script is the batch's for a slot or, given the zero digest, its one script.
func (b *batch) script(slot keyDigest) *script {
	whole := slot == keyDigest{}
	if whole && len(b.scripts) > 0 {
		return b.scripts[0]
	} else if sc := b.bySlot[slot]; sc != nil {
		return sc
	}
	sc := newScript()
	if b.scripts = append(b.scripts, sc); !whole {
		if b.bySlot == nil {
			b.bySlot = map[keyDigest]*script{}
		}
		b.bySlot[slot] = sc
	}
	return sc
}

// join finds a batch with room for n entries. It needs l.mu.
func (l *lane) join(n int) (*batch, error) {
	if l.down() {
		l.wanted = time.Now()
		return nil, errDown
	}
	if last := len(l.queue) - 1; last < 0 || l.queue[last].entries+n > batchEntries {
		if len(l.queue) == maxQueued {
			return nil, errBacklog
		}
		l.queue = append(l.queue, &batch{done: make(chan struct{}), deadline: time.Now().Add(l.store.timeout)})
	}
	b := l.queue[len(l.queue)-1]
	b.calls, b.entries = b.calls+1, b.entries+n
	return b, nil
}

// down needs l.mu.
func (l *lane) down() bool { return l.failures >= maxFailures }

// dispatch starts a sender if there is room for one. It needs l.mu.
func (l *lane) dispatch() {
	if l.flying < l.width && len(l.queue) > 0 && !l.gathering {
		l.flying, l.gathering = l.flying+1, true
		select {
		case l.idle <- struct{}{}:
		default:
			go l.sender()
		}
	}
}

// sender lingers between spells of work: a new goroutine has to grow its stack to
// the depth of go-redis, which costs as much as several decisions.
func (l *lane) sender() {
	const linger = 100 * time.Millisecond
	for timer := time.NewTimer(linger); ; {
		l.send()
		timer.Reset(linger)
		select {
		case <-l.idle:
		case <-timer.C:
			return
		}
	}
}

// take needs l.mu, and a place in flight for the batch.
func (l *lane) take() *batch {
	b := l.queue[0]
	l.queue = slices.Delete(l.queue, 0, 1)
	b.sent, l.crowded = true, b.calls > 1
	return b
}

// send holds a place in flight, and sends batches for as long as any are waiting.
// In a crowd it first lets the callers that are ready to run do so and join, as a
// batch's fixed cost is that of ten decisions.
func (l *lane) send() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		if l.crowded {
			l.mu.Unlock()
			runtime.Gosched()
			l.mu.Lock()
		}
		if l.gathering = false; len(l.queue) == 0 {
			l.flying--
			return
		}
		b := l.take()
		l.dispatch()
		l.mu.Unlock()
		l.fly(b)
		l.mu.Lock()
		if l.finish(b, nil); l.flying >= l.width || l.gathering { // after a timeout, another may have the place
			return
		}
		l.flying, l.gathering = l.flying+1, true
	}
}

func (l *lane) fly(b *batch) {
	ctx, cancel := context.WithDeadline(context.Background(), b.deadline)
	defer cancel()
	runScripts(ctx, l.link.client, b.scripts, &l.store.config)
}

func (l *lane) land(b *batch, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.finish(b, err)
	l.dispatch()
}

// finish releases a batch's callers, once. It needs l.mu.
func (l *lane) finish(b *batch, err error) {
	if b.finished {
		return
	}
	b.finished, b.err = true, err
	close(b.done)
	if b.timer != nil {
		b.timer.Stop()
	}
	if !b.sent {
		l.queue = slices.DeleteFunc(l.queue, func(queued *batch) bool { return queued == b })
		return
	}
	l.flying--
	if err == nil {
		err = b.scripts[0].err
	}
	l.observe(err)
}

// observe counts failures, and logs the start and the end of an outage. It needs l.mu.
func (l *lane) observe(err error) {
	wasDown := l.down()
	if !isOutage(err) || ofOneSlot(err) {
		if l.failures = 0; wasDown {
			go l.store.logger.Info("Redis is back", "server", l.server.Options().Addr)
		}
		return
	}
	if l.link.cluster != nil {
		l.link.cluster.ReloadState(context.Background()) // in the background: a replica may have taken over
	}
	if l.failures++; l.down() && !wasDown {
		l.wanted = time.Now()
		go l.store.logger.Warn("Redis is out of reach; the outage policy decides", "server", l.server.Options().Addr, "policy", l.store.policy, "cause", err)
		for len(l.queue) > 0 {
			l.finish(l.queue[0], errDown)
		}
	}
}

// wait fills in the call. If ctx ends before the batch has left, nothing is charged.
func (t ticket) wait(ctx context.Context, call *weir.Call) error {
	if t.batch == nil {
		return t.err
	}
	if t.leads {
		t.lane.fly(t.batch)
		t.lane.land(t.batch, nil)
	} else if ctx.Done() == nil {
		<-t.batch.done
	} else {
		select {
		case <-t.batch.done:
		case <-ctx.Done():
			t.lane.mu.Lock()
			defer t.lane.mu.Unlock()
			if !t.batch.sent {
				t.script.cancel(t.first, len(call.Entries))
			}
			return ctx.Err()
		}
	}
	if t.batch.err != nil {
		return t.batch.err
	}
	return t.script.read(t.first, call)
}

// unsent reports, after wait has failed, that Redis cannot have run the call.
func (t ticket) unsent() bool {
	return t.batch == nil || !t.batch.sent || t.batch.err == nil && neverRan(t.script.err)
}
