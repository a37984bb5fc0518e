// Package httplimit is net/http middleware for package weir.
//
// An allowed request goes on with the RateLimit and RateLimit-Policy headers set,
// after any delay from a leaky bucket. A refused one gets 429, the true Retry-After
// and a problem+json body. The ResponseWriter is passed on as it is, so streaming
// and WebSockets work as before.
//
// Middleware has the form func(http.Handler) http.Handler, which is what chi's Use
// and echo's WrapMiddleware take.
package httplimit

import (
	"context"
	"errors"
	"net/http"
	"net/netip"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/gate"
	"github.com/weir-go/weir/rules"
)

// Option configures the middleware.
type Option func(*middleware)

type middleware struct {
	claims   func(claims []weir.Claim, r *http.Request) []weir.Claim
	headers  Headers
	refuse   func(http.ResponseWriter, *http.Request, weir.Decision)
	fail     func(http.ResponseWriter, *http.Request, error)
	describe func(*http.Request) rules.Request
	observe  gate.Observer
	source   rules.Source   // for New and FromFunc, a set that is made of the settings
	settings []rules.Option // what a rule file would say

	hasRules, inContext bool
}

// InContext lets handlers call [Decision] and [Settle]. It has to copy each request,
// which costs about as much as the rest of the middleware.
func InContext() Option { return func(m *middleware) { m.inContext = true } }

// WithHeaders chooses the quota headers. The default is [IETF].
func WithHeaders(h Headers) Option { return func(m *middleware) { m.headers = h } }

// OnRefusal replaces [Refuse]. The quota headers and Retry-After are already set.
func OnRefusal(refuse func(http.ResponseWriter, *http.Request, weir.Decision)) Option {
	return func(m *middleware) { m.refuse = refuse }
}

// OnError replaces the 503 that answers when there is no decision, as with a wrong
// Redis password. An outage is not an error: the store's policy decides.
func OnError(fail func(http.ResponseWriter, *http.Request, error)) Option {
	return func(m *middleware) { m.fail = fail }
}

// OnDecision is called with every decision and each claim's own, for metrics or
// logs. It replaces the default, which logs what shadow rules would refuse. It must
// not keep the slices. Keys may be secrets: see [rules.Rule.ShowKey].
func OnDecision(observe func(ctx context.Context, claims []weir.Claim, each []weir.Decision, all weir.Decision)) Option {
	return func(m *middleware) { m.observe = observe }
}

// WithDescription replaces [Describe] for [FromRules], such as to fill in the user
// that your own middleware has authenticated.
func WithDescription(describe func(*http.Request) rules.Request) Option {
	return func(m *middleware) { m.describe = describe }
}

// TrustProxies names, for [New], the proxies that are believed about the client.
// Rules have their own, so [FromRules] panics if it is given this.
func TrustProxies(proxies ...netip.Prefix) Option { return withSetting(rules.TrustProxies(proxies...)) }

// ClientHeader names, for [New], the header in which trusted proxies name the client, in
// place of X-Forwarded-For. Rules have their own, so [FromRules] panics if it is given this.
func ClientHeader(name string) Option { return withSetting(rules.ClientHeader(name)) }

// AllowOrigins names the web pages that may read a refusal, such as https://app.example.com,
// or "*" for any. It is not needed inside CORS middleware. Rules have their own, so
// [FromRules] panics if it is given this.
func AllowOrigins(origins ...string) Option { return withSetting(rules.AllowOrigins(origins...)) }

func withSetting(setting rules.Option) Option {
	return func(m *middleware) { m.settings = append(m.settings, setting) }
}

func configure(options []Option) *middleware {
	m := &middleware{headers: IETF, refuse: Refuse, fail: unavailable, describe: Describe}
	for _, option := range options {
		option(m)
	}
	return m
}

// New limits each client address, with IPv6 grouped by /56.
func New(limiter *weir.Limiter, options ...Option) func(http.Handler) http.Handler {
	m := configure(options)
	set := rules.FromLimiter(limiter, m.settings...)
	m.source = set
	m.hasRules = true
	m.claims = func(claims []weir.Claim, r *http.Request) []weir.Claim {
		return append(claims, limiter.Claim(set.Client(r.RemoteAddr, header(r.Header)), 1))
	}
	return m.wrap
}

// FromRules applies a rule set, or a watched rule file.
func FromRules(source rules.Source, options ...Option) func(http.Handler) http.Handler {
	m := configure(options)
	if m.settings != nil {
		panic("httplimit: TrustProxies, ClientHeader and AllowOrigins are for New; say the same in the rule file, or load it with the options of package rules")
	}
	m.source = source
	m.hasRules = true
	m.claims = func(claims []weir.Claim, r *http.Request) []weir.Claim {
		request := m.describe(r)
		return source.Current().Claims(claims, &request)
	}
	return m.wrap
}

// FromFunc charges the claims that a function makes of each request, all or
// nothing. A request with none is not limited.
func FromFunc(claims func(*http.Request) []weir.Claim, options ...Option) func(http.Handler) http.Handler {
	m := configure(options)
	m.source = rules.Empty(m.settings...)
	m.claims = func(room []weir.Claim, r *http.Request) []weir.Claim { return append(room, claims(r)...) }
	return m.wrap
}

// Describe is a request as rules see it. The path is the one that the client sent,
// whatever a router has stripped from it since. The user is the name in HTTP basic
// authentication, which is not checked.
func Describe(r *http.Request) rules.Request {
	request := rules.Request{Method: r.Method, Host: r.Host, Target: r.RequestURI, Peer: r.RemoteAddr, Header: header(r.Header)}
	if request.Target == "" {
		request.Target = r.URL.RequestURI()
	}
	if r.Header["Authorization"] != nil {
		request.User, _, _ = r.BasicAuth()
	}
	return request
}

// header skips making a name canonical, as rules have done that.
type header http.Header

func (h header) Values(name string) []string { return h[name] }

func (m *middleware) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := gate.Begin(r.Context())
		inner, passes := m.decide(w, r, p)
		if passes && m.inContext {
			if m.hasRules {
				p.Rules = m.source.Current()
			}
			inner = inner.WithContext(p)
		} else {
			p.End()
		}
		if !passes {
			return
		}
		next.ServeHTTP(w, inner)
		// The handler may have seen a copy. Middleware further out reads the route that a
		// ServeMux chose, and the server removes the temporary files of a form.
		if inner.Pattern != r.Pattern || inner.MultipartForm != r.MultipartForm {
			r.Pattern = inner.Pattern
			r.MultipartForm = inner.MultipartForm
		}
	})
}

// decide answers the request itself unless it passes. It returns the request for the handler.
func (m *middleware) decide(w http.ResponseWriter, r *http.Request, p *gate.Passage) (_ *http.Request, passes bool) {
	p.Claims = m.claims(p.Claims, r)
	err := p.Ask()
	if err == nil {
		r, err = m.awaitTurn(r, p)
	}
	switch {
	case errors.Is(err, weir.ErrTwoQueues): // such as by a path with two readings
		problem{Status: http.StatusBadRequest, Detail: "The request meets two queues, and can wait in only one."}.write(w)
		return r, false
	case err != nil:
		shareRefusal(w.Header(), r, m.source.Current())
		m.fail(w, r, err)
		return r, false
	}
	m.headers.set(w.Header(), &p.Decision)
	if !p.Decision.Allowed {
		m.sendRefusal(w, r, p.Decision)
	}
	return r, p.Decision.Allowed
}

func (m *middleware) awaitTurn(r *http.Request, p *gate.Passage) (*http.Request, error) {
	if p.Decision.Delay == 0 || !needsReadAhead(r) {
		return r, p.AwaitTurn(m.observe)
	}
	body := startReadAhead(r)
	defer body.stop()
	return body.copy, p.AwaitTurn(m.observe)
}

func (m *middleware) sendRefusal(w http.ResponseWriter, r *http.Request, d weir.Decision) {
	set := m.source.Current()
	shareRefusal(w.Header(), r, set)
	if isListedPreflight(r, set) {
		approvePreflight(w, r)
		return
	}
	m.refuse(w, r, d)
}

// Decision is the decision that let a request through. It needs [InContext].
func Decision(r *http.Request) (weir.Decision, bool) { return gate.Decision(r.Context()) }

// Settle corrects what a request was charged, once its handler knows the actual
// cost. It applies to the limiters or rules with the given names or, with none, to
// all. A name that is not one of them is an error. It needs [InContext].
func Settle(r *http.Request, actual int64, names ...string) error {
	if _, ok := Decision(r); !ok {
		return errors.New("httplimit: the request has no decision to settle; make the middleware with httplimit.InContext()")
	}
	return gate.Settle(r.Context(), actual, names)
}
