package httplimit

import (
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/weir-go/weir"
)

// This file holds the places of a connection that outlives its handler, as a WebSocket may.
//
// To hear of the close, the connection would have to be wrapped, and that breaks code which needs
// a *net.TCPConn or a *tls.Conn. So its file descriptor is looked at from time to time.

const (
	firstCloseCheck   = 10 * time.Millisecond
	slowestCloseCheck = time.Second
)

func asksForConnection(r *http.Request) bool {
	return r.Header["Upgrade"] != nil || r.Method == http.MethodConnect
}

// releaseWhenClosed releases at once if the connection hides its file descriptor.
func releaseWhenClosed(permit *weir.Permit, conn net.Conn) {
	checkAfter(firstCloseCheck, permit, descriptorOf(conn))
}

func checkAfter(wait time.Duration, permit *weir.Permit, descriptor syscall.RawConn) {
	isOpen := descriptor != nil && descriptor.Control(func(uintptr) {}) == nil
	if !isOpen {
		permit.Release()
		return
	}
	time.AfterFunc(wait, func() { checkAfter(min(2*wait, slowestCloseCheck), permit, descriptor) })
}

// descriptorOf is nil if the connection has none, or is closed.
func descriptorOf(conn net.Conn) syscall.RawConn {
	switch conn := conn.(type) {
	case syscall.Conn:
		descriptor, err := conn.SyscallConn()
		if err == nil {
			return descriptor
		}
	case interface{ NetConn() net.Conn }: // such as a *tls.Conn
		return descriptorOf(conn.NetConn())
	}
	return nil
}
