// Package stall tells a peer that has stopped reading from one that reads slowly.
package stall

import (
	"errors"
	"net"
	"os"
	"time"
)

// Timeout is how long a peer may take to read, or to send, the next piece of a body.
const Timeout = time.Minute

// Conn is a TCP connection whose writes fail once the peer has read nothing for Patience. A
// timeout on a whole response would also cut off streams, and requests that wait in a queue.
type Conn struct {
	net.Conn
	Patience time.Duration
}

// Write tries again several times within its patience. The system wakes a blocked writer only
// when much of its buffer is free, which takes a slow reader minutes, but it lets a new write
// use any room at all.
func (c Conn) Write(p []byte) (written int, err error) {
	const tries = 4
	for fruitless := 0; fruitless < tries; fruitless++ {
		_ = c.SetWriteDeadline(time.Now().Add(c.Patience / tries)) // if this fails, so does the write
		var n int
		n, err = c.Conn.Write(p[written:])
		written += n
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if n > 0 {
			fruitless = 0
		}
	}
	return written, err
}

// CloseWrite ends what is sent, and leaves the connection open for reading.
func (c Conn) CloseWrite() error { return CloseWrite(c.Conn) }

// CloseWrite is that method of a TCP or a TLS connection.
func CloseWrite(conn net.Conn) error { return conn.(interface{ CloseWrite() error }).CloseWrite() }
