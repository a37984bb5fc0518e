package retry_test

import (
	"context"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/retry"
)

func TestAnAttemptHoldsItsPlaceUntilItsBodyEnds(t *testing.T) {
	for name, end := range map[string]func(*http.Response, context.CancelFunc){
		"read":      func(r *http.Response, _ context.CancelFunc) { _, _ = io.ReadAll(r.Body) },
		"closed":    func(r *http.Response, _ context.CancelFunc) { r.Body.Close() },
		"cancelled": func(_ *http.Response, cancel context.CancelFunc) { cancel() },
	} {
		synctest.Test(t, func(t *testing.T) {
			store := weir.NewMemory()
			places, _ := weir.New(store, "places", weir.InFlight(1))
			tokens, _ := weir.New(store, "tokens", weir.SlidingLog(100, time.Hour))
			claims := func(*http.Request) []weir.Claim { return []weir.Claim{places.Claim("k", 1), tokens.Claim("k", 30)} }
			transport := retry.NewTransport(newScript("429\nRetry-After: 1", "200"), retry.WithClaims(claims))
			left := func(l *weir.Limiter) int64 {
				synctest.Wait()
				d, _ := l.Peek(t.Context(), "k", 0)
				return d.Remaining
			}

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			response, err := call(ctx, transport, http.MethodGet, "http://example.com/")
			if err != nil || response.StatusCode != http.StatusOK || left(places) != 0 {
				t.Fatalf("got %v and %v, with %d places left", response, err, left(places))
			}
			end(response, cancel)
			if err := retry.Settle(response, 9, "tokens"); err != nil || left(places) != 1 || left(tokens) != 90 {
				t.Errorf("once %s, %d places and %d tokens are left, and the error is %v", name, left(places), left(tokens), err)
			}
		})
	}
}
