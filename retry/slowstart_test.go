package retry_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/retry"
)

// limited is a server behind Weir's middleware, a round trip away.
type limited struct {
	limiter   *weir.Limiter
	server    http.RoundTripper
	roundTrip time.Duration
	refusals  atomic.Int64
}

func newLimited(limit weir.Limit, roundTrip time.Duration, style httplimit.Headers) *limited {
	limiter, _ := weir.New(weir.NewMemory(), "api", limit)
	middleware := httplimit.FromFunc(func(*http.Request) []weir.Claim {
		return []weir.Claim{limiter.Claim("k", 1)}
	}, httplimit.WithHeaders(style))
	handler := middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	return &limited{limiter: limiter, server: serve(handler), roundTrip: roundTrip}
}

func (l *limited) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(l.roundTrip / 2)
	response, err := l.server.RoundTrip(r)
	if response.StatusCode == http.StatusTooManyRequests {
		l.refusals.Add(1)
	}
	time.Sleep(l.roundTrip / 2)
	return response, err
}

func succeed(t *testing.T, transport http.RoundTripper, text string) {
	response, err := transport.RoundTrip(request(t, text))
	if err != nil || response.StatusCode != http.StatusOK {
		t.Errorf("%q: got %v and %v", text, response, err)
	}
}

func TestACrowdDoesNotRushANewHost(t *testing.T) {
	for _, style := range []httplimit.Headers{httplimit.IETF, httplimit.XRateLimit} {
		for _, roundTrip := range []time.Duration{time.Millisecond, 50 * time.Millisecond, 500 * time.Millisecond} {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(3000 * 24 * time.Hour) // to where epoch times have ten digits
				server := newLimited(weir.FixedWindow(20, 10*time.Second), roundTrip, style)
				transport := retry.NewTransport(server)
				together(60, func() { succeed(t, transport, "GET /") })
				if server.refusals.Load() != 0 {
					t.Errorf("style %d, %v away: %d refusals", style, roundTrip, server.refusals.Load())
				}
			})
		}
	}
}

func TestACrowdDoesNotTrustAnOldQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLimited(weir.FixedWindow(100, 5*time.Minute), 50*time.Millisecond, httplimit.IETF)
		transport := retry.NewTransport(server)
		succeed(t, transport, "GET /")
		time.Sleep(2 * time.Minute)
		if _, err := server.limiter.Charge(t.Context(), "k", 79); err != nil {
			t.Fatal(err)
		}
		together(60, func() { succeed(t, transport, "GET /") })
		if server.refusals.Load() != 0 {
			t.Errorf("%d refusals", server.refusals.Load())
		}
	})
}

func TestAHostWithNoLimitPaysOneRoundTripOrOneSecond(t *testing.T) {
	for _, roundTrip := range []time.Duration{10 * time.Millisecond, 300 * time.Millisecond, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			transport := retry.NewTransport(newLimited(weir.FixedWindow(1e6, time.Second), roundTrip, httplimit.NoHeaders))
			for _, want := range []time.Duration{roundTrip + min(roundTrip, time.Second), roundTrip} {
				began := time.Now()
				together(500, func() { succeed(t, transport, "GET /") })
				if time.Since(began) != want {
					t.Errorf("%v away: 500 calls took %v, want %v", roundTrip, time.Since(began), want)
				}
			}
		})
	}
}

func TestSlowStartLeavesACallMostOfItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := retry.NewTransport(roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/poll" {
				time.Sleep(time.Minute)
			}
			return reply("200"), nil
		}))
		go together(20, func() { succeed(t, transport, "GET /poll") })
		synctest.Wait()
		began := time.Now()
		hurried, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := call(hurried, transport, "GET", "http://api.test/")
		if err != nil || time.Since(began) != 25*time.Millisecond {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		time.Sleep(2 * time.Minute)
	})
}
