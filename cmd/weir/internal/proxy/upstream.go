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
	"time"

	"github.com/weir-go/weir/cmd/weir/internal/stall"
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

	u.http1.Protocols.SetHTTP1(true)
	u.http1.DialContext = u.dialHTTP1
	u.http1.DialTLSContext = u.dialHTTP1

	u.http2.DialContext = dial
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

// dial makes a connection that gives up on an upstream that has stopped reading. Nothing else
// would end such an upload: the client is not being read, so its hanging up goes unheard.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return stall.Conn{Conn: conn, Patience: stall.Timeout}, nil
}

func (u *upstream) dialHTTP1(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := dial(ctx, network, address)
	if err == nil && u.isSecure() {
		conn, err = u.handshake(ctx, conn)
	}
	if err != nil {
		return nil, err
	}
	return &upstreamConn{Conn: conn, closing: make(chan struct{})}, nil
}

func (u *upstream) handshake(ctx context.Context, conn net.Conn) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	secure := tls.Client(conn, &tls.Config{ServerName: u.url.Hostname()})
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secure, nil
}
