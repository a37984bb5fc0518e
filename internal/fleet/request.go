package fleet

import (
	"context"
	"sync"

	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
)

const (
	// maxCarrierEntries is the largest call that carries its views' ledgers and figures.
	// Those of a larger one are sent ahead of it, to keep each request small.
	maxCarrierEntries = 32

	// maxAttempts bounds how often a request that changed nothing is sent.
	maxAttempts = 4
)

// Request is one call on its way to the store, with what its views add to it.
//
// It is open from when it takes hold of its views, is submitted to a batch, and is
// resolved once its outcome is known or never will be. Its caller may abandon it at
// any time. Once it is both resolved and abandoned, whatever the store did that the
// caller was not told, or the reverse, is entered in the ledgers. Its shards' locks
// guard these steps.
type Request struct {
	// Entries are for the backend to run. Those of the call come last.
	Entries []Entry

	// The backend fills these in. Err is set unless the outcome is Ran, Behind or Late.
	Outcome Outcome
	Time    int64
	Err     error

	fleet     *Fleet
	call      driver.Call // a copy, as the caller may leave
	claims    []claim     // one for each entry of the call
	shards    shardSet
	isRefresh bool
	// goesDirectly is the caller's offer to send the request, and after the submission its duty.
	goesDirectly bool

	batch     *Batch // nil until it is submitted
	resolved  bool
	abandoned bool
	// The fleet's own record of the end. The backend may still be writing its fields
	// when a batch is called off.
	outcome Outcome
	err     error
}

// claim is a request's hold on the view of one entry.
type claim struct {
	request *Request
	entry   *driver.Entry
	view    *view

	// As of the submission.
	replies uint32
	known   algorithm.Usage
	report  *report

	admittedAt int64 // when the outage policy applied the entry, or 0
}

// requests are pooled, as they would be most of what a decision allocates. Each starts
// with room for one entry beside it, where the processor's cache finds it.
var requests = sync.Pool{New: func() any {
	room := new(struct {
		request Request
		shards  [1]*shard
		claims  [1]claim
		call    [1]driver.Entry
		entries [1]Entry
	})
	room.request = Request{shards: room.shards[:0], claims: room.claims[:0], call: driver.Call{Entries: room.call[:0]}, Entries: room.entries[:0]}
	return &room.request
}}

// recycle frees a request that has run, and whose results have been read.
func (r *Request) recycle() {
	clear(r.call.Entries) // they hold keys
	*r = Request{shards: r.shards[:0], claims: r.claims[:0], call: driver.Call{Entries: r.call.Entries[:0]}, Entries: r.Entries[:0]}
	requests.Put(r)
}

func (f *Fleet) newRequest(entries []driver.Entry) *Request {
	r := requests.Get().(*Request)
	r.fleet = f
	r.call.Entries = append(r.call.Entries, entries...)
	return r
}

// open starts a request for entries that one server can run together.
func (f *Fleet) open(entries []driver.Entry, mayGoDirectly bool) *Request {
	r := f.newRequest(entries)
	r.goesDirectly = mayGoDirectly && len(entries) <= maxCarrierEntries
	places := f.views.appendPlaces(make([]place, 0, 4), entries)
	r.shards = r.shards.withPlaces(places)
	r.shards.lock()
	defer r.shards.trimAndUnlock(&f.clock)
	for i := range entries {
		e := &r.call.Entries[i]
		r.claims = append(r.claims, claim{request: r, entry: e, view: places[i].findOrAdd(e)})
	}
	r.begin()
	return r
}

// openRefresh starts a request that only sends a view's ledger and figure.
func (f *Fleet) openRefresh(v *view) *Request {
	v.shard.Lock()
	defer v.shard.Unlock()
	r := f.newRequest([]driver.Entry{{Meter: v.meter, Op: driver.OpPeek}})
	r.isRefresh = true
	r.shards = append(r.shards, v.shard)
	r.claims = append(r.claims, claim{request: r, entry: &r.call.Entries[0], view: v})
	r.begin()
	return r
}

// begin takes hold of the views, and submits the request unless something must go
// ahead of it. It needs the shards' locks.
func (r *Request) begin() {
	r.batch = nil
	r.resolved = false
	for i := range r.claims {
		c := &r.claims[i]
		c.view = c.view.current()
		c.view.requests++
		if spends(c.entry.Op) {
			c.view.asking += c.entry.Cost
		}
	}
	if r.carries() && r.carrierToFollow() == nil {
		r.submit()
	} else {
		r.goesDirectly = false
	}
}

func (r *Request) carries() bool { return len(r.claims) <= maxCarrierEntries }

// submit queues the request, or resolves it if its server is down. It needs the shards' locks.
func (r *Request) submit() {
	b, err := r.fleet.batcherOf(r.claims[0].view.state.Key)
	if err == nil {
		err = b.refusal(r)
	}
	if err == nil {
		r.Entries = r.Entries[:0]
		r.addEntries()
		r.batch, err = b.enqueue(r)
	}
	if err != nil {
		r.resolve(NotRun, err)
	}
}

// wait returns once the store has run the request, whose call then has the verdicts.
// After an error, the caller must abandon the request, unless it is a refresh.
func (r *Request) wait(ctx context.Context) error {
	for attempt := 1; ; attempt++ {
		if err := r.waitForAttempt(ctx); err != nil {
			return err
		}
		if r.outcome == Ran {
			return nil
		}
		if attempt == maxAttempts {
			return errStale
		}
		r.shards.lock()
		r.begin()
		r.shards.unlock()
	}
}

func (r *Request) waitForAttempt(ctx context.Context) error {
	if r.batch == nil && !r.resolved {
		err := r.waitForReports(ctx)
		r.shards.lock()
		if err == nil {
			r.submit()
		} else {
			r.resolve(NotRun, err)
		}
		r.shards.unlock()
	}
	if r.batch == nil {
		return r.err
	}
	if r.goesDirectly {
		r.goesDirectly = false
		r.batch.batcher.sendDirectly(r.batch)
	}
	if err := r.batch.wait(ctx); err != nil {
		r.withdraw(err)
		return err
	}
	return r.err
}

// withdraw takes the request out of its batch if that has not left, so that it charges nothing.
func (r *Request) withdraw(err error) {
	if !r.batch.remove(r) {
		return
	}
	r.shards.lock()
	defer r.shards.unlock()
	r.resolve(NotRun, err)
}

// claimList has the claim of each entry of the call.
func (r *Request) claimList() []*claim {
	claims := make([]*claim, len(r.claims))
	for i := range r.claims {
		claims[i] = &r.claims[i]
	}
	return claims
}
