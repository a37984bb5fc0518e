package envoy

import (
	"fmt"

	commonpb "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlspb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/weir-go/weir/internal/yamlfile"
)

// dynamicMetadata echoes the request, with the metadata of the descriptors that passed.
func dynamicMetadata(request *rlspb.RateLimitRequest, descriptors []descriptor) *structpb.Struct {
	echoes := new(structpb.ListValue)
	passed := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for i, pb := range request.Descriptors {
		echoes.Values = append(echoes.Values, echo(pb))
		if d := &descriptors[i]; d.isCounted() && !d.refuses() {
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

func echo(pb *commonpb.RateLimitDescriptor) *structpb.Value {
	entries := new(structpb.ListValue)
	for _, e := range pb.GetEntries() {
		entries.Values = append(entries.Values, structpb.NewStringValue(e.GetKey()+"="+e.GetValue()))
	}
	fields := map[string]*structpb.Value{"entries": structpb.NewListValue(entries)}
	if pb.GetLimit() != nil {
		fields["limit"] = structpb.NewStringValue(pb.Limit.String())
	}
	if pb.GetHitsAddend() != nil {
		fields["hitsAddend"] = structpb.NewNumberValue(float64(pb.HitsAddend.Value))
	}
	return structpb.NewStructValue(&structpb.Struct{Fields: fields})
}

// mergeUnder keeps the values that into has. It copies, as from belongs to the config.
func mergeUnder(into, from *structpb.Struct) {
	for name, value := range from.GetFields() {
		own, has := into.Fields[name]
		inner := own.GetStructValue()
		fillsEmpty := inner != nil && len(inner.Fields) == 0 && value.GetStructValue() != nil
		switch {
		case !has || fillsEmpty:
			into.Fields[name] = proto.CloneOf(value)
		case inner != nil:
			mergeUnder(inner, value.GetStructValue())
		}
	}
}

// readMetadata reads a descriptor's field in the config.
func readMetadata(n yamlfile.Node) *structpb.Struct {
	if !n.Set() {
		return nil
	}
	s, err := structpb.NewStruct(withTextKeys(yamlfile.Decode[map[string]any](n)).(map[string]any))
	n.Check(err)
	return s
}

// withTextKeys is for metadata, which is free-form.
func withTextKeys(value any) any {
	switch v := value.(type) {
	case map[any]any:
		converted := map[string]any{}
		for key, item := range v {
			converted[fmt.Sprint(key)] = item
		}
		return withTextKeys(converted)
	case map[string]any:
		for key, item := range v {
			v[key] = withTextKeys(item)
		}
	case []any:
		for i, item := range v {
			v[i] = withTextKeys(item)
		}
	case fmt.Stringer: // a date
		return v.String()
	}
	return value
}
