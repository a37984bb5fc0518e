// Package decompress undoes the Content-Encoding of an HTTP body: gzip, deflate, zstd or br.
//
// A decoder holds the window that the sender chose: 32 KiB for gzip and deflate, at most 8 MiB
// for zstd, and at most 16 MiB for br. The caller bounds how much it reads.
package decompress

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is the largest window that HTTP allows a zstd sender.
const maxZstdWindow = 8 << 20

// Needed reports whether a body with this Content-Encoding differs from its content.
func Needed(encoding string) bool {
	encoding = strings.TrimSpace(encoding)
	return encoding != "" && !strings.EqualFold(encoding, "identity")
}

// NewReader returns the content of a compressed body. It starts no goroutine. The reader is to
// be closed once, and not used afterwards. A list of several encodings is an error.
func NewReader(encoding string, body io.Reader) (io.ReadCloser, error) {
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "gzip", "x-gzip":
		return newGzip(body)
	case "deflate":
		return newDeflate(body)
	case "zstd":
		return newZstd(body)
	case "br":
		return io.NopCloser(brotli.NewReader(body)), nil
	}
	return nil, fmt.Errorf("unknown Content-Encoding %q", encoding)
}

// newDeflate reads the zlib format, which is what "deflate" means in HTTP, and also the bare
// deflate stream that some servers send under that name.
func newDeflate(body io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReader(body)
	head, err := buffered.Peek(2)
	if err != nil {
		return nil, err
	}
	namesDeflate := head[0]&0x0f == 8
	passesCheck := binary.BigEndian.Uint16(head)%31 == 0
	if namesDeflate && passesCheck {
		return zlib.NewReader(buffered)
	}
	return flate.NewReader(buffered), nil
}

// newZstd makes a decoder for each body. A decoder has a channel, so one from a pool would crash
// a caller's test by moving in or out of a testing/synctest bubble.
func newZstd(body io.Reader) (io.ReadCloser, error) {
	decoder, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

var gzipDecoders = sync.Pool{New: func() any { return new(gzip.Reader) }}

// pooledGzip is a decoder that returns to the pool when it is closed.
type pooledGzip struct {
	*gzip.Reader
}

func newGzip(body io.Reader) (io.ReadCloser, error) {
	decoder := gzipDecoders.Get().(*gzip.Reader)
	if err := decoder.Reset(body); err != nil {
		return nil, err
	}
	return pooledGzip{decoder}, nil
}

func (p pooledGzip) Close() error {
	gzipDecoders.Put(p.Reader)
	return nil
}
