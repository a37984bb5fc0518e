package retry_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/retry"
)

// request reads "METHOD PATH", then lines of "Name: value", and then perhaps an empty line and a body.
func request(t *testing.T, text string) *http.Request {
	head, body, _ := strings.Cut(text, "\n\n")
	line, _, _ := strings.Cut(head, "\n")
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, "http://api.test"+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	r.Header = reply(head).Header
	return r
}

// exchange is a request with the server's answer, or held if it must not reach the server.
type exchange struct{ request, answer string }

const held = ""

func play(t *testing.T, exchanges []exchange, options ...retry.Option) {
	synctest.Test(t, func(t *testing.T) {
		var current exchange
		var reached bool
		transport := retry.NewTransport(roundTripper(func(r *http.Request) (*http.Response, error) {
			reached = true
			got, _ := io.ReadAll(r.Body)
			_, want, _ := strings.Cut(current.request, "\n\n")
			if string(got) != want {
				t.Errorf("%.80q: the body has changed", current.request)
			}
			return reply(current.answer), nil
		}), options...)

		began := time.Now()
		for _, current = range exchanges {
			reached = false
			_, err := transport.RoundTrip(request(t, current.request))
			if err != nil || reached != (current.answer != held) || time.Since(began) != 0 {
				t.Fatalf("%.80q: reached the server: %v, with %v after %v", current.request, reached, err, time.Since(began))
			}
		}
	})
}

func stated(status, remaining int, label string) string {
	return fmt.Sprintf("%d\nX-RateLimit-Remaining: %d\nX-RateLimit-Reset: 1800\n%s", status, remaining, label)
}

func TestGitHubResourcesAreKeptApart(t *testing.T) {
	resource := func(status, remaining int, name string) string {
		return stated(status, remaining, "X-RateLimit-Resource: "+name)
	}
	play(t, []exchange{
		{"GET /search/issues?q=a", resource(403, 0, "search")},
		{"GET /search/repositories?q=b", held},
		{"GET /repos/a/b", resource(200, 9, "core")},
		{"GET /search/code?q=c", resource(200, 9, "code_search")},
		{"POST /repos/a/b/code-scanning/alerts/1/autofix", resource(403, 0, "code_scanning_autofix")},
		{"POST /repos/a/b/code-scanning/alerts/2/autofix", held},
		{"GET /user", resource(200, 0, "core")},
		{"GET /repos/c/d/issues", held},
		{"GET /rate_limit", resource(200, 0, "core")},
		{"GET /rate_limit", resource(200, 0, "core")},
		{"POST /graphql", resource(200, 9, "graphql")},
		{"GET /search/code?q=d", "403\nRetry-After: 600\nX-RateLimit-Resource: code_search" + secondaryLimit},
		{"POST /graphql", held},
	})
}

func TestDiscordBucketsAreKeptApart(t *testing.T) {
	bucket := func(status, remaining int, name string) string {
		return stated(status, remaining, "X-RateLimit-Bucket: "+name)
	}
	play(t, []exchange{
		{"PATCH /api/v10/channels/1/messages/7", bucket(200, 4, "write")},
		{"POST /api/v10/channels/1/messages", bucket(429, 0, "write")},
		{"POST /api/v10/channels/1/messages", held},
		{"PATCH /api/v10/channels/1/messages/8", held},
		{"GET /api/v10/channels/1/messages", bucket(200, 4, "read")},
		{"POST /api/v10/channels/2/messages", bucket(200, 4, "write")},
		{"POST /api/v10/webhooks/3/one", bucket(200, 0, "hook")},
		{"POST /api/v10/webhooks/3/one", held},
		{"POST /api/v10/webhooks/3/two", bucket(200, 4, "hook")},
		{"GET /api/v10/guilds/4", "429\nRetry-After: 600\nX-RateLimit-Bucket: guild\nX-RateLimit-Global: true"},
		{"POST /api/v10/channels/2/messages", held},
	})
}

func TestModelsAreKeptApart(t *testing.T) {
	const refused = "429\nRetry-After: 600"
	chat := func(path, model string, size int) string {
		return fmt.Sprintf("POST %s\nContent-Type: application/json\n\n"+`{"messages":[{"model":"x","content":%q}],"model":%q}`, path, strings.Repeat("a", size), model)
	}
	for _, path := range []string{"/v1/chat/completions", "/v1/messages"} {
		play(t, []exchange{
			{chat(path, "large", 1), refused},
			{chat(path, "large", 2<<20), held},
			{chat("/v1/responses", "large", 1), held},
			{chat(path, "small", 2<<20), "200"},
			{"GET /v1/files", "200"},
		})
	}
	play(t, []exchange{
		{chat("/generate", "large", 1), refused + "\nX-RateLimit-Remaining-Tokens: 0"},
		{chat("/generate", "large", 1), held},
		{chat("/generate", "small", 1), "200"},
	})
	play(t, []exchange{
		{"POST /openai/deployments/large/chat/completions", refused},
		{"POST /openai/deployments/large/chat/completions", held},
		{"POST /openai/deployments/small/chat/completions", "200"},
	})
	play(t, []exchange{
		{chat("/cars", "coupe", 1), refused},
		{chat("/cars", "saloon", 1), held},
	})
}

func TestNamedPoliciesAreKeptApart(t *testing.T) {
	policy := func(status int, name string, remaining int) string {
		return fmt.Sprintf("%d\nRateLimit: %q;r=%d;t=900", status, name, remaining)
	}
	play(t, []exchange{
		{"POST /login", policy(429, "login", 0)},
		{"POST /login", held},
		{"GET /items/1", policy(200, "api", 9)},
		{"GET /users", policy(200, "api", 8)},
		{"GET /health", "200"},
		{"GET /export", policy(200, "api", 7)},
		{"GET /export", policy(200, "export", 0)},
		{"GET /export", held},
		{"GET /items/2", policy(200, "api", 0)},
		{"GET /users", held},
		{"GET /orders", held},
		{"GET /health", "200"},
	})
}

func TestLimitsOfDifferentSizesAreKeptApart(t *testing.T) {
	play(t, []exchange{
		{"GET /items", stated(200, 99, "X-RateLimit-Limit: 100")},
		{"POST /login", stated(429, 0, "X-RateLimit-Limit: 5")},
		{"POST /login", held},
		{"GET /users", stated(200, 0, "X-RateLimit-Limit: 100")},
		{"GET /items", held},
		{"GET /orders", held},
	})
	const spentAtX = "200\nX-Rate-Limit-Limit: 15\nX-Rate-Limit-Remaining: 0\nX-Rate-Limit-Reset: 900"
	play(t, []exchange{
		{"GET /2/users/1/followers", spentAtX},
		{"GET /2/users/2/followers", held},
		{"GET /2/tweets", "200"},
	})
}

func TestTheUserCanNameAScope(t *testing.T) {
	play(t, []exchange{
		{"GET /a\nTeam: red\nAuthorization: 1", "429\nRetry-After: 600"},
		{"GET /b\nTeam: red\nAuthorization: 2", held},
		{"GET /a\nTeam: blue\nAuthorization: 1", "200"},
		{"GET /a\nAuthorization: 1", "200"},
	}, retry.WithScope(func(r *http.Request) string { return r.Header.Get("Team") }))
}

// credentials each give the request of a party, signed with a nonce.
var credentials = map[string]func(party string, nonce int64) string{
	"bearer": func(party string, _ int64) string { return "GET /\nAuthorization: Bearer user:" + party },
	"basic":  func(party string, _ int64) string { return "GET /\nAuthorization: Basic sig" + party + "==" },
	"query":  signed("GET /?page=%[2]d&api_key=%[1]s"),
	"OAuth 1.0a": signed("GET /\nAuthorization: " +
		`OAuth oauth_consumer_key="app", oauth_nonce="%[2]d", oauth_signature="s%[2]d%%3D", oauth_timestamp="%[2]d", oauth_token="%[1]s"`),
	"OAuth 1.0a in the query": signed("GET /?oauth_consumer_key=app&oauth_nonce=%[2]d&oauth_signature=%[2]d&oauth_token=%[1]s"),
	"AWS": signed("GET /\nAuthorization: " +
		"AWS4-HMAC-SHA256 Credential=%[1]s/2027010%[2]d/us-east-1/s3/aws4_request, SignedHeaders=host;x-amz-date, Signature=%[2]d"),
	"Digest":         signed("GET /\nAuthorization: " + `Digest username="%[1]s", realm="r", nonce="%[2]d", uri="/%[2]d", nc=%[2]d, cnonce="%[2]d", response="%[2]d"`),
	"Hawk":           signed("GET /\nAuthorization: " + `Hawk id="%[1]s", ts="%[2]d", nonce="%[2]d", mac="%[2]d="`),
	"HTTP signature": signed("GET /\nAuthorization: " + `Signature keyId="%[1]s",algorithm="hs2019",created=%[2]d,signature="%[2]d"`),
	"shared key":     signed("GET /\nAuthorization: SharedKey %[1]s:%[2]d=="),
	"JWT": func(party string, nonce int64) string {
		encode := base64.RawURLEncoding.EncodeToString
		claims := fmt.Appendf(nil, `{"iss":"app","org":%q,"iat":%[2]d,"exp":%[2]d,"jti":"%[2]d"}`, party, nonce)
		return fmt.Sprintf("GET /\nAuthorization: Bearer %s.%s.%d", encode([]byte(`{"alg":"RS256"}`)), encode(claims), nonce)
	},
}

func signed(format string) func(string, int64) string {
	return func(party string, nonce int64) string { return fmt.Sprintf(format, party, nonce) }
}

func TestASignatureIsNoNewAccount(t *testing.T) {
	for name, sign := range credentials {
		t.Run(name, func(t *testing.T) {
			play(t, []exchange{
				{sign("ann", 1), "429\nRetry-After: 600"},
				{sign("ann", 2), held},
				{sign("bob", 1), "200"},
			})
			synctest.Test(t, func(t *testing.T) {
				server := newLimited(weir.FixedWindow(20, time.Second), 10*time.Millisecond, httplimit.IETF)
				transport := retry.NewTransport(server)
				var nonce atomic.Int64
				together(10, func() {
					for range 10 {
						succeed(t, transport, sign("ann", nonce.Add(1)))
					}
				})
				if server.refusals.Load() != 0 {
					t.Errorf("%d refusals in 100 calls", server.refusals.Load())
				}
			})
		})
	}
}

func TestCredentialsWithSwappedFieldsDiffer(t *testing.T) {
	play(t, []exchange{
		{"GET /\nAuthorization: Custom user=1, team=2", "429\nRetry-After: 600"},
		{"GET /\nAuthorization: Custom team=2, user=1", held},
		{"GET /\nAuthorization: Custom user=2, team=1", "200"},
	})
}

func TestACrowdIsSortedIntoBucketsWhileItWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		channels := map[string]*limited{}
		for i := range 10 {
			channels[fmt.Sprintf("/channels/%d/messages", i)] = newLimited(weir.FixedWindow(5, 5*time.Second), 30*time.Millisecond, httplimit.IETF)
		}
		transport := retry.NewTransport(roundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := channels[r.URL.Path].RoundTrip(r)
			response.Header.Set("X-RateLimit-Bucket", "write")
			return response, err
		}))
		began := time.Now()
		var callers sync.WaitGroup
		for path := range channels {
			for range 15 {
				callers.Go(func() { succeed(t, transport, "POST "+path) })
			}
		}
		callers.Wait()
		for path, channel := range channels {
			if channel.refusals.Load() != 0 {
				t.Errorf("%s: %d refusals", path, channel.refusals.Load())
			}
		}
		if time.Since(began) > 13*time.Second {
			t.Errorf("three windows of 5 s each took %v", time.Since(began))
		}
	})
}

func TestBucketsTakeBoundedMemory(t *testing.T) {
	transport := retry.NewTransport(roundTripper(func(r *http.Request) (*http.Response, error) {
		return reply(stated(429, 0, "X-RateLimit-Bucket: "+r.URL.Path+strings.Repeat("x", 1000))), nil
	}))
	before := heap()
	for i := range 30_000 {
		_, _ = call(t.Context(), transport, "GET", fmt.Sprintf("http://api.test/path%d", i))
	}
	if grown := heap() - before; grown > 4<<20 {
		t.Errorf("30,000 buckets take %d bytes", grown)
	}
	runtime.KeepAlive(transport)
}
