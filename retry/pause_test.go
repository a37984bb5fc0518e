package retry_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/retry"
)

const secondaryLimit = "\n\n" + `{"message":"You have exceeded a secondary rate limit."}`

func TestNothingIsSentDuringALongPause(t *testing.T) {
	const spent = "\nX-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1800"
	for _, c := range []struct {
		answer          string
		status, seconds int
	}{
		{"403" + spent + "\nX-RateLimit-Resource: core", 429, 1800},
		{"200" + spent + "\nX-RateLimit-Resource: core", 429, 1800},
		{"200" + spent, 429, 1800},
		{"429" + spent + "\nX-RateLimit-Limit: 60", 429, 1800},
		{"429\nRetry-After: 600", 429, 600},
		{"429\nRetry-After: 600\nX-Should-Retry: false", 429, 600},
		{"429\n\n" + `{"retry_after":599.5,"global":true}`, 429, 600},
		{"403\nRetry-After: 600" + secondaryLimit, 429, 600},
		{"200\nRetry-After: 600\nX-RateLimit-Resource: graphql", 429, 600},
		{"503\nRetry-After: 600", 503, 600},
		{"429\nRetry-After: 1e999", 429, 86400},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := newScript(c.answer)
			transport := retry.NewTransport(server)
			status(t, transport, "GET")
			var n atomic.Int64
			together(200, func() {
				response, err := call(t.Context(), transport, "GET", fmt.Sprintf("http://api.test/repos/r%d", n.Add(1)))
				if err != nil {
					t.Error(err)
					return
				}
				var body struct{ Message string }
				err = json.NewDecoder(response.Body).Decode(&body)
				explained := err == nil && body.Message != "" && response.Header.Get(retry.PausedHeader) != ""
				if !explained || response.StatusCode != c.status || response.Header.Get("Retry-After") != strconv.Itoa(c.seconds) {
					t.Errorf("after %q: got %d with %v and %+v", c.answer, response.StatusCode, response.Header, body)
				}
			})
			if len(server.times) != 1 || time.Since(server.began) != 0 {
				t.Errorf("after %q: %d requests in %v", c.answer, len(server.times), time.Since(server.began))
			}

			pause := time.Duration(c.seconds) * time.Second
			time.Sleep(pause - time.Minute)
			got := status(t, transport, "GET")
			if got != 200 || server.times[1] > pause || server.times[1] < pause-time.Second {
				t.Errorf("after %q: near the end of the pause, got %d from a request at %v", c.answer, got, server.times[1])
			}
		})
	}
}

func TestQueuedCallsFailWhenALongPauseBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newScript("429\nRetry-After: 10", "429\nRetry-After: 600")
		transport := retry.NewTransport(server)
		go status(t, transport, "GET")
		synctest.Wait()
		together(100, func() {
			if got := status(t, transport, "GET"); got != 429 {
				t.Errorf("got %d", got)
			}
		})
		if len(server.times) != 2 || time.Since(server.began) != 10*time.Second {
			t.Errorf("requests at %v, and the end at %v", server.times, time.Since(server.began))
		}
	})
}

func TestASecondaryLimitWaitsAMinuteAndThenLonger(t *testing.T) {
	const quotaLeft = "\nX-RateLimit-Remaining: 4000\nX-RateLimit-Reset: 1800\nX-RateLimit-Resource: core"
	for _, answer := range []string{"403" + secondaryLimit, "403" + quotaLeft + secondaryLimit, "429" + quotaLeft} {
		synctest.Test(t, func(t *testing.T) {
			server := newScript(answer, answer)
			transport := retry.NewTransport(server)
			go status(t, transport, "POST")
			synctest.Wait()
			time.Sleep(time.Minute + time.Second)
			_, err := call(t.Context(), transport, "GET", "http://api.test/search/issues")
			synctest.Wait()
			want := []time.Duration{0, time.Minute, 3 * time.Minute}
			if err != nil || !slices.Equal(server.times[:3], want) {
				t.Errorf("%q: got %v, with requests at %v", answer, err, server.times)
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestNothingIsSentWhileARefusalIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int64
		transport := retry.NewTransport(roundTripper(func(*http.Request) (*http.Response, error) {
			requests.Add(1)
			response := reply("429\nRetry-After: 600")
			response.Body = slowBody("slow ", 500*time.Millisecond, "down")
			return response, nil
		}))
		go status(t, transport, "GET")
		synctest.Wait()
		got := status(t, transport, "GET")
		if got != 429 || requests.Load() != 1 {
			t.Errorf("got %d after %d requests", got, requests.Load())
		}
	})
}

func TestAPausedCallNeitherWaitsForItsClaimsNorPaysThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests, _ := weir.New(weir.NewMemory(), "requests", weir.SlidingLog(1, time.Minute))
		server := newScript("429\nRetry-After: 600")
		transport := retry.NewTransport(server, retry.WithClaims(func(*http.Request) []weir.Claim {
			return []weir.Claim{requests.Claim("k", 1)}
		}))
		status(t, transport, "GET")
		got := status(t, transport, "GET")
		if got != 429 || time.Since(server.began) != 0 {
			t.Errorf("got %d after %v", got, time.Since(server.began))
		}
		time.Sleep(time.Minute)
		status(t, transport, "GET")
		d, _ := requests.Peek(t.Context(), "k", 0)
		if d.Remaining != 1 {
			t.Errorf("%d requests remain", d.Remaining)
		}
	})
}

func TestAQuotaInDoubtIsAskedAbout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The failure uses up what was promised, but the server has not said that nothing is left.
		server := newScript("200\nX-RateLimit-Remaining: 1\nX-RateLimit-Reset: 1800", "500")
		transport := retry.NewTransport(server)
		status(t, transport, "POST")
		status(t, transport, "POST")
		got := status(t, transport, "POST")
		if got != 200 || time.Since(server.began) != 0 {
			t.Errorf("got %d after %v", got, time.Since(server.began))
		}
	})
}

func TestAPauseOutlastsAFloodOfOtherHosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := retry.NewTransport(newScript("403\nX-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1800\nX-RateLimit-Resource: other"))
		status(t, transport, "GET")
		for i := range 20_000 {
			time.Sleep(time.Millisecond)
			_, _ = call(t.Context(), transport, "GET", fmt.Sprintf("http://h%d.test/", i))
		}
		if got := status(t, transport, "GET"); got != 429 {
			t.Errorf("got %d", got)
		}
	})
}
