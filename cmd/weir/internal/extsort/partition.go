package extsort

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// MaxPartitions bounds the IDs of partitions. Each takes a page of memory during a merge.
const MaxPartitions = 64

// PartitionID is a number below [MaxPartitions].
type PartitionID uint8

// Partition is the sorted records of some groups. Any number of cursors may read it at once.
type Partition struct {
	ID  PartitionID
	run run
}

// Len is the number of records.
func (p *Partition) Len() int { return p.run.len }

// Cursor returns a cursor at the first record.
func (p *Partition) Cursor(ctx context.Context) *Cursor {
	return &Cursor{ctx: ctx, run: &p.run}
}

// Partitions are those that have records. The longest come first, so that when they are read in
// parallel, no core is left with a long one at the end.
type Partitions []*Partition

// Each calls work for each partition, on every core, and returns the first error.
func (partitions Partitions) Each(ctx context.Context, work func(context.Context, *Partition) error) error {
	return inParallel(ctx, partitions, work)
}

// Concurrency is the most calls that [Partitions.Each] makes at once.
func (partitions Partitions) Concurrency() int {
	return min(runtime.GOMAXPROCS(0), len(partitions))
}

func inParallel[T *Partition | *batch](ctx context.Context, items []T, work func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, item := range items {
		group.Go(func() error { return work(ctx, item) })
	}
	return group.Wait()
}
