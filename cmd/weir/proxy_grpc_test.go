package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir-go/weir/internal/testenv"
)

// mirror is a gRPC service that sends back what it is given.
type mirror struct {
	testpb.UnimplementedTestServiceServer
}

func (mirror) UnaryCall(ctx context.Context, r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	_, hasDeadline := ctx.Deadline()
	_ = grpc.SetTrailer(ctx, metadata.MD{"note": metadata.ValueFromIncomingContext(ctx, "note"), "deadline": {fmt.Sprint(hasDeadline)}})
	if r.ResponseStatus != nil {
		return nil, status.Error(codes.Code(r.ResponseStatus.Code), r.ResponseStatus.Message)
	}
	return &testpb.SimpleResponse{Payload: r.Payload}, nil
}

func (mirror) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	for {
		r, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if r.ResponseStatus != nil {
			return status.Error(codes.Code(r.ResponseStatus.Code), r.ResponseStatus.Message)
		}
		if err := stream.Send(&testpb.StreamingOutputCallResponse{Payload: r.Payload}); err != nil {
			return err
		}
	}
}

func startMirror(t *testing.T, security credentials.TransportCredentials) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.Creds(security))
	testpb.RegisterTestServiceServer(server, mirror{})
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func dialMirror(t *testing.T, addr string, security credentials.TransportCredentials) testpb.TestServiceClient {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(security))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return testpb.NewTestServiceClient(conn)
}

// converse makes calls of each kind, and returns what came of them.
func converse(t *testing.T, client testpb.TestServiceClient) string {
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), "note", "a", "note", "b"), 40*time.Second)
	defer cancel()
	var saw strings.Builder
	failure := &testpb.EchoStatus{Code: int32(codes.NotFound), Message: "né 100%"}
	for _, size := range []int{0, 100, 1 << 20} {
		for _, outcome := range []*testpb.EchoStatus{nil, failure} {
			var trailer metadata.MD
			sent := &testpb.Payload{Body: payload{size: size}.bytes()}
			reply, err := client.UnaryCall(ctx, &testpb.SimpleRequest{Payload: sent, ResponseStatus: outcome}, grpc.Trailer(&trailer))
			fmt.Fprintln(&saw, len(reply.GetPayload().GetBody()), err, trailer["note"], trailer["deadline"])

			stream, err := client.FullDuplexCall(ctx)
			if err != nil {
				t.Fatal(err)
			}
			for range 3 {
				_ = stream.Send(&testpb.StreamingOutputCallRequest{Payload: sent}) // a failure shows in Recv
				reply, err := stream.Recv()
				fmt.Fprintln(&saw, len(reply.GetPayload().GetBody()), err)
			}
			if outcome == nil {
				_ = stream.CloseSend()
			} else {
				_ = stream.Send(&testpb.StreamingOutputCallRequest{ResponseStatus: outcome}) // the server ends it first
			}
			_, err = stream.Recv()
			fmt.Fprintln(&saw, err)
		}
	}
	return saw.String()
}

func TestTheProxyChangesNothingInGRPC(t *testing.T) {
	t.Parallel()
	for scheme, certificate := range map[string]*testenv.Certificate{"http://": nil, "https://": new(testenv.NewCertificate(t))} {
		security := insecure.NewCredentials()
		if certificate != nil {
			security = credentials.NewTLS(certificate.ClientConfig())
		}
		upstream := startMirror(t, security)
		p := startProxy(t, scheme+upstream, certificate, "--limit", "12/h", "--shed")
		client := dialMirror(t, p.addr, security)
		direct := converse(t, dialMirror(t, upstream, security))
		answer{t, direct}.has("1048576 <nil> [a b] [true]", "NotFound desc = né 100%", "EOF")
		if proxied := converse(t, client); proxied != direct {
			t.Errorf("directly:\n%s\nthrough the proxy:\n%s", direct, proxied)
		}

		var trailer metadata.MD
		_, err := client.UnaryCall(t.Context(), new(testpb.SimpleRequest), grpc.Trailer(&trailer))
		refusal := status.Convert(err)
		if refusal.Code() != codes.ResourceExhausted || refusal.Message() != "the limit is 12/h" || len(trailer["grpc-retry-pushback-ms"]) != 1 {
			t.Fatalf("the refusal is %v, with %v", err, trailer)
		}
		if wait := refusal.Details()[0].(*errdetails.RetryInfo).RetryDelay.AsDuration(); wait < 58*time.Minute {
			t.Errorf("the wait is %v", wait)
		}
	}
}
