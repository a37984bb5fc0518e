package retry_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/retry"
)

// serve makes a handler a transport.
func serve(handler http.Handler) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		return w.Result(), nil
	})
}

func TestAPostBehindATimeoutRunsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var completed atomic.Int64
		slow := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			time.Sleep(2 * time.Second)
			completed.Add(1)
		})
		got := status(t, retry.NewTransport(serve(http.TimeoutHandler(slow, time.Second, ""))), "POST")
		time.Sleep(time.Minute)
		if got != 503 || completed.Load() != 1 {
			t.Errorf("got %d, and the handler completed %d times", got, completed.Load())
		}
	})
}

const spentCore = "\nX-RateLimit-Remaining: 0\nX-RateLimit-Reset: 9\nX-RateLimit-Resource: core"

func TestAttemptsByAnswer(t *testing.T) {
	const all = retry.DefaultAttempts
	for _, c := range []struct {
		answer    string
		get, post int
	}{
		{"408", all, 1},
		{"500", all, 1},
		{"502\nRetry-After: 60", all, 1},
		{"503", all, 1},
		{"503\nRetry-After: soon", all, 1},
		{"503\nRetry-After: 1", all, all},
		{"520", all, 1},
		{"521", all, all},
		{"522", all, 1},
		{"523", all, all},
		{"524\nRetry-After: 120", all, 1},
		{"525", 1, 1},
		{"526", 1, 1},
		{"529", all, all},
		{"529\nRetry-After: 2", all, all},
		{"529\nX-Should-Retry: false", 1, 1},
		{"409\nStripe-Should-Retry: true", all, all},
		{"500\nStripe-Should-Retry: false", 1, 1},
		{"429\nStripe-Should-Retry: false", 1, 1},
		{"403" + spentCore + "\n\n" + `{"message":"API rate limit exceeded for user ID 1."}`, all, all},
		{"403" + spentCore + "\n\n" + `{"message":"Resource not accessible by integration"}`, 1, 1},
		{"429\n\n" + `{"error":{"type":"requests","code":"rate_limit_exceeded"}}`, all, all},
		{"429\n\n" + `{"error":{"type":"insufficient_quota","code":null}}`, 1, 1},
		{"429\n\n" + `{"error":{"code":"project_spend_limit_exceeded"}}`, 1, 1},
		{"429\n\n" + `{"error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`, 1, 1},
		{"429\nRetry-After: 2\n\n" + `{"error":{"message":"Request too large for gpt-4o","code":"rate_limit_exceeded"}}`, 1, 1},
		{"429\n\n" + `{"allowed":false,"retry_after_ms":null,"reason":"the cost can never fit: the limit allows at most 5 at once"}`, 1, 1},
	} {
		for request, want := range map[string]int{"GET": c.get, "POST": c.post, "POST\nIdempotency-Key: 1": c.get, "POST\nIdempotency-Key: ": c.post} {
			synctest.Test(t, func(t *testing.T) {
				server := newScript(slices.Repeat([]string{c.answer}, 10)...)
				lines := strings.Split(request, "\n")
				status(t, retry.NewTransport(server), lines[0], lines[1:]...)
				if len(server.times) != want {
					t.Errorf("%q answered with %q: %d attempts, want %d", request, c.answer, len(server.times), want)
				}
			})
		}
	}
}

func TestAPostThatNeverLeftIsSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := 0
		failure := &net.OpError{Op: "proxyconnect", Err: &net.OpError{Op: "dial", Err: io.EOF}}
		tokens, _ := weir.New(weir.NewMemory(), "tokens", weir.SlidingLog(1000, time.Hour))
		transport := retry.NewTransport(roundTripper(func(*http.Request) (*http.Response, error) {
			attempts++
			return nil, failure
		}), retry.WithClaims(func(*http.Request) []weir.Claim { return []weir.Claim{tokens.Claim("k", 100)} }))

		_, err := call(t.Context(), transport, "POST", "http://api.test/")
		d, _ := tokens.Peek(t.Context(), "k", 0)
		if !errors.Is(err, failure) || attempts != retry.DefaultAttempts || d.Remaining != 1000 {
			t.Errorf("got %v after %d attempts, with %d tokens left", err, attempts, d.Remaining)
		}
	})
}

func TestACostThatCanNeverFitIsTriedOnceAndHoldsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, _ := weir.New(weir.NewMemory(), "api", weir.TokenBucket(5, time.Hour))
		attempts := 0
		limit := httplimit.FromFunc(func(r *http.Request) []weir.Claim {
			attempts++
			if r.Method == http.MethodPost {
				return []weir.Claim{limiter.Claim("k", 6)}
			}
			return []weir.Claim{limiter.Claim("k", 1)}
		})
		transport := retry.NewTransport(serve(limit(http.NotFoundHandler())))
		began := time.Now()
		large := status(t, transport, "POST")
		small := status(t, transport, "GET")
		if large != 429 || small != 404 || attempts != 2 || time.Since(began) != 0 {
			t.Errorf("got %d and %d, in %d attempts and %v", large, small, attempts, time.Since(began))
		}
	})
}

const outOfCredit = `{"error":{"code":"insufficient_quota"}}`

func TestAnInspectedBodyReachesTheCallerWhole(t *testing.T) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, outOfCredit)
	zipper.Close()
	padded := outOfCredit + strings.Repeat(" ", 1<<20)

	for name, c := range map[string]struct {
		head string
		body func() io.Reader
		want string
		err  error
	}{
		"short":      {"429", func() io.Reader { return strings.NewReader(outOfCredit) }, outOfCredit, nil},
		"large":      {"429", func() io.Reader { return strings.NewReader(padded) }, padded, nil},
		"compressed": {"429\nContent-Encoding: gzip", func() io.Reader { return bytes.NewReader(zipped.Bytes()) }, zipped.String(), nil},
		"slow":       {"403", func() io.Reader { return slowBody("early, ", time.Minute, "late") }, "early, late", nil},
		"broken": {"403", func() io.Reader {
			return io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
		}, "half", io.ErrUnexpectedEOF},
	} {
		synctest.Test(t, func(t *testing.T) {
			attempts := 0
			began := time.Now()
			response, err := call(t.Context(), retry.NewTransport(roundTripper(func(*http.Request) (*http.Response, error) {
				attempts++
				response := reply(c.head)
				response.Body = io.NopCloser(c.body())
				return response, nil
			})), "POST", "http://api.test/")
			if err != nil || attempts != 1 || time.Since(began) > time.Second {
				t.Fatalf("%s: got %v after %d attempts and %v", name, err, attempts, time.Since(began))
			}
			body, err := io.ReadAll(response.Body)
			if string(body) != c.want || !errors.Is(err, c.err) {
				t.Errorf("%s: read %d bytes and %v, want %d and %v", name, len(body), err, len(c.want), c.err)
			}
		})
	}
}

func slowBody(start string, delay time.Duration, rest string) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		defer writer.Close()
		_, _ = io.WriteString(writer, start)
		time.Sleep(delay)
		_, _ = io.WriteString(writer, rest)
	}()
	return reader
}

func TestSettlingAnUnknownNameIsAnError(t *testing.T) {
	tokens, _ := weir.New(weir.NewMemory(), "tokens", weir.SlidingLog(1000, time.Hour))
	transport := retry.NewTransport(newScript(), retry.WithClaims(func(*http.Request) []weir.Claim {
		return []weir.Claim{tokens.Claim("k", 100)}
	}))
	response, err := call(t.Context(), transport, "GET", "http://api.test/")
	if err != nil {
		t.Fatal(err)
	}
	if err := retry.Settle(response, 10, "token"); err == nil || !strings.Contains(err.Error(), `"token"`) {
		t.Errorf("got %v", err)
	}
}
