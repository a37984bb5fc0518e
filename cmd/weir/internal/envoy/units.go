package envoy

import (
	"math"
	"strings"
	"time"

	rlspb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir-go/weir"
)

const day = 24 * time.Hour

// units are in descending order. As in Envoy's service, all count from the Unix
// epoch: a week starts on Thursday, and a month has 30 days.
var units = []struct {
	unit   rlspb.RateLimitResponse_RateLimit_Unit
	length time.Duration
}{
	{rlspb.RateLimitResponse_RateLimit_YEAR, 365 * day},
	{rlspb.RateLimitResponse_RateLimit_MONTH, 30 * day},
	{rlspb.RateLimitResponse_RateLimit_WEEK, 7 * day},
	{rlspb.RateLimitResponse_RateLimit_DAY, day},
	{rlspb.RateLimitResponse_RateLimit_HOUR, time.Hour},
	{rlspb.RateLimitResponse_RateLimit_MINUTE, time.Minute},
	{rlspb.RateLimitResponse_RateLimit_SECOND, time.Second},
}

// unitLength is 0 for a name that is no unit's.
func unitLength(name string) time.Duration {
	for _, u := range units {
		if strings.EqualFold(name, u.unit.String()) {
			return u.length
		}
	}
	return 0
}

func clamp(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }

// describe states a limit in the largest unit that divides its period, or else as
// its rate per second.
func describe(into *rlspb.RateLimitResponse_RateLimit, l weir.Limit) {
	for _, u := range units {
		if l.Period()%u.length != 0 {
			continue
		}
		into.Unit = u.unit
		into.RequestsPerUnit = clamp(l.Count())
		if multiple := l.Period() / u.length; multiple > 1 {
			into.UnitMultiplier = wrapperspb.UInt32(uint32(multiple))
		}
		return
	}
	into.Unit = rlspb.RateLimitResponse_RateLimit_SECOND
	into.RequestsPerUnit = clamp(int64(float64(l.Count()) / l.Period().Seconds()))
}
