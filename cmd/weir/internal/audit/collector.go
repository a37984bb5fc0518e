package audit

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
)

// blockEvents is the most that a reader hands over at once.
const blockEvents = 4096

// collector gathers the events of all readers. Past its share of the memory, it
// sorts them and spills them in runs.
type collector struct {
	most int // events held in memory

	mu     sync.Mutex
	blocks [][]event // each in file order
	held   int
	shed   int // events that have been spilled, or are being

	first, last, resolution int64

	spilling sync.Mutex
	spill    *spill
	runs     []*tape
	sorted   []event // kept from run to run
}

// Events get a sixth of the memory, and sorting or dealing them takes as much again.
func newCollector(maxMemory int64) *collector {
	return &collector{most: int(maxMemory / 6 / eventBytes), first: math.MaxInt64}
}

func (c *collector) close() {
	if c.spill != nil {
		c.spill.close()
	}
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func (c *collector) add(block []event) error {
	first, last, resolution := int64(math.MaxInt64), int64(0), int64(1e9)
	for i := range block {
		if t := block[i].time; i == 0 || t != block[i-1].time {
			first, last, resolution = min(first, t), max(last, t), gcd(t, resolution)
		}
	}
	c.mu.Lock()
	c.first, c.last, c.resolution = min(c.first, first), max(c.last, last), gcd(c.resolution, resolution)
	c.blocks, c.held = append(c.blocks, block), c.held+len(block)
	size := c.runSize()
	if c.held < size || c.shed == 0 && c.held < c.most {
		c.mu.Unlock()
		return nil
	}
	// Other readers go on meanwhile, until they have filled the next run.
	c.spilling.Lock()
	defer c.spilling.Unlock()
	c.shed += c.held
	blocks := c.inFileOrder()
	c.mu.Unlock()
	return c.spillRuns(blocks, size)
}

// runSize starts small, to use the same memory again and again, and grows so that a
// long log has few runs to merge.
func (c *collector) runSize() int { return min(c.most/2, 1<<19+c.shed/16) }

// inFileOrder leaves the events of a sorted log sorted, which makes sorting them quick.
func (c *collector) inFileOrder() [][]event {
	blocks := c.blocks
	c.blocks, c.held = nil, 0
	slices.SortFunc(blocks, func(a, b []event) int { return cmp.Compare(a[0].place, b[0].place) })
	return blocks
}

// spillRuns needs c.spilling, unless the readers are done.
func (c *collector) spillRuns(blocks [][]event, size int) (err error) {
	if c.spill == nil {
		c.spill, err = newSpill()
	}
	c.sorted = slices.Grow(c.sorted, size+blockEvents)
	for i := 0; i < len(blocks) && err == nil; i++ {
		c.sorted, blocks[i] = append(c.sorted, blocks[i]...), nil
		if len(c.sorted) >= size || i == len(blocks)-1 {
			err, c.sorted = c.spillRun(), c.sorted[:0]
		}
	}
	return err
}

func (c *collector) spillRun() error {
	sortEvents(c.sorted)
	run := &tape{spill: c.spill}
	for _, e := range c.sorted {
		if err := run.write(e); err != nil {
			return err
		}
	}
	err := run.flush()
	c.runs, run.events = append(c.runs, run), nil
	return err
}

// sortEvents is quickest on what logs mostly are: in order but for a few late
// lines, which it moves back one by one. It leaves more disorder to the library.
func sortEvents(events []event) {
	for i, budget := 1, 8*len(events); i < len(events); i++ {
		e, j := events[i], i
		for ; j > 0 && compareEvents(e, events[j-1]) < 0; j-- {
			events[j] = events[j-1]
		}
		if events[j], budget = e, budget-(i-j); budget < 0 {
			slices.SortFunc(events, compareEvents)
			return
		}
	}
}

// deal puts each event on the tape of its route.
func (c *collector) deal(ctx context.Context, tapeOf []uint8, n int) ([]*tape, error) {
	tapes := make([]*tape, n)
	for i := range tapes {
		tapes[i] = &tape{spill: c.spill, number: uint8(i)}
	}
	var err error
	if c.spill != nil {
		err = c.merge(ctx, tapeOf, tapes)
	} else {
		err = c.scatter(ctx, tapeOf, tapes)
	}
	tapes = slices.DeleteFunc(tapes, func(t *tape) bool { return t.len == 0 })
	slices.SortFunc(tapes, func(a, b *tape) int { return b.len - a.len }) // so that no core ends on a long one
	return tapes, err
}

// scatter deals stretches of the log at once, each to places that it has counted out.
func (c *collector) scatter(ctx context.Context, tapeOf []uint8, tapes []*tape) error {
	type stretch struct {
		blocks [][]event
		at     [manyTapes]int
	}
	var stretches []*stretch
	for blocks := range slices.Chunk(c.inFileOrder(), 64) {
		stretches = append(stretches, &stretch{blocks: blocks})
	}
	each := func(visit func(s *stretch, block []event)) error {
		return parallel(ctx, stretches, func(ctx context.Context, s *stretch) error {
			for _, block := range s.blocks {
				visit(s, block)
			}
			return ctx.Err()
		})
	}
	if err := each(func(s *stretch, block []event) {
		for i := range block {
			s.at[tapeOf[block[i].route]]++
		}
	}); err != nil {
		return err
	}
	for i, t := range tapes {
		for _, s := range stretches {
			s.at[i], t.len = t.len, t.len+s.at[i]
		}
		t.events = make([]event, t.len)
	}
	return errors.Join(each(func(s *stretch, block []event) {
		for _, e := range block {
			i := tapeOf[e.route]
			tapes[i].events[s.at[i]] = e
			s.at[i]++
		}
	}), parallel(ctx, tapes, func(_ context.Context, t *tape) error {
		sortEvents(t.events)
		return nil
	}))
}

func (c *collector) merge(ctx context.Context, tapeOf []uint8, tapes []*tape) error {
	err := c.spillRuns(c.inFileOrder(), c.runSize())
	c.sorted = nil
	var runs runHeap
	for _, run := range c.runs {
		cursor := run.cursor(ctx)
		if cursor.last = true; cursor.peek() != nil {
			heap.Push(&runs, cursor)
		} else {
			err = cmp.Or(err, cursor.err)
		}
	}
	for len(runs) > 0 && err == nil {
		e := *runs[0].peek()
		err = tapes[tapeOf[e.route]].write(e)
		if runs[0].skip(); runs[0].peek() != nil {
			heap.Fix(&runs, 0)
		} else {
			err = cmp.Or(err, heap.Pop(&runs).(*cursor).err)
		}
	}
	for _, t := range tapes {
		err = cmp.Or(err, t.flush())
	}
	return err
}

type runHeap []*cursor

func (h runHeap) Len() int           { return len(h) }
func (h runHeap) Less(i, j int) bool { return compareEvents(h[i].ahead[0], h[j].ahead[0]) < 0 }
func (h runHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
