// Package server is weir serve and weir proxy: the JSON API, forward auth, the
// reverse proxy, and the admin page with its metrics.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/rules"
)

const (
	// clientTimeout bounds reading a request, or only its head where bodies stream.
	clientTimeout = 10 * time.Second
	// stallTimeout is how long a client may take to read, or send, the next piece of a body.
	stallTimeout = time.Minute
	// stopTimeout is how long requests in progress may take after the order to stop.
	stopTimeout = 10 * time.Second
)

// Server decides by one source of rules.
type Server struct {
	store   weir.Store
	rules   rules.Source
	headers httplimit.Headers
	stats   *stats
	metrics *metrics
}

// New returns a server, which samples its rates until ctx ends.
func New(ctx context.Context, store weir.Store, source rules.Source, headers httplimit.Headers) *Server {
	s := &Server{store: store, rules: source, headers: headers, stats: newStats(source)}
	s.metrics = newMetrics(s)
	go s.stats.keepSampling(ctx)
	return s
}

// Decisions serves the JSON API and forward auth. The mux can take more routes.
func (s *Server) Decisions() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/check", s.endpoint(s.decider(weir.Enforce)))
	mux.Handle("POST /v1/peek", s.endpoint(s.decider(weir.Peek)))
	mux.Handle("POST /v1/charge", s.endpoint(s.decider(weir.Charge)))
	mux.Handle("POST /v1/settle", s.endpoint(s.settle))
	mux.Handle("/v1/auth", s.forwardAuth(httplimit.Refuse))
	mux.Handle("/v1/auth/nginx", s.forwardAuth(refuseForNginx))
	mux.HandleFunc("GET /healthz", healthy)
	mux.HandleFunc("/healthcheck", healthy) // as Envoy's service names it
	return mux
}

// healthy does not depend on Redis: without it the server still decides.
func healthy(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("OK")) }

// Service serves until its context ends, and then stops gracefully.
type Service func(ctx context.Context) error

// Run runs services until ctx ends or one fails.
func Run(ctx context.Context, services ...Service) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, service := range services {
		group.Go(func() error { return service(ctx) })
	}
	return group.Wait()
}

// HTTP is the service of a handler. With streaming, bodies may take any time.
func (l *Listener) HTTP(handler http.Handler, streaming bool) Service {
	s := &http.Server{
		Handler: l.guard(handler), TLSConfig: l.tls,
		ReadHeaderTimeout: clientTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 128 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	if !streaming {
		s.ReadTimeout = clientTimeout
	}
	return func(ctx context.Context) error {
		failed := make(chan error, 1)
		go func() {
			if l.tls != nil {
				failed <- s.ServeTLS(l, "", "")
			} else {
				failed <- s.Serve(l)
			}
		}()
		select {
		case err := <-failed:
			return err
		case <-ctx.Done():
		}
		patience, cancel := context.WithTimeout(context.Background(), stopTimeout)
		defer cancel()
		if err := s.Shutdown(patience); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		slog.Warn("cutting off the requests that have not finished", "listener", l.flag)
		return s.Close()
	}
}
