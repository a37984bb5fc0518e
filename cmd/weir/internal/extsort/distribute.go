package extsort

import (
	"context"
	"slices"
)

// batch is neighbouring blocks, which one goroutine copies into the partitions.
type batch struct {
	blocks [][]Record
	counts [MaxPartitions]int // of its records in each partition
	next   [MaxPartitions]int // where its next record goes in each partition
}

// distribute fills the partitions in memory. Counting first gives each batch a range of its own
// in each partition, so that batches are copied in parallel and still keep their order.
func distribute(ctx context.Context, blocks [][]Record, ofGroup []PartitionID, partitions Partitions) error {
	const blocksPerBatch = 64
	var batches []*batch
	for neighbours := range slices.Chunk(blocks, blocksPerBatch) {
		batches = append(batches, &batch{blocks: neighbours})
	}

	err := inParallel(ctx, batches, func(ctx context.Context, b *batch) error {
		b.count(ofGroup)
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	for _, p := range partitions {
		for _, b := range batches {
			b.next[p.ID] = p.run.len
			p.run.len += b.counts[p.ID]
		}
		p.run.records = make([]Record, p.run.len)
	}

	err = inParallel(ctx, batches, func(ctx context.Context, b *batch) error {
		b.copyTo(partitions, ofGroup)
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	return partitions.Each(ctx, func(_ context.Context, p *Partition) error {
		sortRecords(p.run.records)
		return nil
	})
}

func (b *batch) count(ofGroup []PartitionID) {
	for _, block := range b.blocks {
		for i := range block {
			b.counts[ofGroup[block[i].Group]]++
		}
	}
}

func (b *batch) copyTo(partitions Partitions, ofGroup []PartitionID) {
	for _, block := range b.blocks {
		for _, record := range block {
			id := ofGroup[record.Group]
			partitions[id].run.records[b.next[id]] = record
			b.next[id]++
		}
	}
}
