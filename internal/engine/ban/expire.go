package ban

import (
	"container/heap"
	"math"
	"slices"
	"time"
	"weak"
)

// This file ends and forgets records as their times come.

// entry is a record in a list. The record never changes, and the list's lock guards the rest.
type entry struct {
	Record
	isActive bool
	due      int64 // when it leaves its queue
	index    int   // in that queue
}

// expire needs l.mu.
func (l *List) expire(now int64) {
	for l.active.firstDue() <= now {
		e := l.active[0]
		l.dequeue(e)
		l.enqueue(e, now)
	}
	for l.ended.firstDue() <= now {
		l.drop(l.ended[0])
	}
}

// setTimer has the list expire its records with no caller. The timer holds the list weakly, so a
// store that is dropped leaves nothing running. It needs l.mu.
func (l *List) setTimer(now int64) {
	const soonest = time.Second
	const latest = time.Minute
	if l.len() == 0 {
		return
	}
	due := min(l.active.firstDue(), l.ended.firstDue())
	wait := min(max(time.Duration(due-now), soonest), latest)
	at := Later(now, wait)
	comesInTime := l.timerAt != 0 && l.timerAt <= Later(at, soonest)
	if comesInTime {
		return
	}
	l.timerAt = at
	weakList := weak.Make(l)
	time.AfterFunc(wait, func() {
		list := weakList.Value()
		if list != nil {
			list.onTimer(at)
		}
	})
}

// onTimer does nothing if an earlier timer has replaced the one that was set for at.
func (l *List) onTimer(at int64) {
	now := l.clock.Background()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timerAt != at {
		return
	}
	l.timerAt = 0
	l.expire(now)
	l.setTimer(now)
}

// queue is a heap of entries, with the one that is due first on top.
type queue []*entry

func (q queue) firstDue() int64 {
	if len(q) == 0 {
		return math.MaxInt64
	}
	return q[0].due
}

func (q *queue) add(e *entry, due int64) {
	e.due = due
	heap.Push(q, e)
}

func (q *queue) remove(e *entry) {
	heap.Remove(q, e.index)
	if len(*q) < cap(*q)/4 {
		*q = slices.Clone(*q) // gives the memory back
	}
}

// The methods below implement [heap.Interface].

func (q queue) Len() int { return len(q) }

func (q queue) Less(i, j int) bool { return q[i].due < q[j].due }

func (q queue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index = i
	q[j].index = j
}

func (q *queue) Push(value any) {
	e := value.(*entry)
	e.index = len(*q)
	*q = append(*q, e)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	*q = slices.Delete(*q, last, last+1)
	return e
}
