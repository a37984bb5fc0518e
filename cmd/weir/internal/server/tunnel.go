package server

import (
	"bufio"
	"net"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/cmd/weir/internal/stall"
)

// tunnel is a client's connection after an upgrade, such as to a WebSocket. It ends when it has
// carried nothing for a long time, or for a short time once either side has finished.
type tunnel struct {
	net.Conn
	early      *bufio.Reader // what the client sent right behind its request
	timeouts   *timeouts
	silence    *time.Timer
	halfClosed atomic.Bool
}

// newTunnel takes the function that ends the request, and with it the upstream's connection.
func newTunnel(conn net.Conn, early *bufio.Reader, timeouts *timeouts, endRequest func()) *tunnel {
	t := &tunnel{Conn: conn, early: early, timeouts: timeouts}
	t.silence = time.AfterFunc(timeouts.silence, func() {
		endRequest()
		conn.Close()
	})
	return t
}

func (t *tunnel) noteTraffic() {
	t.silence.Reset(t.timeouts.silence)
	if t.halfClosed.Load() { // checked second, so that the short wait wins any race
		t.silence.Reset(t.timeouts.stall)
	}
}

func (t *tunnel) Read(p []byte) (int, error) {
	if t.early.Buffered() > 0 {
		return t.early.Read(p)
	}
	n, err := t.Conn.Read(p)
	if err != nil {
		t.halfClosed.Store(true)
	}
	t.noteTraffic()
	return n, err
}

func (t *tunnel) Write(p []byte) (int, error) {
	defer t.noteTraffic()
	return t.Conn.Write(p)
}

// CloseWrite passes on the end of what the upstream sends.
func (t *tunnel) CloseWrite() error {
	t.halfClosed.Store(true)
	t.noteTraffic()
	return stall.CloseWrite(t.Conn)
}

func (t *tunnel) Close() error {
	t.silence.Stop()
	return t.Conn.Close()
}
