package server

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
)

// GRPC is the service of a gRPC server, with reflection, and with health under the
// given name as well as under none.
func (l *Listener) GRPC(name string, register func(*grpc.Server)) Service {
	// Standing workers keep the stacks that a goroutine for each call would have to grow.
	const workers = 128
	options := []grpc.ServerOption{grpc.MaxRecvMsgSize(MaxBody), grpc.ConnectionTimeout(clientTimeout), grpc.NumStreamWorkers(workers)}
	if l.tls != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(l.tls)))
	}
	if l.token != nil {
		options = append(options, grpc.UnaryInterceptor(l.guardCall), grpc.StreamInterceptor(l.guardStream))
	}
	s, state := grpc.NewServer(options...), health.NewServer()
	state.SetServingStatus(name, healthpb.HealthCheckResponse_SERVING)
	healthpb.RegisterHealthServer(s, state)
	reflection.Register(s)
	register(s)

	return func(ctx context.Context) error {
		failed := make(chan error, 1)
		go func() { failed <- s.Serve(l) }()
		select {
		case err := <-failed:
			return err
		case <-ctx.Done():
		}
		state.Shutdown()
		// Decisions take moments. What lasts longer is a stream that watches the health.
		defer time.AfterFunc(time.Second, s.Stop).Stop()
		s.GracefulStop()
		return nil
	}
}

func (l *Listener) checkCall(ctx context.Context, method string) error {
	if strings.HasPrefix(method, "/grpc.health.") || slices.ContainsFunc(metadata.ValueFromIncomingContext(ctx, "authorization"), l.admits) {
		return nil
	}
	return status.Error(codes.Unauthenticated, "the token is missing or wrong; send authorization: Bearer TOKEN")
}

func (l *Listener) guardCall(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if err := l.checkCall(ctx, info.FullMethod); err != nil {
		return nil, err
	}
	return handler(ctx, request)
}

func (l *Listener) guardStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if err := l.checkCall(stream.Context(), info.FullMethod); err != nil {
		return err
	}
	return handler(server, stream)
}
