package retry_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/retry"
)

const low, normal, high = weir.PriorityLow, weir.PriorityNormal, weir.PriorityHigh

const shedReply = "503\nRetry-After: 1\nContent-Type: application/problem+json\n\n{\"status\":503}"

// windowServer allows 8 requests in each second, and answers in 10 ms.
type windowServer struct {
	statesQuota bool

	mu      sync.Mutex
	second  int64
	used    int
	refused atomic.Int64
}

func (s *windowServer) RoundTrip(*http.Request) (*http.Response, error) {
	defer time.Sleep(10 * time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if now.Unix() != s.second {
		s.second = now.Unix()
		s.used = 0
	}
	reset := time.Unix(s.second+1, 0).Sub(now).Seconds()
	if s.used == 8 {
		s.refused.Add(1)
		return reply(fmt.Sprintf("429\nRetry-After: %.9f", reset)), nil
	}
	s.used++
	if !s.statesQuota {
		return reply("200"), nil
	}
	return reply(fmt.Sprintf("200\nX-RateLimit-Remaining: %d\nX-RateLimit-Reset-After: %.9f", 8-s.used, reset)), nil
}

// startWorkers has 60 workers call again and again, until the test ends.
func startWorkers(t *testing.T, transport http.RoundTripper, priority weir.Priority) {
	ctx := weir.WithPriority(t.Context(), priority)
	var group sync.WaitGroup
	t.Cleanup(group.Wait)
	for range 60 {
		group.Go(func() {
			for ctx.Err() == nil {
				_, _ = call(ctx, transport, "GET", "http://api.test/")
			}
		})
	}
}

// timeCall returns how long a call took to succeed.
func timeCall(t *testing.T, transport http.RoundTripper, priority weir.Priority) time.Duration {
	t.Helper()
	start := time.Now()
	response, err := call(weir.WithPriority(context.Background(), priority), transport, "POST", "http://api.test/")
	if err != nil || response.StatusCode != http.StatusOK {
		t.Errorf("got %v and %v", response, err)
	}
	return time.Since(start)
}

func TestAnInteractiveCallGoesAheadOfSixtyWorkers(t *testing.T) {
	for _, source := range []string{"headers", "refusals", "claims"} {
		for _, test := range []struct {
			workers, call weir.Priority
			least, most   time.Duration
		}{
			{normal, normal, 6 * time.Second, 10 * time.Second},
			{low, normal, 0, time.Second},
			{normal, high, 0, time.Second},
		} {
			synctest.Test(t, func(t *testing.T) {
				server := &windowServer{statesQuota: source == "headers"}
				var options []retry.Option
				if source == "claims" {
					known, _ := weir.New(weir.NewMemory(), "api", weir.SlidingWindow(8, time.Second))
					claims := func(*http.Request) []weir.Claim { return []weir.Claim{known.Claim("k", 1)} }
					options = append(options, retry.WithClaims(claims))
				}
				transport := retry.NewTransport(server, options...)
				startWorkers(t, transport, test.workers)
				time.Sleep(20*time.Second + 500*time.Millisecond)
				took := timeCall(t, transport, test.call)
				if took < test.least || took > test.most {
					t.Errorf("%s: took %v, want %v to %v", source, took, test.least, test.most)
				}
				if source != "refusals" && server.refused.Load() > 0 {
					t.Errorf("%s: the server refused %d requests", source, server.refused.Load())
				}
			})
		}
	}
}

func TestARefusedCallKeepsItsPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts atomic.Int64
		transport := retry.NewTransport(roundTripper(func(r *http.Request) (*http.Response, error) {
			time.Sleep(10 * time.Millisecond)
			if r.Method == http.MethodPost && attempts.Add(1) <= 2 {
				return reply("429\nRetry-After: 5"), nil
			}
			return reply("200\nX-RateLimit-Remaining: 0\nX-RateLimit-Reset-After: 5"), nil
		}))
		status(t, transport, "GET")
		startWorkers(t, transport, normal)
		synctest.Wait()
		took := timeCall(t, transport, high)
		if took < 15*time.Second || took > 16*time.Second {
			t.Errorf("took %v, want three waits of 5s", took)
		}
	})
}

func TestAHigherPriorityTakesTheNextPlaceOfASlowStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := retry.NewTransport(roundTripper(func(*http.Request) (*http.Response, error) {
			time.Sleep(5 * time.Second)
			return reply("200"), nil
		}))
		startWorkers(t, transport, low)
		synctest.Wait()
		waited := timeCall(t, transport, normal) - 5*time.Second
		if waited != 200*time.Millisecond {
			t.Errorf("waited %v, want 200ms", waited)
		}
	})
}

func TestAShedCallWaitsAlone(t *testing.T) {
	for text, want := range map[string]time.Duration{
		shedReply:             0,
		"503\nRetry-After: 1": time.Second,
		"503\nRetry-After: 9\nContent-Type: application/problem+json": 9 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			transport := retry.NewTransport(newScript(text))
			shed := make(chan time.Duration)
			go func() { shed <- timeCall(t, transport, low) }()
			synctest.Wait()
			took := timeCall(t, transport, high)
			if took != want {
				t.Errorf("%q: the other call took %v, want %v", text, took, want)
			}
			took = <-shed
			if took < time.Second {
				t.Errorf("%q: it was retried after %v", text, took)
			}
		})
	}
}

func TestShedCallsAreRetriedWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int64
		transport := retry.NewTransport(roundTripper(func(*http.Request) (*http.Response, error) {
			requests.Add(1)
			return reply(shedReply), nil
		}))
		together(500, func() { status(t, transport, "POST") })
		retries := requests.Load() - 500
		if retries < 50 || retries > 110 {
			t.Errorf("500 calls made %d retries, want 50 and up to a tenth more", retries)
		}
	})
}
