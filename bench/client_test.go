package bench

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/retry"
)

// BenchmarkQuota has 50 goroutines make 300 calls to a server that allows 50 a second.
func BenchmarkQuota(b *testing.B) {
	for _, server := range []struct {
		name    string
		limit   weir.Limit
		headers httplimit.Headers
	}{
		{"fixed-window", weir.FixedWindow(50, time.Second), httplimit.XRateLimit},
		{"token-bucket", weir.TokenBucket(50, time.Second), httplimit.XRateLimit},
		{"sliding-window", weir.SlidingWindow(50, time.Second), httplimit.XRateLimit},
		{"httplimit", weir.SlidingWindow(50, time.Second), httplimit.IETF},
		{"bare-429", weir.FixedWindow(50, time.Second), httplimit.NoHeaders},
	} {
		peer := retryablehttp.NewClient()
		peer.Logger = nil
		for _, c := range []struct {
			name   string
			client *http.Client
		}{{"retryablehttp", peer.StandardClient()}, {"weir", &http.Client{Transport: retry.NewTransport(nil)}}} {
			b.Run(server.name+"/"+c.name, func(b *testing.B) {
				var refusals atomic.Int64
				refuse := httplimit.OnRefusal(func(w http.ResponseWriter, _ *http.Request, _ weir.Decision) {
					refusals.Add(1)
					if server.headers == httplimit.NoHeaders {
						w.Header().Del("Retry-After")
					}
					w.WriteHeader(http.StatusTooManyRequests)
				})
				limit := httplimit.New(must(weir.New(weir.NewMemory(), "api", server.limit)), httplimit.WithHeaders(server.headers), refuse)
				api := httptest.NewServer(limit(nothing))
				defer api.Close()
				time.Sleep(rand.N(time.Second)) // where in the second a run starts matters

				began := time.Now()
				succeeded, _ := load(50, 300*b.N, 1, []string{api.URL}, func(_ int, url string) bool {
					response, err := c.client.Get(url)
					return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
				})
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(time.Since(began).Seconds()/float64(b.N), "seconds")
				b.ReportMetric(float64(refusals.Load())/float64(b.N), "refusals")
				b.ReportMetric(300-float64(succeeded)/float64(b.N), "lost")
			})
		}
	}
}

type canned struct{ response *http.Response }

func (c canned) RoundTrip(*http.Request) (*http.Response, error) { return c.response, nil }

// BenchmarkTransport is what the transport adds to a call that succeeds: its base takes no time.
func BenchmarkTransport(b *testing.B) {
	header := http.Header{}
	for name, value := range map[string]string{
		"Date": time.Now().UTC().Format(http.TimeFormat), "Content-Type": "application/json", "Content-Length": "2", "Etag": `"a"`, "Server": "api",
		"Cache-Control": "private", "Vary": "Accept", "X-Request-Id": "1", "X-RateLimit-Limit": "5000", "X-RateLimit-Remaining": "4000",
		"X-RateLimit-Reset": strconv.FormatInt(time.Now().Unix()+60, 10),
	} {
		header.Set(name, value)
	}
	transport := retry.NewTransport(canned{&http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(nil)}})
	r := must(http.NewRequest(http.MethodGet, "https://api.example.com/items", nil))
	r.Header.Set("Authorization", "Bearer 0123456789abcdef0123456789abcdef")
	b.ReportAllocs()
	for b.Loop() {
		must(transport.RoundTrip(r))
	}
}
