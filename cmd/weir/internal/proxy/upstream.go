package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/grpcstatus"
)

const (
	dialTimeout = 30 * time.Second
	// idleConnections is how many connections are kept for later requests.
	idleConnections = 1024
	// continueTimeout is how long the upstream has to answer Expect: 100-continue before
	// the body is sent anyway.
	continueTimeout = time.Second
	// closeGrace is how long a connection that is about to close is left for bytes that
	// are already on their way.
	closeGrace = time.Second
)

// ParseUpstream reads the URL of an upstream.
func ParseUpstream(text string) (*url.URL, error) {
	target, err := url.Parse(text)
	if err != nil || target.Host == "" || target.User != nil || !slices.Contains([]string{"http", "https", "h2c"}, target.Scheme) {
		return nil, errors.New("--upstream needs a URL with no password, such as http://127.0.0.1:3000")
	}
	return target, nil
}

// upstream is the service behind the proxy, and the ways to reach it.
type upstream struct {
	url       *url.URL
	basePath  string // as it is sent, with no final slash
	onlyHTTP2 bool

	http1 *http.Transport
	http2 *http.Transport // with TLS, this falls back to HTTP/1 if the upstream wants that
}

func newUpstream(target *url.URL) *upstream {
	u := &upstream{
		url:      new(*target),
		basePath: strings.TrimSuffix(target.EscapedPath(), "/"),
		http1:    newTransport(),
		http2:    newTransport(),
	}
	if target.Scheme == "h2c" {
		u.url.Scheme = "http"
		u.onlyHTTP2 = true
	}

	dialer := &net.Dialer{Timeout: dialTimeout}
	u.http1.Protocols.SetHTTP1(true)
	u.http1.DialContext = wrapDial(dialer.DialContext)
	u.http1.DialTLSContext = wrapDial((&tls.Dialer{NetDialer: dialer}).DialContext)

	u.http2.DialContext = dialer.DialContext
	u.http2.Protocols.SetHTTP1(u.isSecure())
	u.http2.Protocols.SetHTTP2(u.isSecure())
	u.http2.Protocols.SetUnencryptedHTTP2(!u.isSecure())
	return u
}

func newTransport() *http.Transport {
	return &http.Transport{
		Protocols:             new(http.Protocols),
		DisableCompression:    true,
		MaxIdleConnsPerHost:   idleConnections,
		IdleConnTimeout:       90 * time.Second,
		TLSHandshakeTimeout:   dialTimeout,
		ExpectContinueTimeout: continueTimeout,
	}
}

func (u *upstream) isSecure() bool { return u.url.Scheme == "https" }

// transportFor keeps the client's version of HTTP where the upstream is known to speak it.
// Without TLS an upstream cannot be asked, but one that serves gRPC must speak HTTP/2.
func (u *upstream) transportFor(r *http.Request) *http.Transport {
	switch {
	case u.onlyHTTP2:
		return u.http2
	case r.ProtoMajor == 1:
		return u.http1
	case u.isSecure() || grpcstatus.NeedsHTTP2(r):
		return u.http2
	}
	return u.http1
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

func wrapDial(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &upstreamConn{Conn: conn, closing: make(chan struct{})}, nil
	}
}

// upstreamConn is an HTTP/1 connection on which a response may come before the request
// has ended. Left to itself, http.Transport then lets either one destroy the other.
type upstreamConn struct {
	net.Conn
	upload    atomic.Pointer[upload] // the last one that was unfinished when its response began
	closing   chan struct{}
	closeOnce sync.Once
}

// Write holds a failure back until the response has been read. An upstream that refuses
// an upload often stops reading it, and the transport would report the failed write in
// place of that refusal.
func (c *upstreamConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		select {
		case <-c.closing:
		case <-time.After(closeGrace):
		}
	}
	return n, err
}

// Close waits for an upload. The transport closes a connection as soon as the response
// has ended, but an upstream that has answered early may still be reading.
func (c *upstreamConn) Close() error {
	c.closeOnce.Do(func() { close(c.closing) })
	upload := c.upload.Load()
	if upload == nil {
		return c.Conn.Close()
	}
	go func() {
		if upload.wait() {
			time.Sleep(closeGrace) // the transport has yet to flush the end of a chunked body
		}
		c.Conn.Close()
	}()
	return nil
}

// CloseWrite passes on the end of what the client sends through a tunnel.
func (c *upstreamConn) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}
