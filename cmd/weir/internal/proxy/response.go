package proxy

import (
	"net/http"
	"strings"
)

// responseWriter keeps net/http from adding to a response what the upstream did not send.
type responseWriter struct {
	http.ResponseWriter
	request *http.Request
	// headOnly is set for an HTTP/2 response that has no body. Its head must also end its
	// stream, or gRPC would not read that head as the call's status.
	headOnly bool
	lastByte lastByte
}

func (w *responseWriter) Write(p []byte) (int, error) { return w.lastByte.write(w.ResponseWriter, p) }

func (w *responseWriter) WriteHeader(status int) {
	switch {
	case status == http.StatusContinue:
		return // the server sends its own, when the transport starts to read the body
	case status < http.StatusOK && !w.request.ProtoAtLeast(1, 1):
		return // HTTP/1.0 has no interim responses
	case status == http.StatusNotModified:
		w.Header()["content-type"] = w.Header()["Content-Type"] // the server drops it under its usual spelling
		delete(w.Header(), "Content-Type")
	case status >= http.StatusOK && w.Header()["Content-Type"] == nil:
		w.Header()["Content-Type"] = nil // an entry with no value stops the server from guessing
	}
	w.ResponseWriter.WriteHeader(status)
	// A header would otherwise be sent again, in the trailer of the same name.
	for name := range strings.SplitSeq(w.Header().Get("Trailer"), ", ") {
		delete(w.Header(), name)
	}
}

// FlushError is for [http.ResponseController].
func (w *responseWriter) FlushError() error {
	if w.headOnly {
		return nil
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Unwrap is for [http.ResponseController].
func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
