package grpclimit_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/grpclimit"
	"github.com/weir-go/weir/internal/testshed"
	"github.com/weir-go/weir/rules"
	"github.com/weir-go/weir/shed"
)

func callThrough(ctx context.Context, i *grpclimit.Interceptor, method string, handle func(context.Context) error) error {
	handler := func(ctx context.Context, request any) (any, error) { return request, handle(ctx) }
	_, err := i.Unary(ctx, nil, &grpc.UnaryServerInfo{FullMethod: method}, handler)
	return err
}

func succeed(context.Context) error { return nil }

func TestAShedCallIsUnavailableAndFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, _ := weir.New(weir.NewMemory(), "api", weir.SlidingWindow(1, time.Hour))
		i := grpclimit.New(api, rules.Shed())
		i.Shedder = testshed.Full(t)
		got := status.Convert(callThrough(testshed.Impatient(t), i, "/a.B/C", succeed))
		if got.Code() != codes.Unavailable || got.Details()[0].(*errdetails.RetryInfo).RetryDelay.AsDuration() != time.Second {
			t.Errorf("got %v", got.Proto())
		}
		if err := callThrough(t.Context(), grpclimit.New(api), "/a.B/C", succeed); err != nil {
			t.Errorf("the call was charged: %v", err)
		}
		if err := callThrough(testshed.Impatient(t), grpclimit.Shed(i.Shedder), "/grpc.health.v1.Health/Check", succeed); err != nil {
			t.Errorf("a health check got %v", err)
		}
	})
}

func TestShedKeepsTheDecisionAndAddsThePriority(t *testing.T) {
	api, _ := weir.New(weir.NewMemory(), "api", weir.SlidingWindow(1, time.Hour))
	protect := grpclimit.Shed(shed.New())
	protect.Prioritize = func(context.Context, string) weir.Priority { return weir.PriorityHigh }
	handle := func(ctx context.Context) error {
		d, _ := grpclimit.Decision(ctx)
		if d.Name() != "api" || weir.PriorityOf(ctx) != weir.PriorityHigh || protect.Shedder.Stats().Running != 1 {
			return fmt.Errorf("the handler has %q and %v, and the shedder %+v", d.Name(), weir.PriorityOf(ctx), protect.Shedder.Stats())
		}
		return nil
	}
	inner := func(ctx context.Context) error { return callThrough(ctx, protect, "/a.B/C", handle) }
	if err := callThrough(t.Context(), grpclimit.New(api), "/a.B/C", inner); err != nil {
		t.Fatal(err)
	}
}

// slowStream has a client that takes a minute over each message.
type slowStream struct{ grpc.ServerStream }

func (slowStream) Context() context.Context { return context.Background() }
func (s slowStream) SendMsg(m any) error    { return s.RecvMsg(m) }

func (slowStream) RecvMsg(any) error {
	time.Sleep(time.Minute)
	return nil
}

func TestHowLongAStreamHoldsItsPlace(t *testing.T) {
	for want, handle := range map[time.Duration]func(grpc.ServerStream) error{
		0:                      func(s grpc.ServerStream) error { return s.SendMsg(nil) },
		10 * time.Millisecond:  func(s grpc.ServerStream) error { return s.RecvMsg(nil) },
		250 * time.Millisecond: func(grpc.ServerStream) error { return slowStream{}.RecvMsg(nil) },
	} {
		synctest.Test(t, func(t *testing.T) {
			s := shed.New()
			handler := func(_ any, stream grpc.ServerStream) error { return handle(stream) }
			go grpclimit.Shed(s).Stream(nil, slowStream{}, new(grpc.StreamServerInfo), handler) //nolint:errcheck // only its place matters
			var held time.Duration
			synctest.Wait()
			for s.Stats().Running > 0 {
				time.Sleep(time.Millisecond)
				held += time.Millisecond
				synctest.Wait()
			}
			if held != want {
				t.Errorf("it held its place for %v, want %v", held, want)
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestOpenStreamsDoNotFillTheShedder(t *testing.T) {
	conn, _ := dialLimited(t, "shed:")
	s := service{TestServiceClient: testpb.NewTestServiceClient(conn), t: t}
	for range 3 * shed.New().Stats().Limit {
		s.open(1)
	}
	got := s.call("", codes.OK)
	if got.Code() != codes.OK {
		t.Errorf("got %v", got.Err())
	}
}
