package proxy

import (
	"io"
	"net/http"

	"github.com/weir-go/weir/internal/admit"
)

// lastByte keeps back the end of a body, which then leaves once the request's places are free.
// An HTTP/1 client that knows a body's length sends its next request as soon as it has that many
// bytes, and would be refused for the place of the request that it has just finished.
type lastByte struct {
	awaited int64 // how many bytes of the body are still to come; 0 if none is to be kept back
	kept    []byte
}

// lastByteOf keeps nothing back where the client waits for the handler's return anyway.
func lastByteOf(r *http.Request, response *http.Response) lastByte {
	if r.ProtoMajor != 1 || response.ContentLength <= 0 || len(response.Trailer) > 0 {
		return lastByte{}
	}
	ticket := admit.From(r.Context())
	if ticket == nil || !ticket.HoldsPlaces() {
		return lastByte{}
	}
	return lastByte{awaited: response.ContentLength}
}

func (l *lastByte) write(w io.Writer, p []byte) (int, error) {
	if l.awaited == 0 {
		return w.Write(p)
	}
	l.awaited -= int64(len(p))
	if l.awaited != 0 {
		return w.Write(p)
	}
	last := len(p) - 1
	n, err := w.Write(p[:last])
	if err != nil {
		return n, err
	}
	l.kept = []byte{p[last]}
	return len(p), nil
}

// send leaves the byte in the server's buffer, which is flushed after the middleware has returned.
func (l *lastByte) send(w io.Writer) {
	if l.kept != nil {
		_, _ = w.Write(l.kept) // which fails only if the client has left
	}
}
