package server

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"html/template"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/rules"
)

//go:embed admin.html
var pageSource string

var page = template.Must(template.New("admin").Funcs(template.FuncMap{"comma": humanize.Comma}).Parse(pageSource))

// Admin serves the page, the metrics, and looking up or resetting a key.
func (s *Server) Admin() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", healthy)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { s.showPage(w, pageData{}) })
	mux.HandleFunc("POST /{$}", s.submitPage)
	for path, reset := range map[string]bool{"POST /v1/lookup": false, "POST /v1/reset": true} {
		mux.Handle(path, s.endpoint(func(w http.ResponseWriter, r *http.Request, c call) {
			if c.several {
				fail(w, http.StatusBadRequest, errors.New(`send one key, such as {"rule": "api", "key": "alice"}`))
			} else if usage, err := s.lookUp(r.Context(), c.wire[0].Rule, c.wire[0].Key, reset); err != nil {
				fail(w, http.StatusServiceUnavailable, err)
			} else {
				body, _ := json.Marshal(usage)
				reply(w, http.StatusOK, body)
			}
		}))
	}
	return mux
}

// usage is what a key has left of each limit, and how a request of cost 1 would fare.
type usage struct {
	Key    string    `json:"key"` // masked
	Reset  bool      `json:"reset"`
	Limits []Verdict `json:"limits"`
}

// lookUp takes an address both as a key's value and as the address that stands in
// for a key that was not sent, and shows the one that has less left.
func (s *Server) lookUp(ctx context.Context, name string, key []string, reset bool) (*usage, error) {
	rule, err := s.rules.Current().Rule(name)
	if err != nil {
		return nil, err
	}
	c, err := rule.ClaimFor(key, 1)
	if err != nil || c.Limiter == nil {
		return &usage{Limits: []Verdict{}}, err
	}
	claims := []weir.Claim{c}
	if p, err := rules.ParsePrefix(strings.Join(key, "")); err == nil {
		claims = append(claims, rule.ClaimByAddress(p.Addr(), 1))
	}
	least := int64(math.MaxInt64)
	for _, claim := range slices.DeleteFunc(claims, func(c weir.Claim) bool { return c.Limiter == nil }) {
		d, err := claim.Limiter.Peek(ctx, claim.Key, 1)
		if err == nil && reset {
			err = claim.Limiter.Reset(ctx, claim.Key)
		}
		if err != nil {
			return nil, err
		} else if d.Remaining < least {
			c, least = claim, d.Remaining
		}
	}
	u := &usage{Key: rule.ShowKey(c.Key), Reset: reset}
	if reset {
		slog.Info("reset a key", "rule", rule.Name, "key", u.Key)
	}
	for _, limit := range c.Limiter.Limits() {
		alone, err := weir.New(s.store, c.Limiter.Name(), limit)
		if err != nil {
			return nil, err
		}
		d, err := alone.Peek(ctx, c.Key, 1)
		if err != nil {
			return nil, err
		}
		u.Limits = append(u.Limits, Verdict{Decision: d})
	}
	return u, nil
}

type pageData struct {
	Rules            []pageRule
	Degraded, Errors int64
	Stale, Problem   error
	Chosen           string
	Usage            *usage
}

type pageRule struct {
	*rules.Rule
	Outcomes [outcomes]struct {
		Rate  float64
		Total int64
	}
	Most []refusedKey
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
	data.Degraded, data.Errors, data.Stale = s.stats.degraded.Load(), s.stats.errors.Load(), s.rulesErr()
	for _, rule := range s.rules.Current().Rules() {
		stats, row := s.stats.rule(rule.Name), pageRule{Rule: rule}
		var rates [outcomes]float64
		rates, row.Most = stats.recent()
		for o, total := range stats.now().counts {
			row.Outcomes[o].Rate, row.Outcomes[o].Total = rates[o], total
		}
		data.Rules = append(data.Rules, row)
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'")
	_ = page.Execute(w, data) // the client may have gone
}
