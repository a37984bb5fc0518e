package grpclimit

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/rules"
	"github.com/weir-go/weir/shed"
)

// Shed keeps a server from being overloaded, with no limit to choose. Each client address gets a
// fair share, and a call has the priority of its context; the fields FairBy and Prioritize change
// that. Options such as [rules.TrustProxies] apply. Health checks are never shed.
//
// To limit as well, give [rules.Shed] to [New], or a shed section to [FromRules].
func Shed(s *shed.Shedder, options ...rules.Option) *Interceptor {
	i := FromRules(rules.Empty(append([]rules.Option{rules.Shed()}, options...)...))
	i.Shedder = s
	i.onlySheds = true
	return i
}

func (i *Interceptor) shedByRules(ctx context.Context, t *admit.Ticket, set *rules.Set, described rules.Request) {
	class, isSubject := set.Classify(described, weir.PriorityOf(ctx))
	if !isSubject {
		return
	}
	if i.FairBy != nil {
		class.Tenant = i.FairBy(ctx, described.Target)
	}
	if i.Prioritize != nil {
		class.Priority = i.Prioritize(ctx, described.Target)
	}
	t.Shed(admit.Shedding{Shedder: i.Shedder, Yields: true}, class)
}

// handlerContext leaves out a ticket that can have no claims, as that would hide the decision of
// an interceptor further out.
func (i *Interceptor) handlerContext(ctx context.Context, t *admit.Ticket) context.Context {
	switch {
	case !i.onlySheds:
		return t.Context()
	case t.Work() != nil:
		return t.Work().Context()
	}
	return ctx
}

// followUnary returns a handler that ends the work when it returns.
func followUnary(handler grpc.UnaryHandler, work *admit.Work) grpc.UnaryHandler {
	return func(ctx context.Context, request any) (any, error) {
		response, err := handler(ctx, request)
		work.End(statusOf(ctx, err))
		return response, err
	}
}

// followStream returns a handler that ends the work when it first sends, or else when it returns.
func followStream(handler grpc.StreamHandler, work *admit.Work) grpc.StreamHandler {
	return func(server any, stream grpc.ServerStream) error {
		work.LimitSilence()
		err := handler(server, followedStream{stream, work})
		work.End(statusOf(stream.Context(), err))
		return err
	}
}

type followedStream struct {
	grpc.ServerStream
	work *admit.Work
}

func (s followedStream) SendHeader(header metadata.MD) error {
	s.work.End(statusOf(s.Context(), nil))
	return s.ServerStream.SendHeader(header)
}

func (s followedStream) SendMsg(message any) error {
	s.work.End(statusOf(s.Context(), nil))
	return s.ServerStream.SendMsg(message)
}

func (s followedStream) RecvMsg(message any) error {
	s.work.BeginClientWait()
	defer s.work.EndClientWait()
	return s.ServerStream.RecvMsg(message)
}
