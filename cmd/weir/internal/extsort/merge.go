package extsort

import (
	"container/heap"
	"context"
)

// merge moves the records of sorted runs to the partitions, in order. The partitions are written
// over the pages that have been read, so the file hardly grows.
func merge(ctx context.Context, runs []*run, ofGroup []PartitionID, partitions Partitions) error {
	var cursors cursorHeap
	for _, r := range runs {
		cursor := &Cursor{ctx: ctx, run: r, freesPages: true}
		if cursor.Peek() != nil {
			heap.Push(&cursors, cursor)
		}
		if err := cursor.Err(); err != nil {
			return err
		}
	}

	for len(cursors) > 0 {
		least := cursors[0]
		record := least.Peek()
		if err := partitions[ofGroup[record.Group]].run.append(record); err != nil {
			return err
		}
		least.Advance()
		if least.Peek() != nil {
			heap.Fix(&cursors, 0)
			continue
		}
		if err := least.Err(); err != nil {
			return err
		}
		heap.Pop(&cursors)
	}

	for _, p := range partitions {
		if err := p.run.flush(); err != nil {
			return err
		}
	}
	return nil
}

// cursorHeap orders cursors by their next record, which each of them has peeked at.
type cursorHeap []*Cursor

func (h cursorHeap) Len() int           { return len(h) }
func (h cursorHeap) Less(i, j int) bool { return h[i].unread[0].before(&h[j].unread[0]) }
func (h cursorHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursorHeap) Push(cursor any)   { *h = append(*h, cursor.(*Cursor)) }

func (h *cursorHeap) Pop() any {
	last := len(*h) - 1
	cursor := (*h)[last]
	*h = (*h)[:last]
	return cursor
}
