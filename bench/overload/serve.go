package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"time"
)

// serveCommand is followed by the work, or the URL of a server to be a proxy for, and the limiter.
const serveCommand = "serve"

const (
	cpuWork  = "cpu"
	poolWork = "pool"

	// cpuSteps take several milliseconds, which is far more than sending a request does.
	cpuSteps  = 3_000_000
	poolSize  = 8
	queryTime = 40 * time.Millisecond
)

// serve is the whole of a server's or a proxy's process.
func serve(work, limiterName string) error {
	i := slices.IndexFunc(limiters, func(l limiter) bool { return l.name == limiterName })
	if i < 0 {
		return fmt.Errorf("unknown limiter %q", limiterName)
	}
	handler, err := handlerOf(work)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", anyPort)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "listening on %s\n", listener.Addr())
	return http.Serve(listener, limiters[i].wrap(handler))
}

func handlerOf(work string) (http.Handler, error) {
	switch work {
	case cpuWork:
		return http.HandlerFunc(compute), nil
	case poolWork:
		return make(pool, poolSize), nil
	}
	upstream, err := url.Parse(work)
	if err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	proxy.Transport = newTransport()
	proxy.ErrorLog = log.New(io.Discard, "", 0) // it would log every client that hangs up
	return proxy, nil
}

// compute does a fixed amount of work, whether or not its client is still there.
func compute(w http.ResponseWriter, _ *http.Request) {
	x := uint64(1)
	for range cpuSteps {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	fmt.Fprintln(w, x)
}

// pool holds a token for each connection in use. A request stops waiting for one when its client
// hangs up, as in database/sql. A query that has begun runs to its end.
type pool chan struct{}

func (p pool) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case p <- struct{}{}:
		time.Sleep(queryTime)
		<-p
	case <-r.Context().Done():
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}
