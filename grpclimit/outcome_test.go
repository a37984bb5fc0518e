package grpclimit_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir-go/weir"
)

// echo answers with the status and the payload that it is sent.
type echo struct {
	testpb.UnimplementedTestServiceServer
}

func (echo) UnaryCall(ctx context.Context, r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	_ = grpc.SetHeader(ctx, metadata.Pairs("x-in", "3"))
	_ = grpc.SetTrailer(ctx, metadata.Pairs("x-out", "4"))
	return &testpb.SimpleResponse{Payload: r.Payload, Username: "12"}, status.Error(codes.Code(r.ResponseStatus.GetCode()), "")
}

func (echo) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	for {
		r, err := stream.Recv()
		if err != nil {
			return nil //nolint:nilerr // the client has finished
		}
		_ = stream.Send(&testpb.StreamingOutputCallResponse{Payload: r.Payload})
	}
}

// service is echo behind one rule.
type service struct {
	testpb.TestServiceClient
	t       *testing.T
	limiter *weir.Limiter
}

func newService(t *testing.T, fields string) service {
	conn, set := dialLimited(t, "rules: [{name: a, "+fields+"}]")
	return service{testpb.NewTestServiceClient(conn), t, set.Rules()[0].Limiter}
}

func (s service) call(body string, code codes.Code) *status.Status {
	request := &testpb.SimpleRequest{Payload: &testpb.Payload{Body: []byte(body)}, ResponseStatus: &testpb.EchoStatus{Code: int32(code)}}
	_, err := s.UnaryCall(s.t.Context(), request)
	return status.Convert(err)
}

// open returns a stream that has had each number echoed, as its payload's type.
func (s service) open(numbers ...testpb.PayloadType) (end func()) {
	stream, err := s.FullDuplexCall(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	for _, number := range numbers {
		_ = stream.Send(&testpb.StreamingOutputCallRequest{Payload: &testpb.Payload{Type: number}})
		if _, err := stream.Recv(); err != nil {
			s.t.Fatal(err)
		}
	}
	return func() {
		_ = stream.CloseSend()
		_, _ = stream.Recv()
	}
}

func (s service) hasLeft(want int64) {
	s.t.Helper()
	if d, _ := s.limiter.Peek(s.t.Context(), "127.0.0.1", 0); d.Remaining != want {
		s.t.Errorf("the client has %d left, want %d", d.Remaining, want)
	}
}

func TestCodesCountAsTheirHTTPStatuses(t *testing.T) {
	s := newService(t, `key: "json:payload.body", limits: 2/h, count: [401, 403], ban: 2h`)
	for _, code := range []codes.Code{codes.OK, codes.Unauthenticated, codes.NotFound, codes.OK, codes.PermissionDenied} {
		if got := s.call(" Ann", code); got.Code() != code {
			t.Fatalf("got %v, want %v", got, code)
		}
	}
	if got := s.call("ann", codes.OK); got.Code() != codes.ResourceExhausted || got.Message() != `the client is banned under "a"` {
		t.Errorf("got %v", got)
	}
	if got := s.call("bob", codes.OK); got.Code() != codes.OK {
		t.Errorf("got %v", got)
	}
}

func TestSettlingFromACall(t *testing.T) {
	for source, cost := range map[string]int64{"header:X-In+X-Out": 7, "bytes": 11, "json:username": 12, "json:absent": 50} {
		s := newService(t, `limits: 100/h, cost: 50, settle: "`+source+`"`)
		s.call("abc", codes.OK)
		s.hasLeft(100 - cost)
	}
	s := newService(t, `limits: 100/h, cost: 50, settle: "json:payload.type"`)
	s.open(5, 8, 0)()
	s.hasLeft(92)
}

func TestAStreamHoldsItsPlace(t *testing.T) {
	s := newService(t, "limits: 1 in-flight")
	end := s.open(0)
	if got := s.call("", codes.OK); got.Code() != codes.ResourceExhausted {
		t.Errorf("got %v", got)
	}
	end()
	s.hasLeft(1)
}

func TestAKeyThatAStreamLacksIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	s := newService(t, `key: "json:payload.body", limits: 9/h`)
	s.open(0)()
	s.open(0)()
	s.hasLeft(7)
	if strings.Count(log.String(), `address stands in" rule=a`) != 1 {
		t.Errorf("the log is %q", &log)
	}
}
