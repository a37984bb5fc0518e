package redisstore

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/weir-go/weir/internal/fleet"
)

// endpoint is an address, and how to speak to it.
type endpoint struct {
	network, address string
	tls              *tls.Config // nil for plain text
}

const (
	pingCommand  = "*1\r\n$4\r\nPING\r\n"
	helloCommand = "*2\r\n$5\r\nHELLO\r\n$1\r\n2\r\n"
)

// diagnose looks into what seems to be an outage at first contact. A server that hangs
// up on a client, or ignores it, may be well, and waiting would never mend that. It
// returns the fault if it finds one, and otherwise the outage.
func (l *link) diagnose(ctx context.Context, outage error) error {
	cause, _ := errors.AsType[fleet.Outage](outage)
	if l.endpoint.address == "" || isReply(cause.Cause) {
		return outage
	}
	// Each finding is made twice over, so that a server which has just come or gone is not blamed.
	var fault error
	err := l.try(ctx, l.endpoint, pingCommand)
	switch {
	case err == nil:
		fault = l.diagnoseHello(ctx)
	case isTLSAlert(err):
		fault = classify(err)
	default:
		fault = l.diagnoseScheme(ctx)
	}
	if fault == nil {
		return outage
	}
	return fault
}

// diagnoseHello is for a server that answers PING. It returns nil if it finds no fault.
func (l *link) diagnoseHello(ctx context.Context) error {
	helloErr := l.try(ctx, l.endpoint, helloCommand)
	if helloErr == nil {
		return nil
	}
	pingErr := l.try(ctx, l.endpoint, pingCommand)
	stillAnswersPing := pingErr == nil
	if !stillAnswersPing {
		return nil
	}
	return errors.New("redisstore: the server answers PING but drops a connection that starts with HELLO, as twemproxy does; connect to Redis itself, or through a proxy that answers HELLO")
}

// diagnoseScheme is for a server that does not answer PING. It tries with TLS if the URL is
// without, and the reverse. It returns nil if it finds no fault.
func (l *link) diagnoseScheme(ctx context.Context) error {
	other := l.endpoint
	other.tls = nil
	if l.endpoint.tls == nil {
		other.tls = &tls.Config{InsecureSkipVerify: true} // it is sent nothing but PING
	}
	otherErr := l.try(ctx, other, pingCommand)
	speaksOtherScheme := otherErr == nil || isTLSAlert(otherErr)
	if !speaksOtherScheme {
		return nil
	}
	ownErr := l.try(ctx, l.endpoint, pingCommand)
	switch {
	case ownErr == nil:
		return nil
	case l.endpoint.tls == nil:
		return errors.New("redisstore: the server speaks TLS; start the URL with rediss://")
	}
	return errors.New("redisstore: the server does not speak TLS; start the URL with redis://")
}

// try is ask with a short timeout, as a server that is down takes all of it.
func (l *link) try(ctx context.Context, e endpoint, command string) error {
	ctx, cancel := context.WithTimeout(ctx, l.patience/4)
	defer cancel()
	return e.ask(ctx, command)
}

// ask sends one command on a new connection. It returns nil for any reply in Redis's
// protocol, even an error.
func (e endpoint) ask(ctx context.Context, command string) error {
	dial := new(net.Dialer).DialContext
	if e.tls != nil {
		dial = (&tls.Dialer{Config: e.tls}).DialContext
	}
	conn, err := dial(ctx, e.network, e.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)

	// Under TLS 1.3, a server refuses a client's certificate after the handshake. If that
	// fails the write, the reason is still there to be read.
	_, _ = io.WriteString(conn, command)
	first, err := bufio.NewReader(conn).ReadByte()
	if err == nil && !strings.ContainsRune("+-*%", rune(first)) {
		return errors.New("the reply is not in Redis's protocol")
	}
	return err
}
