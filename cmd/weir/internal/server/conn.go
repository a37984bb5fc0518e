package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// clientConn is a client's connection. It fails a write when the client has stopped
// reading. A timeout on the whole response would also cut off streams, and requests
// that wait in a queue.
//
// Errors in setting a deadline are ignored in this file, because the read or the write
// that follows then fails too.
type clientConn struct {
	net.Conn
	timeouts  *timeouts
	abandoned atomic.Bool
}

// halfCloser is a TCP or a TLS connection.
type halfCloser interface{ CloseWrite() error }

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

func (c *clientConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.timeouts.stall))
	return c.Conn.Write(p)
}

// CloseWrite is used by net/http, and by a tunnel.
func (c *clientConn) CloseWrite() error { return c.Conn.(halfCloser).CloseWrite() }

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

// tunnel is a client's connection after an upgrade, such as to a WebSocket.
type tunnel struct {
	net.Conn
	early    *bufio.Reader // what the client sent right behind its request
	timeouts *timeouts

	mu          sync.Mutex
	writeClosed bool
}

// extend restarts the wait for the client. That wait is short once the other side has
// finished, as nothing else would end the tunnel.
func (t *tunnel) extend() {
	t.mu.Lock()
	defer t.mu.Unlock()
	wait := t.timeouts.silence
	if t.writeClosed {
		wait = t.timeouts.request
	}
	_ = t.SetReadDeadline(time.Now().Add(wait))
}

func (t *tunnel) Read(p []byte) (int, error) {
	if t.early.Buffered() > 0 {
		return t.early.Read(p)
	}
	t.extend()
	return t.Conn.Read(p)
}

func (t *tunnel) Write(p []byte) (int, error) {
	t.extend()
	return t.Conn.Write(p)
}

// CloseWrite passes on the end of what the upstream sends.
func (t *tunnel) CloseWrite() error {
	t.mu.Lock()
	t.writeClosed = true
	t.mu.Unlock()
	t.extend()
	return t.Conn.(halfCloser).CloseWrite()
}
