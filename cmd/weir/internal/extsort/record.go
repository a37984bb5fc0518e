package extsort

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// RecordBytes is the size of a record, both in memory and in the temporary file.
const RecordBytes = 24

// Record is what is sorted. It has a fixed size and no pointers, so the garbage collector
// never has to scan the millions that a sorter holds.
type Record struct {
	Key      int64  // orders the records
	Position uint64 // where the record stood in the input; orders records with equal keys
	Group    uint32 // the records of one group end up in one partition
	Value    uint32 // is carried along for the caller
}

// Compare is the order of records within a partition.
func Compare(a, b Record) int {
	if a.Key != b.Key {
		return cmp.Compare(a.Key, b.Key)
	}
	return cmp.Compare(a.Position, b.Position)
}

// before is Compare(*r, *other) < 0, in a form that the compiler inlines.
func (r *Record) before(other *Record) bool {
	if r.Key != other.Key {
		return r.Key < other.Key
	}
	return r.Position < other.Position
}

func (r *Record) encode(b *[RecordBytes]byte) {
	binary.LittleEndian.PutUint64(b[0:], uint64(r.Key))
	binary.LittleEndian.PutUint64(b[8:], r.Position)
	binary.LittleEndian.PutUint32(b[16:], r.Group)
	binary.LittleEndian.PutUint32(b[20:], r.Value)
}

func (r *Record) decode(b *[RecordBytes]byte) {
	r.Key = int64(binary.LittleEndian.Uint64(b[0:]))
	r.Position = binary.LittleEndian.Uint64(b[8:])
	r.Group = binary.LittleEndian.Uint32(b[16:])
	r.Value = binary.LittleEndian.Uint32(b[20:])
}

// sortRecords is an insertion sort, because the usual input is in order but for some records
// that are a little late. With slices.SortFunc alone, a whole audit of such a log took 8% more
// instructions, and 13% more if it spilled. After too many moves, the library takes over.
func sortRecords(records []Record) {
	const movesPerRecord = 8
	movesLeft := movesPerRecord * len(records)
	for i := 1; i < len(records); i++ {
		record := records[i]
		j := i
		for j > 0 && record.before(&records[j-1]) {
			records[j] = records[j-1]
			j--
		}
		records[j] = record

		movesLeft -= i - j
		if movesLeft < 0 {
			slices.SortFunc(records, Compare)
			return
		}
	}
}
