// Package extsort sorts more records than fit in memory, and divides them into partitions that
// can be read in parallel, any number of times.
//
//	sorter := extsort.New(maxBytes)
//	defer sorter.Close()
//	err := sorter.Add(block)                            // from any number of goroutines
//	partitions, err := sorter.Partition(ctx, ofGroup)   // once
//	err = partitions.Each(ctx, read)                    // read opens a Cursor
//
// Records that fit in memory never touch the disk. Otherwise they are written to one temporary
// file in sorted runs, and the runs are merged into partitions in the same file.
package extsort

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// BlockRecords is the size of block that a sorter allows for in its use of memory.
const BlockRecords = 4096

// Sorter gathers records, and then sorts them into partitions.
//
// It is in one of three states, and moves only forwards:
//
//   - holding: every record is in blocks, and there is no file.
//   - spilling: the blocks have once reached the capacity. From then on they are written to the
//     file whenever they amount to a run.
//   - partitioned: the records belong to the partitions, and only Close may be called.
//
// Until then, each record is in just one place: in blocks, in runs, or with the goroutine that
// holds spillMu and is moving it from the one to the other.
type Sorter struct {
	capacity int // in records

	mu      sync.Mutex
	blocks  [][]Record
	held    int // records in blocks
	spilled int // records that are in runs, or on their way there

	spillMu sync.Mutex // taken while mu is held, and never the other way round
	file    *spillFile
	runs    []*run
	scratch []Record // the run that is being sorted; kept so that its memory is used again
}

// New returns a sorter that holds maxBytes of records in memory. Sorting or partitioning them
// takes as much again.
func New(maxBytes int64) *Sorter {
	return &Sorter{capacity: int(maxBytes / RecordBytes)}
}

// Close removes the temporary file. The partitions cannot be read afterwards.
func (s *Sorter) Close() {
	if s.file != nil {
		s.file.close()
	}
}

// Add takes over a block of records. It is safe for concurrent use. Sorting is quickest when a
// block holds records of neighbouring positions, in order.
func (s *Sorter) Add(block []Record) error {
	if len(block) == 0 {
		return nil
	}
	s.mu.Lock()
	s.blocks = append(s.blocks, block)
	s.held += len(block)
	if !s.mustSpill() {
		s.mu.Unlock()
		return nil
	}

	// Waiting for spillMu with mu held stops all other callers, which bounds the memory. During
	// the spill itself they go on, until they have filled the next run.
	s.spillMu.Lock()
	defer s.spillMu.Unlock()
	runSize := s.runSize()
	s.spilled += s.held
	blocks := s.takeBlocks()
	s.mu.Unlock()
	return s.spill(blocks, runSize)
}

// Partition sorts the records. Those of group g go to the partition whose ID is ofGroup[g]. It
// must be called once, after every Add has returned.
func (s *Sorter) Partition(ctx context.Context, ofGroup []PartitionID) (Partitions, error) {
	partitions := make(Partitions, MaxPartitions)
	for i := range partitions {
		partitions[i] = &Partition{ID: PartitionID(i), run: run{file: s.file}}
	}
	var err error
	if s.file == nil {
		err = distribute(ctx, s.takeBlocks(), ofGroup, partitions)
	} else {
		err = s.spillAndMerge(ctx, ofGroup, partitions)
	}
	if err != nil {
		return nil, err
	}
	partitions = slices.DeleteFunc(partitions, func(p *Partition) bool { return p.Len() == 0 })
	slices.SortFunc(partitions, func(a, b *Partition) int { return cmp.Compare(b.Len(), a.Len()) })
	return partitions, nil
}

// mustSpill needs s.mu.
func (s *Sorter) mustSpill() bool {
	if s.spilled == 0 {
		return s.held >= s.capacity
	}
	return s.held >= s.runSize()
}

// runSize starts small, so that the same memory is used again and again. It grows with the
// input, so that a long one has few runs to merge. It needs s.mu.
func (s *Sorter) runSize() int {
	const firstRunSize = 1 << 19
	return min(s.capacity/2, firstRunSize+s.spilled/16)
}

// takeBlocks removes the blocks, and returns them in the order of the input. An input that was
// nearly sorted is then nearly sorted again, whichever goroutine added what. It needs s.mu.
func (s *Sorter) takeBlocks() [][]Record {
	blocks := s.blocks
	s.blocks = nil
	s.held = 0
	slices.SortFunc(blocks, func(a, b []Record) int { return cmp.Compare(a[0].Position, b[0].Position) })
	return blocks
}

// spill writes blocks to the file, as sorted runs of about runSize. It needs s.spillMu.
func (s *Sorter) spill(blocks [][]Record, runSize int) error {
	if s.file == nil {
		file, err := createSpillFile()
		if err != nil {
			return err
		}
		s.file = file
	}
	s.scratch = slices.Grow(s.scratch[:0], runSize+BlockRecords)
	for i := range blocks {
		s.scratch = append(s.scratch, blocks[i]...)
		blocks[i] = nil // The collector may now free it.
		if len(s.scratch) < runSize && i < len(blocks)-1 {
			continue
		}
		sortRecords(s.scratch)
		run, err := writeRun(s.file, s.scratch)
		if err != nil {
			return err
		}
		s.runs = append(s.runs, run)
		s.scratch = s.scratch[:0]
	}
	return nil
}

// spillAndMerge takes no locks, because every Add has returned.
func (s *Sorter) spillAndMerge(ctx context.Context, ofGroup []PartitionID, partitions Partitions) error {
	if err := s.spill(s.takeBlocks(), s.runSize()); err != nil {
		return err
	}
	s.scratch = nil
	return merge(ctx, s.runs, ofGroup, partitions)
}
