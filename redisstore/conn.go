package redisstore

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// conn is a connection that outlives a read which has timed out. go-redis closes such a
// connection, and its reply would be lost.
//
// It belongs to go-redis until a read times out before any of the reply has come. It is then
// handed off, for good: go-redis gets a [lateReply], whose holder may read the reply. Either
// way it is closed in the end, at the latest when its patience has passed after Close.
type conn struct {
	net.Conn
	patience time.Duration // for a reply

	replying  bool // some of the reply has been read
	handedOff atomic.Bool
}

// dialer returns a go-redis dialer that makes a [conn] of each connection.
func dialer(settings *tls.Config, patience time.Duration) func(context.Context, string, string) (net.Conn, error) {
	dial := redis.NewDialer(&redis.Options{TLSConfig: settings, DialTimeout: patience})
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		raw, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &conn{Conn: raw, patience: replyPatience(patience)}, nil
	}
}

// SetWriteDeadline ignores a caller's short patience, which a busy process can use up
// before it writes. One request does not fill the socket's buffer, so it cannot block.
func (c *conn) SetWriteDeadline(time.Time) error {
	return c.Conn.SetWriteDeadline(time.Now().Add(c.patience))
}

func (c *conn) Write(b []byte) (int, error) {
	c.replying = false
	return c.Conn.Write(b)
}

func (c *conn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.replying = c.replying || n > 0
	if !c.replying && errors.Is(err, os.ErrDeadlineExceeded) {
		c.handedOff.Store(true)
		return 0, lateReply{c}
	}
	return n, err
}

// Close leaves the time to read a late reply.
func (c *conn) Close() error {
	if !c.handedOff.Load() {
		return c.Conn.Close()
	}
	time.AfterFunc(c.patience, func() { c.Conn.Close() })
	return nil
}

// SyscallConn lets go-redis see that the server has closed an idle connection.
func (c *conn) SyscallConn() (syscall.RawConn, error) {
	socket := c.Conn
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	return socket.(syscall.Conn).SyscallConn()
}

// lateReply is the error of a read that timed out before any of the reply had come.
type lateReply struct{ conn *conn }

func (lateReply) Error() string   { return "no reply in time" }
func (lateReply) Timeout() bool   { return true }
func (lateReply) Temporary() bool { return true }

// read waits for the reply of a script, which is a string or an error, and then closes
// the connection.
func (r lateReply) read() (string, error) {
	socket := r.conn.Conn
	defer socket.Close()
	_ = socket.SetReadDeadline(time.Now().Add(r.conn.patience))
	in := bufio.NewReader(socket)
	line, err := in.ReadString('\n')
	if err != nil {
		return "", err
	}
	kind := line[0]
	text := strings.TrimSpace(line[1:])
	size, err := strconv.ParseUint(text, 10, 24)
	switch {
	case kind == '-':
		return "", errorReply(text)
	case kind != '$' || err != nil:
		return "", errors.New("the reply is not a script's")
	}
	reply := make([]byte, size)
	_, err = io.ReadFull(in, reply)
	return string(reply), err
}

// errorReply is a [redis.Error].
type errorReply string

func (e errorReply) Error() string { return string(e) }
func (errorReply) RedisError()     {}
