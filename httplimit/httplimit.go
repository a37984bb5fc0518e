// Package httplimit is net/http middleware for package weir.
//
// An allowed request goes on with the RateLimit and RateLimit-Policy headers set,
// after any delay from a leaky bucket. A refused one gets 429, the true Retry-After
// and a problem+json body. Under an in-flight limit, a request holds its place until
// its handler returns.
//
// [Shed] protects a handler from overload, with or without limits.
//
// The ResponseWriter is passed on as it is, unless a rule or a shedder needs to see the response.
// It then keeps its optional methods, so streaming, WebSockets and sendfile work as before.
//
// Middleware has the form func(http.Handler) http.Handler, which is what chi's Use
// and echo's WrapMiddleware take.
package httplimit

import (
	"errors"
	"net/http"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/internal/request"
	"github.com/weir-go/weir/shed"
)

// New limits each client address, with IPv6 grouped by /56.
func New(limiter *weir.Limiter, options ...Option) func(http.Handler) http.Handler {
	m := newMiddleware(options)
	header := m.proxies.HeaderName()
	m.addClaims = func(t *admit.Ticket, r *http.Request) *readAhead {
		forwarded := r.Header[header]
		if forwarded == nil {
			m.proxies.NoteAbsence(r.RemoteAddr, canonicalHeader(r.Header))
		}
		t.Add(limiter, m.proxies.Key(r.RemoteAddr, forwarded), 1)
		if m.shedding.Shedder != nil {
			m.shedByAddress(t, r)
		}
		return nil
	}
	return m.wrap
}

// Rules is what [FromRules] needs of a *rules.Set. This package does not import that one, so
// that a program without a rule file compiles no YAML.
type Rules interface {
	admit.Rules
	ListsOrigin(origin string) bool
	Sheds() bool
	Classify(r request.Request, fallback weir.Priority) (request.Class, bool)
	ReadsBodies() bool
	ReadsBodyFor(rule string) bool
}

// FromRules applies a rule file. The source is a rules.Source: the set from rules.Load, or the
// watcher from rules.Watch. While the rules have a shed section, it also sheds, as [Shed] does.
func FromRules[R Rules](source interface{ Current() R }, options ...Option) func(http.Handler) http.Handler {
	m := newMiddleware(options)
	if len(m.proxies.Trusted.List()) > 0 || m.proxies.Header != "" {
		panic("httplimit: TrustProxies and ClientHeader are for New; give the rules trusted_proxies, or load them with rules.TrustProxies")
	}
	m.logShadowsByDefault()
	if m.shedding.Shedder == nil {
		m.shedding.Shedder = shed.New()
	}
	m.rules = func() Rules { return source.Current() }
	m.addClaims = func(t *admit.Ticket, r *http.Request) *readAhead {
		rules := Rules(source.Current())
		if rules.Sheds() {
			m.shedByRules(t, rules, r)
		}
		if rules.ReadsBodies() && !m.gate.SeesNoResponse {
			return m.matchWithBody(t, rules, r)
		}
		t.Match(rules, m.describe(r))
		return nil
	}
	return m.wrap
}

// FromFunc charges the claims that a function makes of each request, all or
// nothing. A request with none is not limited.
func FromFunc(claims func(*http.Request) []weir.Claim, options ...Option) func(http.Handler) http.Handler {
	m := newMiddleware(options)
	m.logShadowsByDefault()
	m.addClaims = func(t *admit.Ticket, r *http.Request) *readAhead {
		t.Claims = append(t.Claims, claims(r)...)
		if m.shedding.Shedder != nil {
			m.shedByAddress(t, r)
		}
		return nil
	}
	return m.wrap
}

// Describe is a request as rules see it, which is a rules.Request. The path is the one that
// the client sent, whatever a router has stripped from it since. The user is the name in HTTP
// basic authentication, which is not checked.
func Describe(r *http.Request) request.Request {
	described := request.Request{Method: r.Method, Host: r.Host, Target: r.RequestURI, Peer: r.RemoteAddr, Header: canonicalHeader(r.Header)}
	if described.Target == "" {
		described.Target = r.URL.RequestURI()
	}
	if r.Header["Authorization"] != nil {
		described.User, _, _ = r.BasicAuth()
	}
	return described
}

// canonicalHeader skips making a name canonical, as rules have done that.
type canonicalHeader http.Header

func (h canonicalHeader) Values(name string) []string { return h[name] }

// Decision is the decision that let a request through. It needs [InContext].
func Decision(r *http.Request) (weir.Decision, bool) {
	ticket := admit.From(r.Context())
	if ticket == nil {
		return weir.Decision{}, false
	}
	return ticket.Decision, true
}

// Settle corrects what a request was charged, once its handler knows the actual
// cost. It applies to the limiters or rules with the given names or, with none, to
// all. A name that is not one of them is an error. It outranks a rule's settle, but a
// request whose status a rule does not count stays free. It needs [InContext].
func Settle(r *http.Request, actual int64, names ...string) error {
	if admit.From(r.Context()) == nil {
		return errors.New("httplimit: the request has no decision to settle; make the middleware with httplimit.InContext()")
	}
	return admit.Settle(r.Context(), actual, names)
}
