package retry

import "github.com/weir-go/weir"

// callQueue holds the calls that wait at a pacer, by priority and then in order of arrival.
// Joining and leaving it take constant time.
type callQueue struct {
	tiers  [weir.PriorityHigh - weir.PriorityLow + 1]callList // the highest priority comes first
	length int
}

func (q *callQueue) tierOf(c *call) *callList { return &q.tiers[weir.PriorityHigh-c.priority] }

// first is nil if the queue is empty.
func (q *callQueue) first() *call {
	for i := range q.tiers {
		c := q.tiers[i].first()
		if c != nil {
			return c
		}
	}
	return nil
}

func (q *callQueue) push(c *call) {
	q.tierOf(c).push(&c.inQueue, c)
	q.length++
}

func (q *callQueue) remove(c *call) {
	q.tierOf(c).remove(&c.inQueue)
	q.length--
}
