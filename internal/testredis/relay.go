package testredis

import (
	"bytes"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// Relay stands between a client and a real Redis, and spoils the connection.
type Relay struct {
	Addr string

	CutOff      atomic.Bool  // connections are closed as soon as they carry anything
	Swallows    atomic.Bool  // connections stay open, and nothing passes on them ever again
	CutIn       atomic.Int64 // the connection is cut after this many more writes of the client's
	DropReplies atomic.Int64 // this many scripts on a key run, and lose their replies

	// Answered counts the replies to scripts on a key that the relay has passed on.
	Answered atomic.Int64

	target    atomic.Pointer[string]
	roundTrip atomic.Int64
}

// StartRelay listens on loopback until the test ends.
func StartRelay(t testing.TB, target string) *Relay {
	r := new(Relay)
	r.SetTarget(target)
	r.Addr = serve(t, r.relay)
	return r
}

// serve handles each connection to a new loopback address, until the test ends.
func serve(t testing.TB, handle func(net.Conn)) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// URL is the relay's address as a URL.
func (r *Relay) URL() string { return "redis://" + r.Addr }

// SetTarget sends new connections to another server.
func (r *Relay) SetTarget(addr string) { r.target.Store(&addr) }

// SetRoundTrip delays what passes by half of d in each direction. It limits no throughput.
func (r *Relay) SetRoundTrip(d time.Duration) { r.roundTrip.Store(int64(d)) }

func (r *Relay) relay(client net.Conn) {
	server, err := net.Dial("tcp", *r.target.Load())
	if err != nil {
		return
	}
	c := &relayedConn{relay: r}
	go r.copy(server, client, c.passesRequest)
	r.copy(client, server, c.passesReply)
}

// relayedConn is what the two directions of one connection share.
type relayedConn struct {
	relay        *Relay
	cutsAtReply  atomic.Bool
	awaitsScript atomic.Bool
}

// passesRequest passes every request, and notes what is to become of its reply.
func (c *relayedConn) passesRequest(request []byte) bool {
	writesLeft := c.relay.CutIn.Add(-1)
	if writesLeft == 0 {
		c.cutsAtReply.Store(true)
	}
	isScriptOnKey := bytes.Contains(request, []byte("evalsha")) && bytes.Contains(request, []byte(":{"))
	if !isScriptOnKey {
		return true
	}
	c.awaitsScript.Store(true)
	dropsLeft := c.relay.DropReplies.Add(-1)
	if dropsLeft >= 0 {
		c.cutsAtReply.Store(true)
	}
	return true
}

func (c *relayedConn) passesReply([]byte) bool {
	if c.cutsAtReply.Load() {
		return false
	}
	answersScript := c.awaitsScript.Swap(false)
	if answersScript {
		c.relay.Answered.Add(1)
	}
	return true
}

// delayed is data on its way through the relay.
type delayed struct {
	data []byte
	due  time.Time
}

// copy passes data on until passes says no, and then closes the connection.
func (r *Relay) copy(to, from net.Conn, passes func([]byte) bool) {
	defer to.Close()
	queue := make(chan delayed, 1024)
	go r.readInto(queue, from, passes)
	for piece := range queue {
		time.Sleep(time.Until(piece.due))
		_, _ = to.Write(piece.data) // the other direction notices a closed connection
	}
}

func (r *Relay) readInto(queue chan<- delayed, from net.Conn, passes func([]byte) bool) {
	defer close(queue)
	buffer := make([]byte, 1<<16)
	swallowed := false
	for {
		n, err := from.Read(buffer)
		if err != nil || r.CutOff.Load() {
			return
		}
		passed := passes(buffer[:n])
		if !passed {
			return
		}
		swallowed = swallowed || r.Swallows.Load()
		if !swallowed {
			oneWay := time.Duration(r.roundTrip.Load() / 2)
			queue <- delayed{data: bytes.Clone(buffer[:n]), due: time.Now().Add(oneWay)}
		}
	}
}
