package shed

import (
	"container/heap"
	"container/list"
	"time"

	"github.com/weir-go/weir"
)

const (
	priorities = 3

	// longQueue is the length from which each flow that has more than an equal part of it loses
	// its oldest waiter for each new one.
	longQueue = 10_000

	// A queue that lasts for longer than this is not that of a burst.
	longestBurst = time.Second
)

// rankOf is 0 for the highest priority.
func rankOf(p weir.Priority) int8 {
	return int8(weir.PriorityHigh - min(max(p, weir.PriorityLow), weir.PriorityHigh))
}

// flow is one tenant's waiters of one priority.
type flow struct {
	waiters list.List // of *waiter, oldest first
	rank    int8
	index   int // in its level's heap, while it has waiters

	waitingSince instant // when it was last empty
	longest      int     // that it has been since then

	weight float64
	used   float64 // the time for which its calls have run, over its weight
	due    float64 // what used will be after its next call

	shedAt     instant // when it last lost a waiter
	callsSince int     // that have waited since then
}

// level is the flows of one priority that have waiters, as a heap by which is due first.
type level struct {
	flows []*flow
	// used is that of the flow which was served last. A flow that has been idle starts from
	// here, so it saves nothing up.
	used float64
}

func (l *level) Len() int           { return len(l.flows) }
func (l *level) Less(i, j int) bool { return l.flows[i].due < l.flows[j].due }

func (l *level) Swap(i, j int) {
	l.flows[i], l.flows[j] = l.flows[j], l.flows[i]
	l.flows[i].index = i
	l.flows[j].index = j
}

func (l *level) Push(x any) {
	f := x.(*flow)
	f.index = len(l.flows)
	l.flows = append(l.flows, f)
}

func (l *level) Pop() any {
	last := len(l.flows) - 1
	f := l.flows[last]
	l.flows[last] = nil
	l.flows = l.flows[:last]
	return f
}

// queue chooses among waiters: by priority, then by weighted fair queuing among tenants, and
// within a flow by age.
type queue struct {
	levels [priorities]level
	length int

	shed    [priorities]int64
	shedAt  instant // when it last lost a waiter
	emptyAt instant // when it last ceased to be empty
	idleAt  instant // when there was last room, and nobody waiting for it
}

func (q *queue) add(w *waiter, typical time.Duration) {
	f := w.flow
	l := &q.levels[f.rank]
	if f.waiters.Len() == 0 {
		f.used = max(f.used, l.used)
		f.due = f.used + float64(typical)/f.weight
		f.waitingSince = w.since
		f.longest = 0
		heap.Push(l, f)
	}
	w.element = f.waiters.PushBack(w)
	f.callsSince++
	f.longest = max(f.longest, f.waiters.Len())
	if q.length == 0 {
		q.emptyAt = w.since
	}
	q.length++
}

func (q *queue) remove(w *waiter) {
	f := w.flow
	f.waiters.Remove(w.element)
	w.element = nil
	if f.waiters.Len() == 0 {
		heap.Remove(&q.levels[f.rank], f.index)
	}
	q.length--
}

// drop removes a waiter that is shed.
func (q *queue) drop(w *waiter, now instant) {
	q.remove(w)
	q.noteLoss(w.flow, now)
	q.shed[w.flow.rank]++
}

func (q *queue) noteLoss(f *flow, now instant) {
	f.shedAt = now
	f.callsSince = 0
	q.shedAt = now
}

// excess returns the waiter that has to make room for the newest of a flow, or nil.
func (q *queue) excess(f *flow) *waiter {
	flows := 0
	for i := range q.levels {
		flows += q.levels[i].Len()
	}
	if q.length <= longQueue || f.waiters.Len() <= max(longQueue/flows, 1) {
		return nil
	}
	return f.waiters.Front().Value.(*waiter)
}

// next removes the waiter whose turn it is.
func (q *queue) next(now instant, typical time.Duration) *waiter {
	rank := 0
	for q.levels[rank].Len() == 0 {
		rank++
	}
	w := q.nextOf(q.levels[rank].flows[0], now, typical)
	q.remove(w)
	return w
}

// nextOf is the oldest waiter, as that makes the longest wait the shortest. But in a flow that is
// behind or falling behind it is the newest. Somebody has to be shed then, and the others should
// not all wait as long.
func (q *queue) nextOf(f *flow, now instant, typical time.Duration) *waiter {
	oldest := f.waiters.Front().Value.(*waiter)
	isShrinking := 10*f.waiters.Len() < 9*f.longest
	isBurst := isShrinking && now.since(f.waitingSince) < longestBurst
	isFallingBehind := !isBurst && now.since(oldest.since) > typical
	if isFallingBehind || q.isBehind(f, now) {
		return f.waiters.Back().Value.(*waiter)
	}
	return oldest
}

// charge counts a call against its flow, as a typical one until it has ended.
func (q *queue) charge(c *call, f *flow, typical time.Duration) {
	l := &q.levels[f.rank]
	l.used = max(l.used, f.used)
	c.flow = f
	c.charged = typical
	q.addUse(f, typical)
}

// settle corrects what a call was charged to the time that it took.
func (q *queue) settle(c *call, latency time.Duration) {
	if c.flow != nil {
		q.addUse(c.flow, latency-c.charged)
	}
}

func (q *queue) addUse(f *flow, d time.Duration) {
	use := float64(d) / f.weight
	f.used += use
	f.due += use
	if f.waiters.Len() > 0 {
		heap.Fix(&q.levels[f.rank], f.index)
	}
}
