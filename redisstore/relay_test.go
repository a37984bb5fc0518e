package redisstore_test

import (
	"bytes"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// relay stands between a store and a real Redis, and spoils the connection.
type relay struct {
	addr string

	cutOff      atomic.Bool  // nothing passes
	cutIn       atomic.Int64 // the connection is cut after this many more writes of the client's
	dropReplies atomic.Int64 // this many decisions run, and lose their replies
	delay       atomic.Int64 // each way
}

func startRelay(t *testing.T, target string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	r := &relay{addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client, target)
		}
	}()
	return r
}

func (r *relay) url() string { return "redis://" + r.addr }

func (r *relay) serve(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	var doomed atomic.Bool
	go r.copy(server, client, func(request []byte) bool {
		decision := bytes.Contains(request, []byte("evalsha")) && bytes.Contains(request, []byte(":{"))
		if r.cutIn.Add(-1) == 0 || decision && r.dropReplies.Add(-1) >= 0 {
			doomed.Store(true)
		}
		return true
	})
	r.copy(client, server, func([]byte) bool { return !doomed.Load() })
}

func (r *relay) copy(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	for buffer := make([]byte, 1<<16); ; {
		n, err := from.Read(buffer)
		if err != nil || r.cutOff.Load() || !pass(buffer[:n]) {
			return
		}
		time.Sleep(time.Duration(r.delay.Load()))
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
