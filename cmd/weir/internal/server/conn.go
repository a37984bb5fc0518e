package server

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/cmd/weir/internal/stall"
)

// clientConn is a client's connection.
//
// Errors in setting a deadline are ignored in this file, because the read
// that follows then fails too.
type clientConn struct {
	stall.Conn
	timeouts  *timeouts
	abandoned atomic.Bool
}

type clientConnKey struct{}

// withClientConn is the server's ConnContext.
func withClientConn(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, clientConnKey{}, conn)
}

func clientConnOf(ctx context.Context) *clientConn { return ctx.Value(clientConnKey{}).(*clientConn) }

// abandon gives up on the body of an HTTP/1 request, and so on the connection. Without
// it net/http would wait for that body after the response, with no deadline.
func (c *clientConn) abandon() {
	c.abandoned.Store(true)
	_ = c.SetReadDeadline(time.Now())
}

func (c *clientConn) Read(p []byte) (int, error) {
	if c.abandoned.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	return c.Conn.Read(p)
}

func (c *clientConn) Close() error {
	if !c.abandoned.Load() {
		return c.Conn.Close()
	}
	go c.linger()
	return nil
}

// linger discards what the client is still sending, for a short while, and then closes
// the connection. To close it with data unread would reset it, and a client that is
// busy uploading would see that error in place of the response.
func (c *clientConn) linger() {
	defer time.AfterFunc(c.timeouts.request, func() { c.Conn.Close() }).Stop()
	defer c.Conn.Close()
	err := c.CloseWrite()
	for err == nil {
		_ = c.SetReadDeadline(time.Now().Add(c.timeouts.linger))
		_, err = io.CopyN(io.Discard, c.Conn, 1<<10)
	}
}
