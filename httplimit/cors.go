package httplimit

import (
	"net/http"
	"slices"

	"github.com/weir-go/weir/internal/request"
)

// exposed are the headers of a refusal that a page has a use for.
const exposed = "Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset"

func (m *middleware) listsOrigin(origin string) bool {
	if slices.Contains(m.origins, origin) {
		return true
	}
	return m.rules != nil && m.rules().ListsOrigin(origin)
}

// answerForCORS prepares the response to a request that is turned away, and reports whether it has
// also sent that.
func (m *middleware) answerForCORS(w http.ResponseWriter, r *http.Request) bool {
	m.shareRefusal(w.Header(), r)
	if !m.isListedPreflight(r) {
		return false
	}
	approvePreflight(w, r)
	return true
}

// shareRefusal lets a web page from another origin read a refusal, if that origin is
// listed or CORS middleware further out has let it in. Otherwise its script would see
// nothing but a network error.
func (m *middleware) shareRefusal(h http.Header, r *http.Request) {
	origin := r.Header.Get("Origin")
	switch {
	case origin == "":
		return
	case h["Access-Control-Allow-Origin"] != nil:
	case m.listsOrigin(origin):
		h.Set("Access-Control-Allow-Origin", origin)
		h.Set("Access-Control-Allow-Credentials", "true")
		h.Add("Vary", "Origin")
	case m.listsOrigin(request.AnyOrigin):
		h.Set("Access-Control-Allow-Origin", request.AnyOrigin)
	default:
		return
	}
	h.Add("Access-Control-Expose-Headers", exposed)
}

// isListedPreflight reports whether a request is a preflight from an origin that is listed by name.
func (m *middleware) isListedPreflight(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	isPreflight := r.Method == http.MethodOptions && r.Header["Access-Control-Request-Method"] != nil
	return isPreflight && origin != request.AnyOrigin && m.listsOrigin(origin)
}

// approvePreflight answers a refused preflight in the handler's place, for this once. A page
// can never read the refusal of a preflight, but it can read that of the request that follows.
func approvePreflight(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h["Access-Control-Allow-Methods"] = r.Header["Access-Control-Request-Method"]
	h["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"]
	h.Set("Access-Control-Max-Age", "0")
	h.Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusNoContent)
}
