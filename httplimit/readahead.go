package httplimit

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/buffers"
)

// The most that is read ahead: of one body, and of all bodies in the process.
const (
	maxAheadOfOne = 8 << 20
	maxAheadOfAll = 128 << 20
)

// aheadOfAll is the number of bytes that have been read ahead and that no handler has taken.
var aheadOfAll atomic.Int64

// readAhead is a body of which the start is read before the handler runs: for a key, or while the
// request waits in a queue or for a shedder. Under HTTP/1 the news that a client has hung up comes behind the body,
// so net/http hears it only once that has been read. Without this, a request that nobody is
// waiting for would go on to be served.
//
// The method fill adds to the buffer, and closes done when it stops. Read takes from the buffer,
// and after done from the source.
type readAhead struct {
	original *http.Request
	copy     *http.Request // for the handler, with this as its body
	stopped  atomic.Bool
	done     chan struct{}
	counted  atomic.Int64 // this body's part of aheadOfAll

	mu     sync.Mutex
	buffer bytes.Buffer
	err    error // that ended the source
}

func needsReadAhead(r *http.Request) bool {
	return r.ProtoMajor == 1 && r.ContentLength != 0 && r.Body != nil
}

func newReadAhead(r *http.Request) *readAhead {
	a := &readAhead{original: r, copy: r.WithContext(r.Context()), done: make(chan struct{})}
	a.copy.Body = a
	// Reading the source writes its trailers, which must not happen under the handler's feet.
	a.copy.Trailer = r.Trailer.Clone()
	if a.copy.Trailer == nil && r.ContentLength < 0 {
		a.copy.Trailer = http.Header{}
	}
	return a
}

// startReadAhead reads in the background, until it is stopped.
func startReadAhead(r *http.Request) *readAhead {
	a := newReadAhead(r)
	go func() {
		a.fill(maxAheadOfOne, 0)
		context.AfterFunc(r.Context(), a.uncount)
	}()
	return a
}

// await returns when the reading ahead has ended, or after longest.
func (a *readAhead) await(longest time.Duration) {
	timer := time.NewTimer(longest)
	defer timer.Stop()
	select {
	case <-a.done:
	case <-timer.C:
	}
}

// isAllReadAhead reports whether a body can be read without waiting for its client.
func isAllReadAhead(body io.ReadCloser) bool {
	a, isReadAhead := body.(*readAhead)
	if !isReadAhead {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.err != nil
}

// stop ends the reading ahead, after the read that is in progress.
func (a *readAhead) stop() { a.stopped.Store(true) }

// fill reads about most bytes. Past the assured ones, it stops when the process holds too many.
func (a *readAhead) fill(most, assured int64) {
	defer close(a.done)
	piece := buffers.Pool.Get()
	defer buffers.Pool.Put(piece)
	var held int64
	var err error
	for err == nil && !a.stopped.Load() && held < most {
		if held >= assured && aheadOfAll.Load() >= maxAheadOfAll {
			return
		}
		var n int
		n, err = a.original.Body.Read(piece)
		held += int64(n)
		a.keep(piece[:n], err)
	}
}

func (a *readAhead) keep(data []byte, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.buffer.Write(data)
	a.err = err
	a.counted.Add(int64(len(data)))
	aheadOfAll.Add(int64(len(data)))
}

// uncount is called when the buffer is empty, and when the request ends.
func (a *readAhead) uncount() { aheadOfAll.Add(-a.counted.Swap(0)) }

// take returns 0 and nil if the buffer is empty and the source has not ended.
func (a *readAhead) take(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.buffer.Len() == 0 {
		return 0, a.err
	}
	n, _ := a.buffer.Read(p) // which fails only if it is empty
	if a.buffer.Len() == 0 {
		a.buffer = bytes.Buffer{} // a long response must not keep it
		a.uncount()
	}
	return n, nil
}

func (a *readAhead) Read(p []byte) (int, error) {
	if len(p) == 0 { // the source would report its end, though the buffer may have more
		return 0, nil
	}
	n, err := a.take(p)
	if n == 0 && err == nil {
		<-a.done
		n, err = a.take(p)
	}
	if n == 0 && err == nil {
		n, err = a.original.Body.Read(p)
	}
	if errors.Is(err, io.EOF) && a.copy.Trailer != nil {
		maps.Copy(a.copy.Trailer, a.original.Trailer)
	}
	return n, err
}

func (a *readAhead) Close() error { return a.original.Body.Close() }
