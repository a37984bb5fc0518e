package httplimit

import (
	"hash/maphash"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/roundup"
)

// policy is the part of the IETF fields that is the same for all of a limit's decisions.
type policy struct {
	label   string
	limit   weir.Limit
	item    string // of RateLimit-Policy
	opening string // of RateLimit, as far as what remains
	refills bool   // false for an in-flight limit, as nobody knows when a place is going to be free
}

// policies keeps the latest policy for each hash, so it is bounded however many
// limiters a program makes.
var (
	policies   [4096]atomic.Pointer[policy]
	policySeed = maphash.MakeSeed()
)

func policyOf(label string, limit *weir.Limit) *policy {
	slot := &policies[(maphash.String(policySeed, label)+uint64(limit.Count()))%uint64(len(policies))]
	p := slot.Load()
	if p == nil || p.label != label || p.limit != *limit {
		name := appendName(make([]byte, 0, 128), label)
		p = &policy{label: label, limit: *limit, opening: string(name) + ";r=", item: string(appendPolicy(name, *limit))}
		p.refills = limit.Algorithm() != weir.AlgorithmInFlight
		slot.Store(p)
	}
	return p
}

// appendName writes a structured-field string, which holds printable ASCII alone.
func appendName(text []byte, name string) []byte {
	text = append(text, '"')
	for _, c := range []byte(name) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '%' {
			text = append(text, '%', "0123456789ABCDEF"[c>>4], "0123456789ABCDEF"[c&15])
		} else {
			text = append(text, c)
		}
	}
	return append(text, '"')
}

// appendPolicy states the rate over whole seconds, as the field demands. An in-flight limit has
// no window.
func appendPolicy(text []byte, l weir.Limit) []byte {
	quota := l.Count()
	if l.Algorithm() == weir.AlgorithmInFlight {
		text = strconv.AppendInt(append(text, ";q="...), quota, 10)
		return append(text, `;qu="concurrent-requests"`...)
	}
	window := roundup.Seconds(l.Period())
	if l.Period()%time.Second != 0 {
		const mostDigits = 999_999_999_999_999
		quota = min(int64(float64(quota)*float64(window*int64(time.Second))/float64(l.Period())), mostDigits)
	}
	text = strconv.AppendInt(append(text, ";q="...), quota, 10)
	text = strconv.AppendInt(append(text, ";w="...), window, 10)
	if l.Burst() != quota {
		text = strconv.AppendInt(append(text, ";weir-burst="...), l.Burst(), 10)
	}
	return text
}
