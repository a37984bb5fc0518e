package httplimit

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/felixge/httpsnoop"

	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/internal/counting"
	"github.com/weir-go/weir/internal/request"
)

// bufferedBytes is how much of a body net/http takes before it writes to the connection.
const bufferedBytes = 2048

// answer ends a request's work, for the shedder, when the service has begun to answer. That is
// just before any of the body leaves for the client, so that a slow reader holds no place. A head
// alone is no answer, as the work may follow it, unless it opens a stream.
type answer struct {
	work     *admit.Work
	request  *http.Request
	response http.ResponseWriter

	hasHead   bool
	hasLength bool // the head states the length of the body, which a stream's does not
	status    int  // 0 if the client had left before the head
	written   int  // bytes of the body, until there are more than bufferedBytes
}

// followAnswer returns next as a handler that tells the work of its answer. The outer writer is the
// one that the middleware was given.
func followAnswer(next http.Handler, work *admit.Work, outer http.ResponseWriter) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inner := r
		if r.ContentLength != 0 && r.Body != nil && !isAllReadAhead(r.Body) {
			inner = r.WithContext(r.Context())
			inner.Body = clientBody{ReadCloser: r.Body, work: work}
		}
		a := &answer{work: work, request: r, response: w}
		next.ServeHTTP(a.wrap(), inner)
		a.noteHead(unseenStatus(outer))
		a.begin()
		copyBack(r, inner)
	})
}

// unseenStatus is that of a handler that has sent no head through the middleware.
func unseenStatus(w http.ResponseWriter) int {
	router, knowsStatus := w.(routerWriter)
	if knowsStatus && router.Status() != 0 {
		return router.Status()
	}
	return http.StatusOK
}

// wrap returns a ResponseWriter with the same optional methods as the followed one.
func (a *answer) wrap() http.ResponseWriter {
	return httpsnoop.Wrap(a.response, httpsnoop.Hooks{
		WriteHeader: func(httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc { return a.writeHeader },
		Write:       func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return a.Write },
		Flush: func(flush httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				a.beginFlush()
				defer a.work.EndClientWait()
				flush()
			}
		},
		FlushError: func(flush httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error {
				a.beginFlush()
				defer a.work.EndClientWait()
				return flush()
			}
		},
		ReadFrom: func(readFrom httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(source io.Reader) (int64, error) { return a.copyFrom(source, readFrom) }
		},
		Hijack: func(hijack httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) {
				a.noteHead(http.StatusSwitchingProtocols)
				a.begin()
				return hijack()
			}
		},
	})
}

func (a *answer) begin() { a.work.End(a.status) }

func (a *answer) writeHeader(status int) {
	if isInterim(status) { // which is sent at once
		a.work.BeginClientWait()
		defer a.work.EndClientWait()
	} else {
		a.noteHead(status)
	}
	a.response.WriteHeader(status)
}

func isInterim(status int) bool { return status < http.StatusOK && !counting.IsFinal(status) }

func (a *answer) noteHead(status int) {
	if a.hasHead {
		return
	}
	a.hasHead = true
	h := a.response.Header()
	a.hasLength = h["Content-Length"] != nil
	contentType := h.Get("Content-Type")
	isRPC := request.IsGRPC(contentType)
	if isRPC {
		rpcStatus, hasStatus := rpcStatusOf(h)
		if hasStatus {
			status = rpcStatus
		}
	}
	if a.request.Context().Err() == nil {
		a.status = status
	}
	if isRPC || status == http.StatusSwitchingProtocols || strings.HasPrefix(contentType, "text/event-stream") {
		a.begin()
	}
}

func (a *answer) Write(p []byte) (int, error) {
	a.noteHead(http.StatusOK)
	if a.written <= bufferedBytes {
		a.written += len(p)
		if a.written > bufferedBytes {
			a.begin()
		}
	}
	return a.response.Write(p)
}

// beginFlush begins a wait for the client, who can hold up even a head by reading nothing.
func (a *answer) beginFlush() {
	a.noteHead(http.StatusOK)
	if a.written > 0 {
		a.begin()
	} else if !a.hasLength {
		a.work.EndAfterSilence(a.status)
	}
	a.work.BeginClientWait()
}

// copyFrom waits for the start of the source, which may be the service's work, and leaves the rest
// to the server, which may use sendfile.
func (a *answer) copyFrom(source io.Reader, readFrom httpsnoop.ReadFromFunc) (int64, error) {
	start, err := io.Copy(a, io.LimitReader(source, bufferedBytes+1))
	if err != nil || start <= bufferedBytes {
		return start, err
	}
	rest, err := readFrom(source)
	return start + rest, err
}

// clientBody is a body that is still arriving.
type clientBody struct {
	io.ReadCloser
	work *admit.Work
}

func (b clientBody) Read(p []byte) (int, error) {
	b.work.BeginClientWait()
	defer b.work.EndClientWait()
	return b.ReadCloser.Read(p)
}

// Close may wait too, as net/http reads what is left.
func (b clientBody) Close() error {
	b.work.BeginClientWait()
	defer b.work.EndClientWait()
	return b.ReadCloser.Close()
}
