// Package grpclimit is gRPC server interceptors for package weir.
//
// A refused call fails with RESOURCE_EXHAUSTED. The true wait is in a RetryInfo
// detail, and in the grpc-retry-pushback-ms trailer that gRPC's own retries obey.
// A stream is charged once, when it opens.
package grpclimit

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/gate"
	"github.com/weir-go/weir/internal/grpcstatus"
	"github.com/weir-go/weir/rules"
)

// Interceptor limits calls. Pass its Unary and Stream methods to the server.
type Interceptor struct {
	// User, if set, says who made a call, for rules whose key is user.
	User func(ctx context.Context) string

	claims       func(ctx context.Context, claims []weir.Claim, method string) []weir.Claim
	source       rules.Source // nil for FromFunc
	sparesHealth bool
}

// New limits each client address. Options such as [rules.TrustProxies] apply. Health checks
// are not limited: a server whose checks are refused is taken for dead.
func New(limiter *weir.Limiter, options ...rules.Option) *Interceptor {
	i := FromRules(rules.FromLimiter(limiter, options...))
	i.sparesHealth = true
	return i
}

// FromRules applies a rule set. Rules see a POST to /package.Service/Method, with
// the metadata as its headers and the authority as its host.
func FromRules(source rules.Source) *Interceptor {
	i := &Interceptor{source: source}
	i.claims = func(ctx context.Context, claims []weir.Claim, method string) []weir.Claim {
		r := rules.Request{Method: "POST", Target: method, Header: incoming{ctx}}
		if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
			r.Peer = p.Addr.String()
		}
		if authority := r.Header.Values(":authority"); len(authority) > 0 {
			r.Host = authority[0]
		}
		if i.User != nil {
			r.User = i.User(ctx)
		}
		return source.Current().Claims(claims, &r)
	}
	return i
}

// FromFunc charges the claims that a function makes of each call, all or nothing.
// A call with none is not limited.
func FromFunc(claims func(ctx context.Context, fullMethod string) []weir.Claim) *Interceptor {
	return &Interceptor{claims: func(ctx context.Context, room []weir.Claim, method string) []weir.Claim {
		return append(room, claims(ctx, method)...)
	}}
}

type incoming struct{ ctx context.Context }

func (i incoming) Values(name string) []string { return metadata.ValueFromIncomingContext(i.ctx, name) }

// Unary is a [grpc.UnaryServerInterceptor].
func (i *Interceptor) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	ctx, err := i.pass(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	return handler(ctx, request)
}

// Stream is a [grpc.StreamServerInterceptor].
func (i *Interceptor) Stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	ctx, err := i.pass(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	return handler(server, passedStream{stream, ctx})
}

type passedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s passedStream) Context() context.Context { return s.ctx }

func (i *Interceptor) pass(ctx context.Context, method string) (context.Context, error) {
	p := gate.Begin(ctx)
	if i.source != nil {
		p.Rules = i.source.Current()
	}
	if !i.sparesHealth || !grpcstatus.IsHealthCheck(method) {
		p.Claims = i.claims(ctx, p.Claims, method)
	}
	err := p.Ask()
	if err == nil {
		err = p.AwaitTurn(nil)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	case err != nil:
		return nil, status.Error(codes.Unavailable, "the rate limit could not be decided")
	case !p.Decision.Allowed:
		return nil, refuse(ctx, p.Decision)
	}
	return p, nil
}

// refuse sends trailers alone: headers would commit the call, and stop a retry.
func refuse(ctx context.Context, d weir.Decision) error {
	_ = grpc.SetTrailer(ctx, metadata.Pairs(grpcstatus.PushbackKey, grpcstatus.Pushback(d))) // fails only outside a call
	return grpcstatus.Refusal(d).Err()
}

// Decision is the decision that let a call through.
func Decision(ctx context.Context) (weir.Decision, bool) { return gate.Decision(ctx) }

// Settle corrects what a call was charged, once its handler knows the actual cost.
// It applies to the limiters or rules with the given names or, with none, to all.
// A name that is not one of them is an error.
func Settle(ctx context.Context, actual int64, names ...string) error {
	if _, ok := Decision(ctx); !ok {
		return errors.New("grpclimit: the call has no decision to settle; give the server the interceptors, and pass the handler's context")
	}
	return gate.Settle(ctx, actual, names)
}
