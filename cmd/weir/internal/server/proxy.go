package server

import (
	"net/http"
	"net/url"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/proxy"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/internal/grpcstatus"
)

// Proxy limits requests, and passes those that are allowed to upstream.
func (s *Server) Proxy(upstream *url.URL) http.Handler {
	limit := s.middleware(httplimit.InContext(), httplimit.OnRefusal(refuseInKind))
	return limit(proxy.New(upstream, s.rules, s.headers))
}

// refuseInKind answers a gRPC call in gRPC, whose clients take a 429 for an outage.
func refuseInKind(w http.ResponseWriter, r *http.Request, d weir.Decision) {
	if grpcstatus.IsCall(r) {
		grpcstatus.Refuse(w, r, d)
		return
	}
	httplimit.Refuse(w, r, d)
}
