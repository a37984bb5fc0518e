package retry_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/retry"
)

// erratic is a server that answers at random, and checks that its account-wide pauses are kept.
type erratic struct {
	t           *testing.T
	labelFormat string

	mu                      sync.Mutex
	pausedFrom, pausedUntil time.Time
}

func (e *erratic) RoundTrip(*http.Request) (*http.Response, error) {
	e.mu.Lock()
	if time.Now().After(e.pausedFrom) && time.Now().Before(e.pausedUntil) {
		e.t.Errorf("a request came %v before the end of a pause", time.Until(e.pausedUntil))
	}
	e.mu.Unlock()
	time.Sleep(rand.N(300 * time.Millisecond))

	label := fmt.Sprintf(e.labelFormat, rand.N(3))
	switch rand.N(20) {
	case 0:
		e.mu.Lock()
		defer e.mu.Unlock()
		e.pausedFrom = time.Now()
		e.pausedUntil = time.Now().Add(2 * time.Second)
		return reply("429\nRetry-After: 2\nX-RateLimit-Global: true\n" + label), nil
	case 1:
		return reply("429\n" + label), nil
	case 2:
		return reply("500"), nil
	case 3:
		return reply("200"), nil
	default:
		return reply(fmt.Sprintf("200\nX-RateLimit-Remaining: %d\nX-RateLimit-Reset: %d\n%s", rand.N(5), rand.N(3), label)), nil
	}
}

// A call that nobody wakes would leave the bubble deadlocked, which fails the test.
func TestEveryCallEndsAndNoPauseIsBroken(t *testing.T) {
	paths := []string{"/search/issues", "/channels/1/messages", "/channels/2/messages", "/a", "/b"}
	for _, labelFormat := range []string{"X-RateLimit-Resource: r%d", "X-RateLimit-Bucket: b%d", "X-RateLimit-Limit: 1%d", "X-None: %d"} {
		for range 20 {
			synctest.Test(t, func(t *testing.T) {
				transport := retry.NewTransport(&erratic{t: t, labelFormat: labelFormat})
				together(100, func() {
					time.Sleep(rand.N(3 * time.Second))
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					switch rand.N(4) {
					case 0:
						defer time.AfterFunc(rand.N(5*time.Second), cancel).Stop()
					case 1:
						var stop context.CancelFunc
						ctx, stop = context.WithTimeout(ctx, rand.N(5*time.Second))
						defer stop()
					}
					_, _ = call(ctx, transport, "GET", "http://api.test"+paths[rand.N(len(paths))])
				})
			})
		}
	}
}
