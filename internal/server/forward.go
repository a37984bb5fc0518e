package server

import (
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/rules"
)

func isForwardAuth(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/v1/auth") }

func (s *Server) middleware(options ...httplimit.Option) func(http.Handler) http.Handler {
	return httplimit.FromRules(s.rules, append(options,
		httplimit.WithHeaders(s.headers), httplimit.OnDecision(s.stats.observe), httplimit.OnError(s.unavailable))...)
}

// forwardAuth answers a proxy that asks about a request. Nothing in the query of
// this request counts: Caddy passes the client's on.
func (s *Server) forwardAuth(refuse func(http.ResponseWriter, *http.Request, weir.Decision)) http.Handler {
	var warning sync.Once
	describe := func(r *http.Request) rules.Request {
		request := httplimit.Describe(r)
		if request.Target = last(r.Header["X-Forwarded-Uri"]); request.Target == "" {
			warning.Do(func() {
				slog.Warn("forward auth got no X-Forwarded-Uri, so no rule on a path can match; have the proxy send it")
			})
		}
		if method := last(r.Header["X-Forwarded-Method"]); method != "" {
			request.Method = method
		}
		if host := last(r.Header["X-Forwarded-Host"]); host != "" {
			request.Host = host
		}
		// Whoever may ask is the proxy, and the last hop is the peer that it saw.
		if lines := r.Header["X-Forwarded-For"]; len(lines) > 0 {
			line := &lines[len(lines)-1]
			i := strings.LastIndexByte(*line, ',')
			if request.Peer, *line = strings.TrimSpace((*line)[i+1:]), (*line)[:max(i, 0)]; i < 0 {
				r.Header["X-Forwarded-For"] = lines[:len(lines)-1]
			}
		}
		return request
	}
	return s.middleware(httplimit.WithDescription(describe), httplimit.OnRefusal(refuse))(http.HandlerFunc(allow))
}

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// allow sends no body, so that nginx can keep the connection.
func allow(http.ResponseWriter, *http.Request) {}

// refuseForNginx answers 403, because auth_request turns a 429 into a 500. The
// header tells it from an application's own 403, even where there is no Retry-After.
func refuseForNginx(w http.ResponseWriter, _ *http.Request, _ weir.Decision) {
	w.Header().Set("Weir-Refused", "1")
	w.WriteHeader(http.StatusForbidden)
}
