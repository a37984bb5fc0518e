// Package server is weir serve and weir proxy: the JSON API, forward auth, the
// reverse proxy, and the admin page with its metrics.
package server

import (
	"context"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/rules"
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
