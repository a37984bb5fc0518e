package main

import (
	"context"
	"net/http"
	"os"
	"strconv"

	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/go-kratos/aegis/ratelimit"
	"github.com/go-kratos/aegis/ratelimit/bbr"
	gclhttp "github.com/platinummonkey/go-concurrency-limits/http"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/bench/internal/peers"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/shed"
)

const (
	noLimiter   = "none"
	weirLimiter = "weir"

	// highPath is where the requests of high priority go.
	highPath = "/checkout"
)

type limiter struct {
	name       string
	wrap       func(http.Handler) http.Handler
	watchesCPU bool
}

var limiters = []limiter{
	{name: noLimiter, wrap: func(next http.Handler) http.Handler { return next }},
	{name: weirLimiter, wrap: shedder},
	{name: "vegas-lifo", wrap: vegasLIFO},
	{name: "failsafe", wrap: failsafe},
	{name: "failsafe-priorities", wrap: failsafePriorities},
	{name: "aegis", wrap: aegis, watchesCPU: true},
}

func shedder(next http.Handler) http.Handler {
	return withPriority(httplimit.Shed(shed.New())(next))
}

func withPriority(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == highPath {
			r = r.WithContext(weir.WithPriority(r.Context(), weir.PriorityHigh))
		}
		next.ServeHTTP(w, r)
	})
}

func vegasLIFO(next http.Handler) http.Handler {
	return gclhttp.NewServerMiddleware(gclhttp.WithLimiter(peers.VegasLIFO()))(next)
}

func failsafe(next http.Handler) http.Handler {
	return failsafehttp.NewHandler(next, peers.Failsafe())
}

// failsafePriorities takes permits itself, because failsafehttp's handler does not show the
// limiter the request's context, and so its priority.
func failsafePriorities(next http.Handler) http.Handler {
	l := peers.FailsafePriorities(context.Background())
	return withPriority(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		permit, err := l.AcquirePermit(peers.FailsafeContext(r.Context(), ""))
		if err != nil {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		defer peers.FailsafeDone(r.Context(), permit)
		next.ServeHTTP(w, r)
	}))
}

// aegis watches the CPU of the whole machine, of which the server has one core. Its default
// threshold is scaled to that core, or it would never be reached.
func aegis(next http.Handler) http.Handler {
	const defaultThreshold = 800 // in thousandths
	cores, _ := strconv.ParseInt(os.Getenv(coresVariable), 10, 64)
	l := bbr.NewLimiter(bbr.WithCPUThreshold(defaultThreshold / max(cores, 1)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		done, err := l.Allow()
		if err != nil {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		defer done(ratelimit.DoneInfo{})
		next.ServeHTTP(w, r)
	})
}
