package envoy

import (
	"encoding/json"
	"os"
	"testing"

	bootstrappb "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Envoy is not at hand, so its own types and their rules stand in for it.
func TestTheExampleFitsEnvoysTypes(t *testing.T) {
	text, _ := os.ReadFile("../../../../examples/envoy/envoy.yaml")
	var document map[string]any
	if err := yaml.Unmarshal(text, &document); err != nil {
		t.Fatal(err)
	}
	text, _ = json.Marshal(document)
	var bootstrap bootstrappb.Bootstrap
	if err := protojson.Unmarshal(text, &bootstrap); err != nil {
		t.Fatal(err)
	}
	filters := 0
	err := protorange.Range(bootstrap.ProtoReflect(), func(path protopath.Values) error { // which also opens each typed_config
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if message.Descriptor().FullName() == "envoy.extensions.filters.http.ratelimit.v3.RateLimit" {
				filters++
			}
			if checked, ok := message.Interface().(interface{ ValidateAll() error }); ok {
				return checked.ValidateAll()
			}
		}
		return nil
	})
	if err != nil || filters != 1 {
		t.Fatal(filters, err)
	}
}
