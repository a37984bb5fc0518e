package bench

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/rules"
)

var usageReply = []byte(`{"choices": [{"text": "Hello."}], "usage": {"total_tokens": 42}}`)

func answerWithUsage(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusOK)
	_, _ = w.Write(usageReply)
}

// BenchmarkOutcome times the middleware under each field of a rule that concerns a request's body or its end.
func BenchmarkOutcome(b *testing.B) {
	const roomy = "limits: 1000000000/300day"
	for _, test := range []struct {
		name, rule string
		status     int
	}{
		{"plain", roomy, http.StatusOK},
		{"in-flight", "limits: 4 in-flight", http.StatusOK},
		{"count", roomy + ", count: 401", http.StatusOK},
		{"count-and-ban", roomy + ", count: 200, ban: 1h", http.StatusOK},
		{"settle", roomy + ", cost: 100, settle: 'json:usage.total_tokens'", http.StatusOK},
		{"form-key", roomy + ", key: 'form:username'", http.StatusOK},
		{"banned", "limits: 1/300day, ban: 300day", http.StatusTooManyRequests},
	} {
		b.Run(test.name, func(b *testing.B) {
			set := must(rules.Parse(weir.NewMemory(), "", []byte("rules: [{name: r, "+test.rule+"}]")))
			handler := httplimit.FromRules(set)(http.HandlerFunc(answerWithUsage))
			peers, visited := addresses(10_000)
			w := &sink{header: http.Header{}}
			r := httptest.NewRequest(http.MethodPost, "/", nil)
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			const form = "username=ann&password=secret"
			r.ContentLength = int64(len(form))
			serve := func(peer string) bool {
				r.RemoteAddr = peer
				r.Body = io.NopCloser(strings.NewReader(form))
				clear(w.header)
				handler.ServeHTTP(w, r)
				return w.status == test.status
			}
			visit(b, warm(serve, peers), visited, true)
		})
	}
}
