package httplimit

import (
	"net/http"
	"strconv"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/internal/request"
	"github.com/weir-go/weir/internal/roundup"
	"github.com/weir-go/weir/shed"
)

// Shed keeps a handler from being overloaded, with no limit to choose. Each client address gets a
// fair share, and a request has the priority of its context; [FairBy] and [Prioritize] change that.
// A request that is shed gets 503 and Retry-After. gRPC's health checks are never shed.
//
// To limit as well, give [WithShedder] to [New] or [FromFunc].
func Shed(s *shed.Shedder, options ...Option) func(http.Handler) http.Handler {
	noClaims := func(*http.Request) []weir.Claim { return nil }
	return FromFunc(noClaims, append([]Option{WithShedder(s)}, options...)...)
}

// WithShedder has [New] and [FromFunc] shed what their limits allow, as [Shed] does. A request that
// is shed is charged nothing. [FromRules] sheds only while its rules say so, and this replaces the
// shedder that it would make, so that you can share that or read its figures.
func WithShedder(s *shed.Shedder) Option { return func(m *middleware) { m.shedding.Shedder = s } }

// FairBy names the tenant of each request, in place of its client's address or the rules' fair_by.
func FairBy(tenant func(*http.Request) string) Option {
	return func(m *middleware) { m.tenantOf = tenant }
}

// Prioritize gives each request its priority, in place of its context's or the rules' priorities.
// The handler finds that in the request's context.
func Prioritize(priority func(*http.Request) weir.Priority) Option {
	return func(m *middleware) { m.priorityOf = priority }
}

// OnShed replaces [Overloaded]. Retry-After is already set.
func OnShed(answer func(http.ResponseWriter, *http.Request)) Option {
	return func(m *middleware) { m.overloaded = answer }
}

// NoYield is for a handler that only waits for another process, as a proxy does. Otherwise a
// request that the shedder admits yields its processor once, so that the shedder gets to see the
// requests that are waiting in Go's scheduler.
func NoYield() Option { return func(m *middleware) { m.shedding.Yields = false } }

// Overloaded answers 503 with a problem+json body.
func Overloaded(w http.ResponseWriter, _ *http.Request) {
	problem{Status: http.StatusServiceUnavailable, Detail: "The service is overloaded. Try again in " + shedRetryAfter + " s."}.write(w)
}

var shedRetryAfter = strconv.FormatInt(roundup.Seconds(shed.RetryAfter), 10)

func (m *middleware) shedByAddress(t *admit.Ticket, r *http.Request) {
	address := m.proxies.Key(r.RemoteAddr, m.proxies.Forwarded(r.RemoteAddr, canonicalHeader(r.Header)))
	m.shedAs(t, r, request.Class{Tenant: address, Priority: weir.PriorityOf(r.Context())})
}

func (m *middleware) shedByRules(t *admit.Ticket, rules Rules, r *http.Request) {
	class, isSubject := rules.Classify(m.describe(r), weir.PriorityOf(r.Context()))
	if isSubject {
		m.shedAs(t, r, class)
	}
}

func (m *middleware) shedAs(t *admit.Ticket, r *http.Request, class request.Class) {
	if m.gate.SeesNoResponse {
		return
	}
	if request.IsHealthCheck(r.RequestURI) && request.IsGRPC(r.Header.Get("Content-Type")) {
		return
	}
	if m.tenantOf != nil {
		class.Tenant = m.tenantOf(r)
	}
	if m.priorityOf != nil {
		class.Priority = m.priorityOf(r)
	}
	t.Shed(m.shedding, class)
}

// A body of a stated length up to largestAwaited has longestAwaited to arrive before its request
// asks the shedder. So a slow client holds no place, and the work that follows still counts.
const (
	largestAwaited = 1 << 20
	longestAwaited = time.Second
)

// awaitShedder returns the request to go on with, whose body may have been read ahead.
func awaitShedder(ticket *admit.Ticket, r *http.Request) (*http.Request, error) {
	awaitsBody := hasSmallBody(r)
	watchesForHangUp := !awaitsBody && needsReadAhead(r) && ticket.Work().MayQueue()
	if !awaitsBody && !watchesForHangUp {
		return r, ticket.AwaitShedder()
	}
	body := startReadAhead(r)
	defer body.stop()
	if awaitsBody {
		body.await(longestAwaited)
	}
	return body.copy, ticket.AwaitShedder()
}

// hasSmallBody is false if the client waits to be asked for its body, as that is the handler's choice.
func hasSmallBody(r *http.Request) bool {
	return r.Body != nil && r.ContentLength > 0 && r.ContentLength <= largestAwaited && r.Header["Expect"] == nil
}

// withPriority copies a request only if its context has another priority than its work.
func withPriority(r *http.Request, work *admit.Work) *http.Request {
	if weir.PriorityOf(r.Context()) == weir.PriorityOf(work.Context()) {
		return r
	}
	return r.WithContext(work.Context())
}

func (m *middleware) sendShed(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Retry-After", shedRetryAfter)
	if !m.answerForCORS(w, r) {
		m.overloaded(w, r)
	}
}
