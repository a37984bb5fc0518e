package httplimit

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/roundup"
)

// problem is a body as in RFC 9457.
type problem struct {
	Type     string   `json:"type,omitempty"`
	Title    string   `json:"title"`
	Status   int      `json:"status"`
	Detail   string   `json:"detail"`
	Violated []string `json:"violated-policies,omitempty"`
}

func (p problem) write(w http.ResponseWriter) {
	p.Title = http.StatusText(p.Status)
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // the client may have gone
}

// Refuse answers 429 with a problem+json body.
func Refuse(w http.ResponseWriter, _ *http.Request, d weir.Decision) {
	detail := fmt.Sprintf("The limit is %v. Try again in %d s.", d.Limit(), roundup.Seconds(d.RetryAfter))
	switch {
	case d.RetryAfter == weir.Never:
		detail = fmt.Sprintf("The limit is %v, and this request can never fit in it.", d.Limit())
	case d.Banned():
		detail = fmt.Sprintf("The client is banned under %q. Try again in %d s.", d.Name(), roundup.Seconds(d.RetryAfter))
	case d.Limit().Algorithm() == weir.AlgorithmInFlight:
		detail = fmt.Sprintf("The limit is %v. Try again when another request has ended.", d.Limit())
	}
	problem{
		Type: "https://iana.org/assignments/http-problem-types#quota-exceeded", Status: http.StatusTooManyRequests,
		Detail: detail, Violated: []string{d.Label()},
	}.write(w)
}

// unavailable keeps the cause, which has been logged, from the client.
func unavailable(w http.ResponseWriter, _ *http.Request, _ error) {
	w.Header().Set("Retry-After", "1") // this tells a client that the request did not run
	problem{Status: http.StatusServiceUnavailable, Detail: "The rate limit could not be decided."}.write(w)
}
