package proxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// upload is a request's body on its way to the upstream.
type upload struct {
	io.ReadCloser
	in       *http.Request
	trailers http.Header // of the request to the upstream
	readErr  atomic.Pointer[error]
	closed   atomic.Bool

	conn atomic.Pointer[upstreamConn] // nil under HTTP/2
	// sending ends when the transport has written the body or failed to, or the request ends.
	sending     context.Context
	stopSending context.CancelCauseFunc
}

// errSent is why an upload that reached its end is no longer being sent.
var errSent = errors.New("the body has been sent")

func newUpload(r *http.Request) *upload {
	u := &upload{ReadCloser: r.Body, in: r}
	u.sending, u.stopSending = context.WithCancelCause(r.Context())
	return u
}

// request is the client's request, with the upload as its body.
func (u *upload) request() *http.Request {
	trace := &httptrace.ClientTrace{
		GotConn:              u.gotConn,
		GotFirstResponseByte: u.gotResponse,
		WroteRequest:         u.wroteRequest,
	}
	r := u.in.WithContext(httptrace.WithClientTrace(u.in.Context(), trace))
	r.Body = u
	return r
}

func (u *upload) gotConn(info httptrace.GotConnInfo) {
	if conn, ok := info.Conn.(*upstreamConn); ok {
		u.conn.Store(conn)
	}
}

func (u *upload) gotResponse() {
	conn := u.conn.Load()
	if conn != nil && !u.finished() {
		conn.upload.Store(u)
	}
}

func (u *upload) wroteRequest(info httptrace.WroteRequestInfo) {
	if info.Err != nil {
		u.stopSending(info.Err)
		return
	}
	u.stopSending(errSent)
}

func (u *upload) finished() bool { return u.sending.Err() != nil }

// wait returns when the upload has finished, and reports whether all of it was sent.
func (u *upload) wait() (sent bool) {
	<-u.sending.Done()
	return errors.Is(context.Cause(u.sending), errSent)
}

// attach makes the upload the body of the request to the upstream.
func (u *upload) attach(out *http.Request) {
	u.trailers = out.Trailer
	if len(out.Trailer) > 0 {
		out.ContentLength = -1 // in HTTP/1, only a chunked body has trailers
	}
	// The transport closes a body to end its own read of it, as when the upstream finishes a
	// gRPC stream first. ReverseProxy hides that call, because under HTTP/1 it would block.
	if u.in.ProtoMajor == 2 {
		out.Body = u
	}
}

func (u *upload) Close() error {
	u.closed.Store(true)
	return u.ReadCloser.Close()
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	switch {
	case err == nil || u.closed.Load():
	case !errors.Is(err, io.EOF):
		u.readErr.Store(new(err))
	case u.trailers != nil:
		maps.Copy(u.trailers, u.in.Trailer)
	}
	return n, err
}

// clientError is why the client's body could not be read, if there is one and it could not.
func (u *upload) clientError() error {
	if u == nil || u.readErr.Load() == nil {
		return nil
	}
	return *u.readErr.Load()
}
