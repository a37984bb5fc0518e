package envoy

import (
	"math"
	"strconv"
	"time"

	corepb "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rlspb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/roundup"
)

// statusRoom is a status and what it points to, so that all take one allocation.
type statusRoom struct {
	status rlspb.RateLimitResponse_DescriptorStatus
	limit  rlspb.RateLimitResponse_RateLimit
	reset  durationpb.Duration
}

// wait is until a request like this one would pass. After an overdraft that is when
// quota returns, which is later than when the debt is repaid.
func (d *descriptor) wait() time.Duration { return max(d.shown().RetryAfter, d.shown().RefillAfter) }

func (d *descriptor) fill(room *statusRoom) *rlspb.RateLimitResponse_DescriptorStatus {
	status := &room.status
	status.Code = rlspb.RateLimitResponse_OK
	if d.claim.Limiter == nil {
		if d.node != nil { // unlimited
			status.LimitRemaining = math.MaxUint32
		}
		return status
	}
	describe(&room.limit, d.shown().Limit())
	status.CurrentLimit, status.DurationUntilReset, room.limit.Name = &room.limit, &room.reset, d.limit.name
	// Envoy drops fractions of a second.
	if room.reset.Seconds = roundup.Seconds(d.shown().RefillAfter); d.wait() != weir.Never {
		room.reset.Seconds = roundup.Seconds(d.wait())
	}
	if d.metered() {
		room.limit.RequestsPerUnit = 0
	} else if !d.over {
		status.LimitRemaining = clamp(d.shown().Remaining)
	}
	if d.over && !d.shadow {
		status.Code = rlspb.RateLimitResponse_OVER_LIMIT
	}
	return status
}

func (s *Service) reply(request *rlspb.RateLimitRequest, descriptors []descriptor, refused bool) *rlspb.RateLimitResponse {
	response := &rlspb.RateLimitResponse{OverallCode: rlspb.RateLimitResponse_OK, Statuses: make([]*rlspb.RateLimitResponse_DescriptorStatus, len(descriptors))}
	rooms := make([]statusRoom, len(descriptors))
	var tightest *rlspb.RateLimitResponse_DescriptorStatus
	for i := range descriptors {
		status := descriptors[i].fill(&rooms[i])
		response.Statuses[i] = status
		denies := status.Code == rlspb.RateLimitResponse_OVER_LIMIT && !s.isQuota(&descriptors[i])
		if status.CurrentLimit != nil && (tightest == nil || status.LimitRemaining < tightest.LimitRemaining || denies) {
			tightest = status
		}
	}
	add := func(name string, n int64) {
		response.ResponseHeadersToAdd = append(response.ResponseHeadersToAdd, &corepb.HeaderValue{Key: name, Value: strconv.FormatInt(n, 10)})
	}
	if s.options.Headers && tightest != nil {
		add("RateLimit-Limit", int64(tightest.CurrentLimit.RequestsPerUnit))
		add("RateLimit-Remaining", int64(tightest.LimitRemaining))
		add("RateLimit-Reset", tightest.DurationUntilReset.Seconds)
	}
	if refused && !s.options.Shadow {
		response.OverallCode = rlspb.RateLimitResponse_OVER_LIMIT
		if wait := s.retryAfter(descriptors); wait != weir.Never {
			add("Retry-After", roundup.Seconds(wait))
		}
	}
	if s.options.Metadata {
		response.DynamicMetadata = dynamicMetadata(request, descriptors)
	}
	return response
}

// retryAfter is until every ordinary descriptor has room, and some quota does.
func (s *Service) retryAfter(descriptors []descriptor) (wait time.Duration) {
	quota, quotas := weir.Never, false
	for i := range descriptors {
		d, own := &descriptors[i], time.Duration(0)
		if d.over && !d.shadow {
			own = d.wait()
		}
		if s.isQuota(d) {
			quota, quotas = min(quota, own), true
		} else {
			wait = max(wait, own)
		}
	}
	if quotas {
		return max(wait, quota)
	}
	return wait
}

// dynamicMetadata echoes the request, with the metadata of the descriptors that passed.
func dynamicMetadata(request *rlspb.RateLimitRequest, descriptors []descriptor) *structpb.Struct {
	echoes, passed := new(structpb.ListValue), &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for i, pb := range request.Descriptors {
		entries := new(structpb.ListValue)
		for _, e := range pb.GetEntries() {
			entries.Values = append(entries.Values, structpb.NewStringValue(e.GetKey()+"="+e.GetValue()))
		}
		echo := map[string]*structpb.Value{"entries": structpb.NewListValue(entries)}
		if pb.GetLimit() != nil {
			echo["limit"] = structpb.NewStringValue(pb.Limit.String())
		}
		if pb.GetHitsAddend() != nil {
			echo["hitsAddend"] = structpb.NewNumberValue(float64(pb.HitsAddend.Value))
		}
		echoes.Values = append(echoes.Values, structpb.NewStructValue(&structpb.Struct{Fields: echo}))
		if d := &descriptors[i]; d.claim.Limiter != nil && (!d.over || d.shadow) {
			mergeUnder(passed, d.metadata)
		}
	}
	fields := map[string]*structpb.Value{"domain": structpb.NewStringValue(request.Domain), "descriptors": structpb.NewListValue(echoes)}
	if request.HitsAddend != 0 {
		fields["hitsAddend"] = structpb.NewNumberValue(float64(request.HitsAddend))
	}
	if len(passed.Fields) > 0 {
		fields["metadata"] = structpb.NewStructValue(passed)
	}
	return &structpb.Struct{Fields: fields}
}

// mergeUnder keeps the values that into has. It copies, as from belongs to the config.
func mergeUnder(into, from *structpb.Struct) {
	for name, value := range from.GetFields() {
		if own, ok := into.Fields[name]; !ok {
			into.Fields[name] = proto.CloneOf(value)
		} else if inner := own.GetStructValue(); inner != nil && len(inner.Fields) == 0 && value.GetStructValue() != nil {
			into.Fields[name] = proto.CloneOf(value)
		} else if inner != nil {
			mergeUnder(inner, value.GetStructValue())
		}
	}
}
