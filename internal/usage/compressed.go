package usage

import (
	"io"
	"sync/atomic"

	"github.com/weir-go/weir/internal/buffers"
	"github.com/weir-go/weir/internal/decompress"
)

// The content of a compressed body may have freeContent bytes, and maxExpansion more for each
// byte that was sent. That bounds the processor time that a decompression bomb takes.
const (
	freeContent  = 128 << 20
	maxExpansion = 100
)

// A decompressor feeds a contentScanner from a compressed body. Decoders pull their input, so
// one runs in a goroutine behind a pipe. That goroutine owns the scanner until done is closed.
type decompressor struct {
	input    *io.PipeWriter
	received atomic.Int64
	done     chan struct{}
	tooLarge bool
}

func startDecompressor(encoding string, content *contentScanner) *decompressor {
	body, input := io.Pipe()
	d := &decompressor{input: input, done: make(chan struct{})}
	go func() {
		defer close(d.done)
		// Once the pipe is closed, a write returns at once.
		defer body.Close()
		d.decode(encoding, body, content)
	}()
	return d
}

// decode stops at the first error. What was decoded before it counts, as in a body that breaks off.
func (d *decompressor) decode(encoding string, body io.Reader, content *contentScanner) {
	decoder, err := decompress.NewReader(encoding, body)
	if err != nil {
		return
	}
	defer decoder.Close()
	buffer := buffers.Pool.Get()
	defer buffers.Pool.Put(buffer)

	var decoded int64
	for err == nil && !d.tooLarge {
		var n int
		n, err = decoder.Read(buffer)
		content.write(buffer[:n])
		decoded += int64(n)
		d.tooLarge = decoded > freeContent+maxExpansion*d.received.Load()
	}
}

// write returns when the decoder has copied p, or has stopped.
func (d *decompressor) write(p []byte) {
	d.received.Add(int64(len(p)))
	_, _ = d.input.Write(p)
}

// finish waits for the goroutine to end, and reports whether the content was within its bound.
func (d *decompressor) finish() bool {
	_ = d.input.Close()
	<-d.done
	return !d.tooLarge
}
