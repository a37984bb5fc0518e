// Package grpclimit is gRPC server interceptors for package weir.
//
// A refused call fails with RESOURCE_EXHAUSTED. The true wait is in a RetryInfo
// detail, and in the grpc-retry-pushback-ms trailer that gRPC's own retries obey.
// A stream is charged once, when it opens, and holds a place in flight until it ends.
//
// A call that is shed fails with UNAVAILABLE, and has its wait in the same places. See [Shed].
//
// A rule that counts by status sees the HTTP status that google.rpc.Code gives for a call's
// code, such as 401 for UNAUTHENTICATED.
package grpclimit

import (
	"context"
	"errors"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/internal/grpcstatus"
	"github.com/weir-go/weir/internal/request"
	"github.com/weir-go/weir/rules"
	"github.com/weir-go/weir/shed"
)

// Interceptor limits calls. Pass its Unary and Stream methods to the server.
type Interceptor struct {
	// User, if set, says who made a call, for rules whose key is user.
	User func(ctx context.Context) string

	// Shedder is used while the rules have a shed section. Before the first call, you may replace it
	// with one that you share.
	Shedder *shed.Shedder
	// FairBy, if set, names a call's tenant, in place of the rules' fair_by.
	FairBy func(ctx context.Context, fullMethod string) string
	// Prioritize, if set, gives a call its priority, in place of its context's or the rules' priorities.
	Prioritize func(ctx context.Context, fullMethod string) weir.Priority

	onlySheds    bool
	addClaims    func(ctx context.Context, t *admit.Ticket, c call)
	sparesHealth bool
	warnings     admit.Warnings
}

// call is what is known of a call before its handler runs.
type call struct {
	fullMethod string
	request    proto.Message // nil for a stream, and with a codec other than protobuf
}

var gate = admit.Gate{Holds: true, OnDecision: admit.LogShadows, OnError: admit.LogError}

// New limits each client address. Options such as [rules.TrustProxies] apply. Health checks
// are not limited: a server whose checks are refused is taken for dead.
func New(limiter *weir.Limiter, options ...rules.Option) *Interceptor {
	i := FromRules(rules.FromLimiter(limiter, options...))
	i.sparesHealth = true
	return i
}

// FromRules applies a rule set. Rules see a POST to /package.Service/Method, with
// the metadata as its headers and the authority as its host. While the set has a shed section,
// it also sheds, as [Shed] does.
func FromRules(source rules.Source) *Interceptor {
	i := &Interceptor{Shedder: shed.New()}
	i.addClaims = func(ctx context.Context, t *admit.Ticket, c call) {
		set := source.Current()
		described := rules.Request{
			Method: http.MethodPost,
			Host:   authority(ctx),
			Target: c.fullMethod,
			Peer:   peerAddress(ctx),
			Header: incomingMetadata{ctx},
			User:   i.user(ctx),
		}
		if set.Sheds() && !request.IsHealthCheck(c.fullMethod) {
			i.shedByRules(ctx, t, set, described)
		}
		if set.ReadsBodies() && c.request != nil {
			described.Body = requestMessage{c.request.ProtoReflect()}
		}
		t.Match(set, described)
		if set.ReadsBodies() && c.request == nil {
			i.warnings.WarnEach(t.Claims, set.ReadsBodyFor,
				"a key can be read only from the protobuf request of a unary call, so the client's address stands in")
		}
	}
	return i
}

// FromFunc charges the claims that a function makes of each call, all or nothing.
// A call with none is not limited.
func FromFunc(claims func(ctx context.Context, fullMethod string) []weir.Claim) *Interceptor {
	addClaims := func(ctx context.Context, t *admit.Ticket, c call) {
		t.Claims = append(t.Claims, claims(ctx, c.fullMethod)...)
	}
	return &Interceptor{addClaims: addClaims}
}

func (i *Interceptor) user(ctx context.Context) string {
	if i.User == nil {
		return ""
	}
	return i.User(ctx)
}

func authority(ctx context.Context) string {
	values := metadata.ValueFromIncomingContext(ctx, ":authority")
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

func peerAddress(ctx context.Context) string {
	caller, ok := peer.FromContext(ctx)
	if !ok || caller.Addr == nil {
		return ""
	}
	return caller.Addr.String()
}

type incomingMetadata struct{ ctx context.Context }

func (m incomingMetadata) Values(name string) []string {
	return metadata.ValueFromIncomingContext(m.ctx, name)
}

// Unary is a [grpc.UnaryServerInterceptor].
func (i *Interceptor) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	ticket := gate.Open(ctx)
	defer ticket.Close()
	message, _ := request.(proto.Message)
	if err := i.decide(ctx, ticket, call{fullMethod: info.FullMethod, request: message}); err != nil {
		return nil, err
	}
	if ticket.Work() != nil {
		handler = followUnary(handler, ticket.Work())
	}
	if !ticket.NeedsResponse() {
		return handler(i.handlerContext(ctx, ticket), request)
	}
	w := newWatcher(ticket, &i.warnings)
	defer w.finish()
	response, err := handler(w.ctx, request)
	if err == nil {
		w.noteMessage(response)
	}
	w.noteEnd(err)
	return response, err
}

// Stream is a [grpc.StreamServerInterceptor].
func (i *Interceptor) Stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	ticket := gate.Open(stream.Context())
	defer ticket.Close()
	if err := i.decide(stream.Context(), ticket, call{fullMethod: info.FullMethod}); err != nil {
		return err
	}
	if ticket.Work() != nil {
		handler = followStream(handler, ticket.Work())
	}
	if !ticket.NeedsResponse() {
		return handler(server, admittedStream{stream, i.handlerContext(stream.Context(), ticket)})
	}
	w := newWatcher(ticket, &i.warnings)
	defer w.finish()
	err := handler(server, watchedStream{admittedStream{stream, w.ctx}, w})
	w.noteEnd(err)
	return err
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }

// decide returns the status of a call that may not go ahead.
func (i *Interceptor) decide(ctx context.Context, ticket *admit.Ticket, c call) error {
	isSpared := i.sparesHealth && request.IsHealthCheck(c.fullMethod)
	if !isSpared {
		i.addClaims(ctx, ticket, c)
	}
	err := ticket.Decide()
	if ticket.Queued() {
		err = ticket.AwaitTurn()
	}
	if ticket.NeedsShedder() {
		err = ticket.AwaitShedder()
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case errors.Is(err, shed.ErrOverloaded):
		return turnAway(ctx, grpcstatus.Overloaded())
	case err != nil:
		return status.Error(codes.Unavailable, "the rate limit could not be decided")
	case !ticket.Decision.Allowed:
		return turnAway(ctx, grpcstatus.Refusal(ticket.Decision))
	}
	return nil
}

// turnAway sends trailers alone: headers would commit the call, and stop a retry.
func turnAway(ctx context.Context, answer grpcstatus.Answer) error {
	_ = grpc.SetTrailer(ctx, metadata.Pairs(grpcstatus.PushbackKey, answer.Pushback)) // fails only outside a call
	return answer.Status.Err()
}

// Decision is the decision that let a call through.
func Decision(ctx context.Context) (weir.Decision, bool) {
	ticket := admit.From(ctx)
	if ticket == nil {
		return weir.Decision{}, false
	}
	return ticket.Decision, true
}

// Settle corrects what a call was charged, once its handler knows the actual cost.
// It applies to the limiters or rules with the given names or, with none, to all.
// A name that is not one of them is an error.
func Settle(ctx context.Context, actual int64, names ...string) error {
	if admit.From(ctx) == nil {
		return errors.New("grpclimit: the call has no decision to settle; give the server the interceptors, and pass the handler's context")
	}
	return admit.Settle(ctx, actual, names)
}
