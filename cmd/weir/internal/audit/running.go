package audit

import (
	"container/heap"
	"errors"

	"github.com/weir-go/weir/internal/admit"
)

// These are about what a running request takes, and what its ticket takes for each claim.
const (
	requestBytes = 112
	ticketBytes  = 800
)

var errTooManyRunning = errors.New("the requests that run at once take more than an eighth of the memory allowed; check --duration-unit, or raise --max-memory")

// running is a request that has started and not yet ended.
type running struct {
	end   int64
	event event

	// These are for a replay. To measure a peak needs none of them.
	claims  []claim
	ticket  *admit.Ticket
	outcome outcome
}

func (r *running) bytes() int64 { return requestBytes + ticketBytes*int64(len(r.claims)) }

// runningQueue has the running requests of one partition, in order of their ends. Those that end
// together leave in the order in which they started.
type runningQueue struct {
	requests  runningHeap
	bytesLeft int64
}

func (a *audit) newRunningQueue() runningQueue {
	return runningQueue{bytesLeft: a.runningBytes() / int64(a.partitions.Concurrency())}
}

// add takes the request even if it fails.
func (q *runningQueue) add(r *running) error {
	heap.Push(&q.requests, r)
	q.bytesLeft -= r.bytes()
	if q.bytesLeft < 0 {
		return errTooManyRunning
	}
	return nil
}

// hasEnded reports whether a request has ended by a time. One that ends as another starts has left
// room for it.
func (q *runningQueue) hasEnded(now int64) bool {
	return len(q.requests) > 0 && q.requests[0].end <= now
}

func (q *runningQueue) takeFirst() *running {
	r := heap.Pop(&q.requests).(*running)
	q.bytesLeft += r.bytes()
	return r
}

type runningHeap []*running

func (h runningHeap) Len() int      { return len(h) }
func (h runningHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *runningHeap) Push(r any)   { *h = append(*h, r.(*running)) }

func (h runningHeap) Less(i, j int) bool {
	if h[i].end != h[j].end {
		return h[i].end < h[j].end
	}
	return h[i].event.before(&h[j].event)
}

func (h *runningHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return r
}
