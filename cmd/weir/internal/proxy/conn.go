package proxy

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/cmd/weir/internal/stall"
)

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
func (c *upstreamConn) CloseWrite() error { return stall.CloseWrite(c.Conn) }
