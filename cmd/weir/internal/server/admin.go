package server

import (
	_ "embed"
	"html/template"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/rules"
	"github.com/weir-go/weir/shed"
)

//go:embed admin.html
var pageSource string

var page = template.Must(template.New("admin").Funcs(template.FuncMap{"comma": humanize.Comma, "totalShed": totalShed}).Parse(pageSource))

// Admin serves the page, the metrics, looking up or resetting a key, and bans.
func (s *Server) Admin() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", healthy)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { s.showPage(w, pageData{}) })
	mux.HandleFunc("POST /{$}", s.submitPage)
	mux.Handle("POST /v1/lookup", s.usageEndpoint(false))
	mux.Handle("POST /v1/reset", s.usageEndpoint(true))
	mux.Handle("POST /v1/ban", s.banEndpoint(ban))
	mux.Handle("POST /v1/unban", s.banEndpoint(unban))
	mux.HandleFunc("GET /v1/bans", s.listBans)
	return mux
}

type pageData struct {
	Rules            []pageRule
	Degraded, Errors int64
	Stale, Problem   error
	Chosen           string
	Usage            *usage
	Shedding         *shed.Stats
}

type pageRule struct {
	*rules.Rule
	Outcomes [admit.CountedResults]figure
	Most     []frequentKey
}

// submitPage takes the key in the body, so that it stays out of the browser's history.
func (s *Server) submitPage(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, MaxBody)
	data := pageData{Chosen: r.PostFormValue("rule")}
	rule, err := s.rules.Current().Rule(data.Chosen)
	if err == nil {
		key := strings.SplitN(strings.TrimSpace(r.PostFormValue("key")), " ", len(rule.Key))
		data.Usage, err = s.lookUp(r.Context(), rule.Name, key, r.PostFormValue("action") == "reset")
	}
	data.Problem = err
	s.showPage(w, data)
}

func (s *Server) showPage(w http.ResponseWriter, data pageData) {
	data.Degraded = s.stats.Degraded.Load()
	data.Errors = s.stats.Errors.Load()
	data.Shedding = s.shedStats()
	data.Stale = s.rulesErr()
	for _, rule := range s.rules.Current().Rules() {
		row := pageRule{Rule: rule}
		row.Outcomes, row.Most = s.stats.recent(rule.Name)
		data.Rules = append(data.Rules, row)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'")
	_ = page.Execute(w, data) // the client may have gone
}
