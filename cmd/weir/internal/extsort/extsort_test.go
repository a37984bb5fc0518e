package extsort

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"
)

const (
	roomy = 1 << 30
	tight = 5000 * RecordBytes
)

// ofGroup puts two groups in one partition, and uses the highest ID.
var ofGroup = []PartitionID{0, 7, 7, MaxPartitions - 1}

// input has many equal keys, some of them negative. A record is up to lateness places late.
func input(n int, lateness int64) []Record {
	random := rand.New(rand.NewPCG(uint64(n), 1))
	records := make([]Record, n)
	for i := range records {
		records[i] = Record{
			Key:      (int64(i) - random.Int64N(lateness+1)) / 3,
			Position: uint64(i) << 33,
			Group:    random.Uint32N(uint32(len(ofGroup))),
			Value:    random.Uint32(),
		}
	}
	return records
}

// add adds the records from several goroutines.
func add(sorter *Sorter, records []Record) error {
	var group errgroup.Group
	group.SetLimit(4)
	for block := range slices.Chunk(records, 300) {
		group.Go(func() error { return sorter.Add(slices.Clone(block)) })
	}
	return group.Wait()
}

func filled(t *testing.T, maxBytes int64, records []Record) *Sorter {
	t.Helper()
	sorter := New(maxBytes)
	t.Cleanup(sorter.Close)
	if err := add(sorter, records); err != nil {
		t.Fatal(err)
	}
	return sorter
}

func partition(t *testing.T, sorter *Sorter) Partitions {
	t.Helper()
	partitions, err := sorter.Partition(t.Context(), ofGroup)
	if err != nil {
		t.Fatal(err)
	}
	return partitions
}

func readAll(cursor *Cursor) ([]Record, error) {
	var records []Record
	for record := cursor.Peek(); record != nil; record = cursor.Peek() {
		records = append(records, *record)
		cursor.Advance()
	}
	return records, cursor.Err()
}

func checkPartitions(t *testing.T, partitions Partitions, records []Record) {
	t.Helper()
	want := map[PartitionID][]Record{}
	for _, record := range slices.SortedFunc(slices.Values(records), Compare) {
		id := ofGroup[record.Group]
		want[id] = append(want[id], record)
	}
	if len(partitions) != len(want) {
		t.Fatalf("%d partitions, want %d", len(partitions), len(want))
	}
	if !slices.IsSortedFunc(partitions, func(a, b *Partition) int { return b.Len() - a.Len() }) {
		t.Error("the longest partitions do not come first")
	}
	err := partitions.Each(t.Context(), func(ctx context.Context, p *Partition) error {
		got, err := readAll(p.Cursor(ctx))
		if !slices.Equal(got, want[p.ID]) || p.Len() != len(got) {
			t.Errorf("partition %d differs: %d records, want %d", p.ID, len(got), len(want[p.ID]))
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

func TestPartitionsAreSortedAndCanBeReadTwice(t *testing.T) {
	for _, maxBytes := range []int64{roomy, tight, 0} {
		for _, n := range []int{0, 1, pageRecords, 30_000} {
			for _, lateness := range []int64{0, 10, 100_000} {
				t.Run(fmt.Sprintf("%d bytes, %d records, %d late", maxBytes, n, lateness), func(t *testing.T) {
					records := input(n, lateness)
					partitions := partition(t, filled(t, maxBytes, records))
					checkPartitions(t, partitions, records)
					checkPartitions(t, partitions, records)
				})
			}
		}
	}
}

func TestAPartitionMayEndWithAFullPage(t *testing.T) {
	records := input(4*pageRecords, 10)
	for i := range records {
		records[i].Group = 0
	}
	for _, maxBytes := range []int64{roomy, tight} {
		checkPartitions(t, partition(t, filled(t, maxBytes, records)), records)
	}
}

func TestMergingWritesOverThePagesThatItHasRead(t *testing.T) {
	sorter := filled(t, 40*pageBytes, input(100*pageRecords, 10))
	partition(t, sorter)
	if pages := sorter.file.size / pageBytes; pages > 120 {
		t.Errorf("100 pages of records took %d in the file", pages)
	}
}

func TestNoFileIsLeftBehind(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	filled(t, tight, input(30_000, 10)).Close()
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}

func TestOnlyWhatDoesNotFitNeedsAFile(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	partition(t, filled(t, tight, input(4999, 10)))

	err := add(New(tight), input(5000, 10))
	if _, ok := errors.AsType[*SpillError](err); !ok || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want a SpillError with its cause", err)
	}
}

func TestAnEndedContextStopsTheWork(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	records := input(30_000, 10)
	for _, maxBytes := range []int64{roomy, tight} {
		if _, err := filled(t, maxBytes, records).Partition(ended, ofGroup); !errors.Is(err, context.Canceled) {
			t.Errorf("Partition with %d bytes: got %v", maxBytes, err)
		}
		longest := partition(t, filled(t, maxBytes, records))[0]
		if _, err := readAll(longest.Cursor(ended)); !errors.Is(err, context.Canceled) {
			t.Errorf("a cursor with %d bytes: got %v", maxBytes, err)
		}
	}
}

func TestACursorReportsAPageThatCannotBeRead(t *testing.T) {
	sorter := filled(t, tight, input(30_000, 10))
	longest := partition(t, sorter)[0]
	sorter.Close()
	if _, err := readAll(longest.Cursor(t.Context())); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("got %v", err)
	}
}
