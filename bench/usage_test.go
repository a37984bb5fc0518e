package bench

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/weir-go/weir/internal/usage"
)

// A usageBody is its head, its filler repeated with a random number for each {n}, and its tail.
type usageBody struct{ head, filler, tail string }

const usageMember = `"usage":{"prompt_tokens":30,"completion_tokens":12,"total_tokens":42}`

var (
	chatEvents = usageBody{
		filler: `data: {"id":"chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT","object":"chat.completion.chunk","created":1793696405,"model":"large-model",` +
			`"choices":[{"index":0,"delta":{"content":" {n}"},"logprobs":null,"finish_reason":null}],"usage":null}` + "\n\n",
		tail: `data: {"choices":[],` + usageMember + "}\n\ndata: [DONE]\n\n",
	}
	oneEvent = usageBody{
		head:   "event: response.completed\n" + `data: {"response":{"output":[{"text":"`,
		filler: `The model writes about \"{n}\" for a line or so, and then starts on the next.\n`,
		tail:   `"}],` + usageMember + "}}\n\n",
	}
	embeddings = usageBody{head: `{"data":[{"embedding":[`, filler: "-0.0{n},", tail: "0]}]," + usageMember + "}"}
)

func (u usageBody) build(size int) []byte {
	random := rand.New(rand.NewPCG(1, 8))
	before, after, _ := strings.Cut(u.filler, "{n}")
	body := []byte(u.head)
	for len(body) < size {
		body = append(body, before...)
		body = strconv.AppendInt(body, random.Int64N(1e8), 10)
		body = append(body, after...)
	}
	return append(body, u.tail...)
}

func encodeBody(encoding string, content []byte) []byte {
	var body bytes.Buffer
	var w io.WriteCloser
	switch encoding {
	case "gzip":
		w = gzip.NewWriter(&body)
	case "zstd":
		w = must(zstd.NewWriter(&body))
	case "br":
		w = brotli.NewWriterLevel(&body, 4)
	default:
		return content
	}
	must(w.Write(content))
	_ = w.Close() // A buffer takes every write.
	return body.Bytes()
}

// BenchmarkUsage reads one response in each operation. Its rate is that of the content, and B/op
// bounds what the reader holds beside its pooled buffers.
func BenchmarkUsage(b *testing.B) {
	source := must(usage.ParseSource("json:usage.total_tokens"))
	for _, test := range []struct {
		name     string
		body     usageBody
		size     int
		encoding string
	}{
		{"small", embeddings, 1000, ""},
		{"small-gzip", embeddings, 1000, "gzip"},
		{"small-zstd", embeddings, 1000, "zstd"},
		{"small-br", embeddings, 1000, "br"},
		{"events", chatEvents, 100e6, ""},
		{"one-event", oneEvent, 100e6, ""},
		{"embeddings", embeddings, 100e6, ""},
		{"events-gzip", chatEvents, 100e6, "gzip"},
		{"events-zstd", chatEvents, 100e6, "zstd"},
		{"events-br", chatEvents, 100e6, "br"},
	} {
		b.Run(test.name, func(b *testing.B) {
			content := test.body.build(test.size)
			b.SetBytes(int64(len(content)))
			b.ReportAllocs()
			body := encodeBody(test.encoding, content)
			header := http.Header{"Content-Encoding": {test.encoding}}
			for b.Loop() {
				reader := source.NewReader(header)
				for piece := range slices.Chunk(body, 32<<10) {
					must(reader.Write(piece))
				}
				figure, _ := reader.Figure(nil)
				if figure != 42 {
					b.Fatalf("got %d, want 42", figure)
				}
			}
		})
	}
}
