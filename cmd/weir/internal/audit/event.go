package audit

import (
	"math"
	"time"

	"github.com/weir-go/weir/cmd/weir/internal/extsort"
)

// event is one request, packed into a record that sorts by time, then file, then line:
//
//	Key       the time, in Unix nanoseconds; that of the start, if the audit reads durations
//	Position  the file (16 bits), the line (37 bits), and the high 11 bits of the cost
//	Group     the claim set
//	Value     the low 32 bits of the cost
type event extsort.Record

const (
	costLowBits  = 32
	costHighBits = 11 // Costs stay below 2^43.
	maxEventCost = 1<<(costLowBits+costHighBits) - 1
	lineBits     = 37
	maxFiles     = 1 << (64 - lineBits - costHighBits)
)

func newEvent(time int64, file int, line int64, claims claimSetID, cost int64) event {
	fileAndLine := uint64(file)<<lineBits | uint64(line)
	return event{
		Key:      time,
		Position: fileAndLine<<costHighBits | uint64(cost>>costLowBits),
		Group:    uint32(claims),
		Value:    uint32(cost),
	}
}

// peekEvent is the cursor's next event, or nil.
func peekEvent(cursor *extsort.Cursor) *event { return (*event)(cursor.Peek()) }

func (e *event) time() int64          { return e.Key }
func (e *event) claimSet() claimSetID { return claimSetID(e.Group) }
func (e *event) file() int            { return int(e.Position >> (lineBits + costHighBits)) }
func (e *event) line() int64          { return int64(e.Position>>costHighBits) & (1<<lineBits - 1) }

// cost is the sum of the fields in Config.Cost.
func (e *event) cost() int64 {
	high := int64(e.Position) & (1<<costHighBits - 1)
	return high<<costLowBits | int64(e.Value)
}

// before is the order of replay.
func (e *event) before(other *event) bool {
	return extsort.Compare(extsort.Record(*e), extsort.Record(*other)) < 0
}

// timeRange describes the times of some events, in Unix nanoseconds.
type timeRange struct {
	first, last int64
	resolution  int64 // the longest step that divides a second and every time
}

func emptyTimeRange() timeRange {
	return timeRange{first: math.MaxInt64, resolution: int64(time.Second)}
}

func (r *timeRange) include(t int64) {
	r.merge(timeRange{first: t, last: t, resolution: t})
}

func (r *timeRange) merge(other timeRange) {
	r.first = min(r.first, other.first)
	r.last = max(r.last, other.last)
	r.resolution = gcd(other.resolution, r.resolution)
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// later stops at the last time that there is.
func later(t int64, d time.Duration) int64 { return t + min(int64(d), math.MaxInt64-t) }

func utc(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }
