package grpclimit_test

import (
	"context"
	"net"
	"strconv"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/grpclimit"
	"github.com/weir-go/weir/rules"
)

func Example() {
	api, _ := weir.New(weir.NewMemory(), "api", weir.TokenBucket(100, time.Second))
	limit := grpclimit.New(api)
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(limit.Unary), grpc.ChainStreamInterceptor(limit.Stream))
	defer server.Stop()
	// Output:
}

// refunding gives back the cost of calls about the service "free".
type refunding struct{ *health.Server }

func (s refunding) Check(ctx context.Context, r *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	if _, ok := grpclimit.Decision(ctx); ok && r.Service == "free" {
		return new(healthpb.HealthCheckResponse), grpclimit.Settle(ctx, 0)
	}
	return s.Server.Check(ctx, r)
}

func serve(t *testing.T, file string, options ...grpc.DialOption) healthpb.HealthClient {
	conn, _ := dialLimited(t, file, options...)
	return healthpb.NewHealthClient(conn)
}

// dialLimited starts a server with the tests' services behind a rule file.
func dialLimited(t *testing.T, file string, options ...grpc.DialOption) (*grpc.ClientConn, *rules.Set) {
	set, err := rules.Parse(weir.NewMemory(), "", []byte(file))
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	limit := grpclimit.FromRules(set)
	server := grpc.NewServer(grpc.UnaryInterceptor(limit.Unary), grpc.StreamInterceptor(limit.Stream))
	healthpb.RegisterHealthServer(server, refunding{health.NewServer()})
	testpb.RegisterTestServiceServer(server, echo{})
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn, set
}

func TestARefusalCarriesTheWait(t *testing.T) {
	client := serve(t, `rules: [{name: a, match: {path: /grpc.health.v1.Health/Check}, key: "header:X-Key", limits: 1/h}]`)
	check := func(key, service string) (*status.Status, metadata.MD) {
		var trailer metadata.MD
		_, err := client.Check(metadata.AppendToOutgoingContext(t.Context(), "x-key", key), &healthpb.HealthCheckRequest{Service: service}, grpc.Trailer(&trailer))
		return status.Convert(err), trailer
	}
	for _, call := range [][2]string{{"ann", "free"}, {"ann", ""}, {"bob", ""}} {
		if s, _ := check(call[0], call[1]); s.Code() != codes.OK {
			t.Fatal(call, s)
		}
	}
	s, trailer := check("ann", "")
	if s.Code() != codes.ResourceExhausted || len(s.Details()) != 1 {
		t.Fatal(s)
	}
	wait := s.Details()[0].(*errdetails.RetryInfo).RetryDelay.AsDuration()
	pushback, _ := strconv.Atoi(trailer.Get("grpc-retry-pushback-ms")[0])
	if late := time.Duration(pushback)*time.Millisecond - wait; wait < 59*time.Minute || late < 0 || late >= time.Millisecond {
		t.Errorf("the wait is %v, and the pushback %d ms", wait, pushback)
	}
}

func TestGRPCsOwnRetriesObeyThePushback(t *testing.T) {
	client := serve(t, `rules: [{name: a, limits: 1/200ms}]`, grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy":
		{"maxAttempts": 2, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}`))
	for range 3 {
		if _, err := client.Check(t.Context(), new(healthpb.HealthCheckRequest)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAStreamThatCanNeverFitIsNotToBeRetried(t *testing.T) {
	stream, err := serve(t, `rules: [{name: a, match: {host: 127.0.0.1}, limits: 0/s}]`).Watch(t.Context(), new(healthpb.HealthCheckRequest))
	if err != nil {
		t.Fatal(err)
	}
	_, err = stream.Recv()
	if s := status.Convert(err); s.Code() != codes.ResourceExhausted || len(s.Details()) > 0 || stream.Trailer().Get("grpc-retry-pushback-ms")[0] != "-1" {
		t.Fatal(s, stream.Trailer())
	}
}

func TestClaimsFromAFunction(t *testing.T) {
	api, _ := weir.New(weir.NewMemory(), "api", weir.SlidingWindow(1, time.Hour))
	limit := grpclimit.FromFunc(func(_ context.Context, method string) []weir.Claim { return []weir.Claim{api.Claim(method, 1)} })
	for i, want := range []codes.Code{codes.OK, codes.OK, codes.ResourceExhausted} {
		info := &grpc.UnaryServerInfo{FullMethod: "/a/" + strconv.Itoa(i%2)}
		_, err := limit.Unary(t.Context(), nil, info, func(_ context.Context, request any) (any, error) { return request, nil })
		if status.Code(err) != want {
			t.Errorf("call %d: got %v, want %v", i, err, want)
		}
	}
}

func TestNewSparesHealthChecks(t *testing.T) {
	closed, _ := weir.New(weir.NewMemory(), "api", weir.FixedWindow(0, time.Second))
	for method, want := range map[string]codes.Code{healthpb.Health_Check_FullMethodName: codes.OK, "/shop.Cart/Add": codes.ResourceExhausted} {
		_, err := grpclimit.New(closed).Unary(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: method},
			func(context.Context, any) (any, error) { return nil, nil })
		if status.Code(err) != want {
			t.Errorf("%s gave %v", method, err)
		}
	}
}

func TestSettlingWithoutAnInterceptorIsAnError(t *testing.T) {
	if grpclimit.Settle(t.Context(), 1) == nil {
		t.Error("it passed in silence")
	}
}
