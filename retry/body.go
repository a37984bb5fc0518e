package retry

import (
	"bytes"
	"io"
	"net/http"
	"time"
)

// bodyPatience is the longest that a response's body can hold up a decision.
const bodyPatience = time.Second

// withBody copies a request, as a RoundTripper may not change its caller's.
func withBody(r *http.Request, body io.ReadCloser) *http.Request {
	out := *r
	out.Body = body
	return &out
}

func closeBody(r *http.Request) {
	if r.Body != nil {
		r.Body.Close()
	}
}

// drain frees a response's connection. It returns the response with its body in
// memory, or nil if the body is large or slow.
func drain(response *http.Response) *http.Response {
	const most = 256 << 10
	if response == nil {
		return nil
	}
	_, whole := peek(response, most)
	if whole {
		return response
	}
	response.Body.Close()
	return nil
}

// peek returns about the first most bytes of a response's body, or what has come within
// bodyPatience. Whoever reads the body afterwards still gets every byte and any error.
// If that was the whole body, its connection has been freed.
func peek(response *http.Response, most int) (start []byte, whole bool) {
	source := response.Body
	if source == nil || source == http.NoBody {
		return nil, true
	}
	impatient := time.NewTimer(bodyPatience)
	defer impatient.Stop()
	resume := func(rest io.Reader) {
		response.Body = splicedBody{io.MultiReader(bytes.NewReader(start), rest), source}
	}

	for len(start) < most {
		read := startRead(source)
		select {
		case <-read.done:
		case <-impatient.C:
			resume(read)
			return start, false
		}
		if read.err != nil && !read.atEnd {
			resume(read)
			return start, false
		}
		start = append(start, read.data...)
		if read.atEnd {
			source.Close()
			response.Body = io.NopCloser(bytes.NewReader(start))
			return start, true
		}
	}
	resume(source)
	return start, false
}

type splicedBody struct {
	io.Reader
	io.Closer
}

// backgroundRead is one Read that its caller can stop waiting for. As a reader, it gives
// the result of that Read and then the rest of the source. Closing the source ends it.
type backgroundRead struct {
	source io.Reader
	done   chan struct{} // closed once the fields below are set
	data   []byte
	err    error
	atEnd  bool
}

func startRead(source io.Reader) *backgroundRead {
	read := &backgroundRead{source: source, done: make(chan struct{})}
	go func() {
		defer close(read.done)
		buffer := make([]byte, 4<<10)
		n, err := source.Read(buffer)
		read.data = buffer[:n]
		read.err = err
		read.atEnd = err == io.EOF
	}()
	return read
}

func (b *backgroundRead) Read(p []byte) (int, error) {
	<-b.done
	if len(b.data) > 0 {
		n := copy(p, b.data)
		b.data = b.data[n:]
		return n, nil
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.source.Read(p)
}
