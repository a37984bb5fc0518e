package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	commonpb "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlspb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/weir-go/weir/internal/testenv"
	"github.com/weir-go/weir/internal/testredis"
)

func TestEnvoysService(t *testing.T) {
	t.Parallel()
	redis, dir, addr := testredis.Start(t), t.TempDir(), testenv.FreeAddr(t)
	write(t, filepath.Join(dir, "a.yaml"), "domain: a\ndescriptors: [{key: k, rate_limit: {limits: 1/h}}]")
	write(t, filepath.Join(dir, ".a.yaml.swp"), "\x00")
	p := startWeir(t, nil, nil, "serve", "--envoy-config", dir, "--grpc-listen", addr, "--token", "t", "--redis", redis.URL(), "--store-timeout", "2s")
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	ctx, client := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer t"), rlspb.NewRateLimitServiceClient(conn)
	request := func(domain, value string) *rlspb.RateLimitRequest {
		return &rlspb.RateLimitRequest{Domain: domain, Descriptors: []*commonpb.RateLimitDescriptor{{Entries: []*commonpb.RateLimitDescriptor_Entry{{Key: "k", Value: value}}}}}
	}
	verdict := func(domain, value string) rlspb.RateLimitResponse_Code {
		response, err := client.ShouldRateLimit(ctx, request(domain, value))
		if err != nil {
			t.Fatal(err)
		}
		return response.OverallCode
	}

	if _, err := client.ShouldRateLimit(t.Context(), request("a", "v")); status.Code(err) != codes.Unauthenticated {
		t.Errorf("without the token: %v", err)
	}
	if _, err := client.ShouldRateLimit(ctx, request("a", strings.Repeat("v", 1<<20))); !strings.Contains(status.Convert(err).Message(), "larger than max") {
		t.Errorf("an oversized call: %v", err)
	}
	if health, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{Service: "ratelimit"}); health.GetStatus() != healthpb.HealthCheckResponse_SERVING {
		t.Errorf("the health is %v, %v", health, err)
	}
	stream, _ := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(ctx)
	_ = stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}})
	services, _ := stream.Recv()
	_ = stream.CloseSend()
	answer{t, services.String()}.has("envoy.service.ratelimit.v3.RateLimitService")

	const body, token = `{"domain": "a", "descriptors": [{"entries": [{"key": "k", "value": "v"}]}]}`, "Authorization: Bearer t"
	send(t, p.addr+"/json", body, token).has("status 200", `"overallCode"`)
	send(t, p.addr+"/json", body, token).has("status 429", "OVER_LIMIT")
	send(t, p.addr+"/json", "{}", token).has("status 400", "\nBad Request\n")
	send(t, p.addr+"/healthcheck", "").has("status 200", "\nOK")

	if err := os.Mkdir(filepath.Join(dir, "more"), 0o700); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, "more", "b.yaml"), "domain: b\ndescriptors: [{key: k, rate_limit: {unit: day}}]")
	testenv.Eventually(t, "the new file applies", func() bool { return verdict("b", "v") == rlspb.RateLimitResponse_OVER_LIMIT })
	if verdict("a", "v") != rlspb.RateLimitResponse_OVER_LIMIT {
		t.Error("a reload gave fresh quota")
	}
	redis.Freeze()
	if verdict("a", "w") != rlspb.RateLimitResponse_OK || verdict("a", "w") != rlspb.RateLimitResponse_OVER_LIMIT {
		t.Error("the local policy did not decide")
	}
	redis.Thaw()
	send(t, p.admin+"/metrics", "").has(`weir_envoy_hits_total{descriptor="a.k",outcome="over_limit"} 3`, "weir_envoy_degraded_total 2")
}
