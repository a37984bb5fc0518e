package httplimit

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"

	"github.com/felixge/httpsnoop"

	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/internal/counting"
	"github.com/weir-go/weir/internal/request"
	"github.com/weir-go/weir/internal/usage"
)

// watcher follows a response on its way out, and tells the ticket its outcome.
//
// It waits for the head, follows the body, and is finished when the handler returns. The ticket
// has the status before the head is passed on. A reader has a piece of the body only afterwards.
type watcher struct {
	ticket   *admit.Ticket
	warnings *admit.Warnings
	request  *http.Request
	response http.ResponseWriter

	hasHead   bool
	awaitsRPC bool // the status is that of a gRPC call, and comes in the trailers
	readers   []sourceReader
	sent      int64    // bytes of the body
	brokeOff  bool     // some of the response was not sent, or was not seen
	hijacked  net.Conn // nil unless the handler has taken the connection

	assumption *admit.Assumption // nil unless the handler has returned with no status, and 200 stands in
	assumedFor []string          // the rules that were given that status
}

type sourceReader struct {
	source *usage.Source
	*usage.Reader
}

// needsWatcher is false for most requests, whose ResponseWriter is then passed on as it is.
func needsWatcher(t *admit.Ticket, r *http.Request) bool {
	return t.NeedsResponse() || (t.HoldsPlaces() && asksForConnection(r))
}

func (m *middleware) serveWatched(next http.Handler, response http.ResponseWriter, r *http.Request, t *admit.Ticket) {
	w := &watcher{ticket: t, warnings: &m.warnings, request: r, response: response}
	panicked := true
	defer func() { w.finish(panicked) }()
	next.ServeHTTP(w.wrap(), r)
	panicked = false
}

// wrap returns a ResponseWriter with the same optional methods as the watched one.
func (w *watcher) wrap() http.ResponseWriter {
	return httpsnoop.Wrap(w.response, httpsnoop.Hooks{
		WriteHeader: func(httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc { return w.writeHeader },
		Write:       func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return w.Write },
		Flush: func(flush httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				w.noteHead(http.StatusOK)
				flush()
			}
		},
		FlushError: func(flush httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error {
				w.noteHead(http.StatusOK)
				return flush()
			}
		},
		ReadFrom: func(readFrom httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(source io.Reader) (int64, error) { return w.copyFrom(source, readFrom) }
		},
		Hijack: func(hijack httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) { return w.hijack(hijack) }
		},
	})
}

func (w *watcher) writeHeader(status int) {
	if !isInterim(status) {
		w.noteHead(status)
		w.noteLateHead(status)
	}
	w.response.WriteHeader(status)
}

// noteHead does nothing after the first time, as a response has one status.
func (w *watcher) noteHead(status int) {
	if w.hasHead {
		return
	}
	w.hasHead = true
	if status == http.StatusOK && request.IsGRPC(w.response.Header().Get("Content-Type")) {
		w.noteRPCHead()
	} else {
		w.respond(status)
	}
	for _, source := range w.ticket.Sources() {
		w.readers = append(w.readers, sourceReader{source, source.NewReader(w.response.Header())})
	}
}

// respond leaves the status unknown if the client has hung up. A handler that fails for that
// reason has not judged the request.
func (w *watcher) respond(status int) {
	if !w.hasHungUp() {
		w.ticket.Respond(status)
	}
}

func (w *watcher) hasHungUp() bool { return errors.Is(w.request.Context().Err(), context.Canceled) }

func (w *watcher) Write(p []byte) (int, error) {
	w.noteHead(http.StatusOK)
	n, err := w.response.Write(p)
	w.noteSent(int64(n), err)
	for _, reader := range w.readers {
		if reader.source.NeedsBody() {
			_, _ = reader.Write(p) // all of it, as its figure is owed even if the client has left
		}
	}
	return n, err
}

func (w *watcher) noteSent(n int64, err error) {
	if err != nil && !errors.Is(err, http.ErrBodyNotAllowed) {
		w.brokeOff = true
	}
	if w.request.Method == http.MethodHead { // the server takes its body, and drops it
		return
	}
	w.sent += n
	for _, reader := range w.readers {
		if !reader.source.NeedsBody() {
			reader.Count(n)
		}
	}
}

// copyFrom leaves the copy to the server, which may use sendfile, unless a reader needs the bytes.
func (w *watcher) copyFrom(source io.Reader, readFrom httpsnoop.ReadFromFunc) (int64, error) {
	var start int64
	if !w.hasHead {
		// An empty source sends no head, and the handler may still choose a status.
		const sniffedBytes = 512 // which the server would copy itself
		var err error
		start, err = io.Copy(w, io.LimitReader(source, sniffedBytes))
		if err != nil || start < sniffedBytes {
			return start, err
		}
	}
	if w.needsBody() {
		n, err := io.Copy(w, source)
		return start + n, err
	}
	n, err := readFrom(source)
	w.noteSent(n, err)
	return start + n, err
}

func (w *watcher) needsBody() bool {
	return slices.ContainsFunc(w.readers, func(r sourceReader) bool { return r.source.NeedsBody() })
}

// hijack takes an upgrade for granted. Whatever else a handler writes to the connection cannot be
// seen, so its status stays unknown.
func (w *watcher) hijack(hijack httpsnoop.HijackFunc) (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := hijack()
	if err != nil {
		return nil, nil, err
	}
	if w.request.Header["Upgrade"] != nil {
		w.noteHead(http.StatusSwitchingProtocols)
	}
	w.hasHead = true
	w.brokeOff = true
	w.hijacked = conn
	return conn, buffers, nil
}

func (w *watcher) finish(panicked bool) {
	if !w.hasHead && !panicked {
		w.noteUnseenHead()
	}
	w.hasHead = true // so that no later write reaches the ticket, which may be another request's by then
	if w.awaitsRPC && !panicked {
		w.respondWithRPCStatus()
	}
	if w.hijacked != nil && w.ticket.HoldsPlaces() {
		releaseWhenClosed(w.ticket.DetachPlaces(), w.hijacked)
	}
	isPartial := panicked || w.isPartial()
	for _, reader := range w.readers {
		reader.Figure(w.response.Header()) // which ends the reader, even if the ticket has no use for it
		if reader.SawLastEvent() {
			isPartial = false
		}
	}
	_ = w.ticket.Finish(admit.Outcome{Figure: w.figure, Partial: isPartial}) // the gate has logged any error
}

// rulesWith names the request's rules whose policy passes a test.
func (w *watcher) rulesWith(test func(*counting.Policy) bool) (rules []string) {
	for i := range w.ticket.Claims {
		if test(w.ticket.Policy(i)) {
			rules = append(rules, w.ticket.Claims[i].Limiter.Name())
		}
	}
	return rules
}

func settlesFromBody(p *counting.Policy) bool { return p.Settle != nil && p.Settle.NeedsBody() }

func (w *watcher) warn(rules []string, message string) {
	for _, rule := range rules {
		w.warnings.Warn(rule, message)
	}
}

// isPartial is false for a client that hangs up once it has the whole of a body of known length.
func (w *watcher) isPartial() bool {
	if w.brokeOff {
		return true
	}
	return w.hasHungUp() && w.response.Header().Get("Content-Length") != strconv.FormatInt(w.sent, 10)
}

func (w *watcher) figure(source *usage.Source) (int64, bool) {
	for _, reader := range w.readers {
		if reader.source == source {
			return reader.Figure(w.response.Header())
		}
	}
	return 0, false
}
