package usage_test

import (
	"bytes"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

type compressor interface {
	io.WriteCloser
	Flush() error
}

func newCompressor(format string, w io.Writer) compressor {
	switch format {
	case "gzip":
		return gzip.NewWriter(w)
	case "deflate":
		return zlib.NewWriter(w)
	case "bare deflate":
		bare, _ := flate.NewWriter(w, flate.BestSpeed)
		return bare
	case "zstd":
		encoder, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
		return encoder
	}
	return brotli.NewWriter(w)
}

func encodedAs(format string) http.Header {
	return http.Header{"Content-Encoding": {strings.TrimPrefix(format, "bare ")}}
}

// The bubble fails the test if a goroutine outlives Figure.
func TestCompressedBodies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := parse(t, anthropic)
		for _, format := range []string{"gzip", "deflate", "bare deflate", "zstd", "br"} {
			var body bytes.Buffer
			w := newCompressor(format, &body)
			_, _ = io.WriteString(w, messageStart)
			_ = w.Flush()
			brokenOff := body.String()
			_, _ = io.WriteString(w, strings.TrimPrefix(messagesStream, messageStart))
			_ = w.Close()

			for sent, want := range map[string]int64{
				body.String():              2135,
				body.String() + "trailing": 2135,
				brokenOff:                  2101,
				brokenOff[:1]:              noFigure,
				strings.Repeat("\xff", 99): noFigure,
			} {
				for _, size := range []int{1, 7, 4096} {
					got := read(source, encodedAs(format), sent, size)
					if got != want {
						t.Errorf("%s, %d bytes in pieces of %d: got %d, want %d", format, len(sent), size, got, want)
					}
				}
			}
		}
		if read(source, encodedAs("compress"), messagesStream, 7) != noFigure {
			t.Error("an unknown encoding has a figure")
		}
	})
}

// A hugeBody is its head, its filler repeated, and its tail.
type hugeBody struct{ head, filler, tail string }

func (b hugeBody) writeTo(w io.Writer, size int) {
	_, _ = io.WriteString(w, b.head)
	piece := bytes.Repeat([]byte(b.filler), 32<<10/len(b.filler))
	for written := 0; written < size; written += len(piece) {
		_, _ = w.Write(piece)
	}
	_, _ = io.WriteString(w, b.tail)
}

func (b hugeBody) compressed(format string, size int) []byte {
	var body bytes.Buffer
	w := newCompressor(format, &body)
	b.writeTo(w, size)
	_ = w.Close()
	return body.Bytes()
}

var oneHugeEvent = hugeBody{`data: {"response":{"text":"`, strings.Repeat("word ", 100) + `\"`, `","usage":{"total_tokens":42}}}` + "\n\n"}

// allocatedBy bounds what the work holds at any moment.
func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestHundredMegabytesTakeUnderOne(t *testing.T) {
	const size = 100 << 20
	source := parse(t, total)
	check := func(name string, header http.Header, send func(io.Writer)) {
		var got int64
		allocated := allocatedBy(func() {
			reader := source.NewReader(header)
			send(reader)
			got = figureOf(reader, nil)
		})
		t.Logf("%s: %d bytes allocated", name, allocated)
		if got != 42 || allocated >= 1e6 {
			t.Errorf("%s: got %d with %d bytes, want 42 with under 1 MB", name, got, allocated)
		}
	}
	for name, body := range map[string]hugeBody{
		"many events": {"", `data: {"choices":[{"delta":{"content":"` + strings.Repeat("word ", 50) + `"}}],"usage":{"total_tokens":1}}` + "\n\n", chatStream},
		"one event":   oneHugeEvent,
		"embeddings":  {`{"data":[{"embedding":[`, "-0.0123456,", `0]}],"usage":{"total_tokens":42}}`},
		"nesting":     {`{"usage":{"total_tokens":42},"a":`, "[", ""},
	} {
		check(name, nil, func(w io.Writer) { body.writeTo(w, size) })
	}
	compressed := oneHugeEvent.compressed("gzip", size)
	check("gzip", encodedAs("gzip"), func(w io.Writer) { _, _ = w.Write(compressed) })
}

func TestBombHasNoFigure(t *testing.T) {
	bomb := hugeBody{`{"usage":{"total_tokens":1},"a":"`, "a", `"}`}.compressed("zstd", 160<<20)
	got := read(parse(t, total), encodedAs("zstd"), string(bomb), 4096)
	if got != noFigure {
		t.Errorf("%d bytes that expand to 160 MiB have the figure %d", len(bomb), got)
	}
}
