package audit

import (
	"cmp"
	"encoding/binary"
)

// event is one request.
type event struct {
	time    int64
	place   uint64 // file, line, and the cost's high bits
	route   uint32
	costLow uint32
}

const (
	eventBytes = 24

	costHighBits = 11 // costs stay below 2^43
	lineBits     = 37
	maxFiles     = 1 << (64 - lineBits - costHighBits)
)

func newEvent(time int64, file int, line int64, route uint32, cost int64) event {
	return event{time, (uint64(file)<<lineBits|uint64(line))<<costHighBits | uint64(cost>>32), route, uint32(cost)}
}

func (e *event) file() int   { return int(e.place >> (lineBits + costHighBits)) }
func (e *event) line() int64 { return int64(e.place >> costHighBits & (1<<lineBits - 1)) }
func (e *event) cost() int64 { return int64(e.place&(1<<costHighBits-1))<<32 | int64(e.costLow) }

// compareEvents is the order of replay.
func compareEvents(a, b event) int {
	if a.time != b.time {
		return cmp.Compare(a.time, b.time)
	}
	return cmp.Compare(a.place, b.place)
}

func (e *event) append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, uint64(e.time)), e.place)
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, e.route), e.costLow)
}

func decodeEvent(b []byte) event {
	return event{int64(binary.LittleEndian.Uint64(b)), binary.LittleEndian.Uint64(b[8:]), binary.LittleEndian.Uint32(b[16:]), binary.LittleEndian.Uint32(b[20:])}
}
