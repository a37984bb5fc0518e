package usage_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/weir-go/weir/internal/usage"
)

const (
	total     = "json:usage.total_tokens"
	anthropic = "json:usage.input_tokens + usage.cache_read_input_tokens + json:usage.output_tokens"

	noFigure = -1
)

func parse(t testing.TB, text string) usage.Source {
	t.Helper()
	source, err := usage.ParseSource(text)
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func figureOf(reader *usage.Reader, trailer http.Header) int64 {
	figure, found := reader.Figure(trailer)
	if !found {
		return noFigure
	}
	return figure
}

// read writes the body in pieces of a size, through one buffer that it overwrites.
func read(source usage.Source, header http.Header, body string, size int) int64 {
	reader := source.NewReader(header)
	buffer := make([]byte, size)
	for body != "" {
		n := copy(buffer, body)
		_, _ = reader.Write(buffer[:n])
		clear(buffer)
		body = body[n:]
	}
	return figureOf(reader, nil)
}

const chatStream = `data: {"id":"c1","object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":"Hi"}}],"usage":null}

data: {"id":"c1","choices":[{"delta":{"tool_calls":[{"function":{"arguments":"{\"usage\":{\"total_tokens\":1}}"}}]}}],"usage":null}

data: {"id":"c1","choices":[],"usage":{"prompt_tokens":30,"completion_tokens":12,"total_tokens":42,"prompt_tokens_details":{"cached_tokens":0}}}

data: [DONE]

`

const responsesStream = `event: response.created
data: {"type":"response.created","response":{"id":"r1","output":[],"usage":null}}

event: response.completed
data: {"type":"response.completed","response":{"output":[{"content":[{"text":"}]}"}]}],"usage":{"input_tokens":7,"total_tokens":19},"metadata":{"usage":{"total_tokens":"1"}}},"sequence_number":9}

`

const messageStart = `event: message_start
data: {"type":"message_start","message":{"id":"m1","content":[],"usage":{"input_tokens":100,"cache_creation_input_tokens":0,"cache_read_input_tokens":2000,"output_tokens":1}}}

`

const messagesStream = messageStart + `event: ping
data: {"type": "ping"}

event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":null},"usage":{"output_tokens":20}}

event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":null,"output_tokens":35}}

event: content_block_start
data: {"type":"content_block_start","content_block":{"usage":{"output_tokens":0},"input":{"usage":{"output_tokens":0}}}}

event: message_stop
data: {"type":"message_stop"}

`

var bodies = []struct {
	name, source, body string
	want               int64
}{
	{"chat", total, "{\n  \"choices\": [{\"message\": {\"content\": \"a\\\\\"}}],\n  \"usage\": {\n    \"total_tokens\": 42\n  }\n}\n", 42},
	{"chat stream", total, chatStream, 42},
	{"chat stream with CRLF", total, strings.ReplaceAll(chatStream, "\n", "\r\n"), 42},
	{"chat stream with CR", total, strings.ReplaceAll(chatStream, "\n", "\r"), 42},
	{"chat stream without usage", total, "data: {\"usage\":null}\n\ndata: [DONE]\n\n", noFigure},
	{"responses stream", total, responsesStream, 19},
	{"responses stream by its full path", "json:response.usage.total_tokens", responsesStream, 19},
	{"a path with and without its wrapper", total + "+response.usage.total_tokens", responsesStream, 19},
	{"message", anthropic, `{"usage":{"input_tokens":100,"output_tokens":35},"content":[{"input":{"usage":{"input_tokens":0}}}]}`, 135},
	{"messages stream", anthropic, messagesStream, 2135},
	{"messages stream that breaks off", anthropic, messageStart + `data: {"usage":{"output_tokens":35`, 2101},
	{"Gemini's array", "json:usageMetadata.totalTokenCount", "[{\"usageMetadata\":{\"totalTokenCount\":5}}\r\n,\r\n{\"usageMetadata\":{\"totalTokenCount\":9}}]", 9},
	{"Ollama's lines", "json:prompt_eval_count+eval_count", "{\"response\":\"a\"}\n{\"done\":true,\"prompt_eval_count\":26,\"eval_count\":4}\n", 30},

	{"a wrapper in a plain body", total, `{"response":{"usage":{"total_tokens":1}}}`, noFigure},
	{"an array on the path", total, `{"usage":[{"total_tokens":1}]}`, noFigure},
	{"an array in the top array", total, `[[{"usage":{"total_tokens":1}}],"{",{"usage":{"total_tokens":2}}]`, 2},
	{"a string that looks like a name", total, `{"a":"usage","b":{"total_tokens":1}}`, noFigure},
	{"an escaped name", total, `{"\u0075sage":{"total_tokens":3}}`, 3},
	{"a very long name", total, `{"usage` + strings.Repeat("e", 600) + `":{"total_tokens":3}}`, noFigure},
	{"a page", total, `<p>{"usage":{"total_tokens":1}}</p>`, noFigure},
	{"JSON after a byte order mark", total, "\ufeff {\"usage\":{\"total_tokens\":3}}", 3},

	{"events after a byte order mark", total, "\ufeffdata:{\"usage\":{\"total_tokens\":3}}\n\n", 3},
	{"data on several lines", total, "data: {\"usage\":\r\n: a comment\r\ndata\r\nid: 1\r\ndata: {\"total_tokens\":3\r\ndata: }}\r\n\r\n", 3},
	{"comments and other fields", total, ": {\"usage\":{\"total_tokens\":1}}\ndatum: {\"usage\":{\"total_tokens\":1}}\n\n", noFigure},
	{"an event of text", total, "data: say {\"usage\":{\"total_tokens\":1}}\n\n", noFigure},
	{"an event after a malformed one", total, "data: {\"a\":[\"\\\n\ndata: {\"usage\":{\"total_tokens\":3}}\n\n", 3},

	{"zero", "json:n", `{"n":0}`, 0},
	{"a fraction", "json:n", `{"n":2.01}`, 3},
	{"an exponent", "json:n", `{"n":1.5E+3}`, 1500},
	{"a quoted number", "json:n", `{"n":"12"}`, 12},
	{"huge numbers", "json:n+m", `{"n":1e999,"m":99999999999999999999}`, usage.MaxFigure},
	{"a negative number", "json:n+m", `{"n":5,"m":-4}`, 5},
	{"no numbers", "json:n", `{"n":-1,"n":"Inf","n":"0x1p4","n":"1e","n":"","n":true,"n":[1],"n":{"n":1}}`, noFigure},
	{"no body", "json:n", "", noFigure},
}

func TestBodiesInPiecesOfEverySize(t *testing.T) {
	for _, test := range bodies {
		source := parse(t, test.source)
		for size := 1; size <= len(test.body)+1; size++ {
			got := read(source, nil, test.body, size)
			if got != test.want {
				t.Errorf("%s, in pieces of %d: got %d, want %d", test.name, size, got, test.want)
				break
			}
		}
	}
}

func TestLinesOfJSONAreAStream(t *testing.T) {
	header := http.Header{"Content-Type": {"application/x-ndjson"}}
	got := read(parse(t, total), header, `{"response":{"usage":{"total_tokens":8}}}`+"\n", 5)
	if got != 8 {
		t.Errorf("got %d, want 8", got)
	}
}

func TestHeadersAndTrailers(t *testing.T) {
	source := parse(t, "header:x-in + header:X-OUT")
	for _, test := range []struct {
		header, trailer http.Header
		want            int64
	}{
		{http.Header{"X-In": {"3"}, "X-Out": {"1", " 4 "}}, nil, 7},
		{http.Header{"X-In": {"3"}, "X-Out": {"1"}}, http.Header{"X-Out": {"10"}}, 13},
		{nil, http.Header{http.TrailerPrefix + "x-out": {"10"}}, 10},
		{http.Header{"X-In": {"many"}, "X-Other": {"1"}}, http.Header{"X-Out": nil}, noFigure},
	} {
		got := figureOf(source.NewReader(test.header), test.trailer)
		if got != test.want {
			t.Errorf("%v and %v: got %d, want %d", test.header, test.trailer, got, test.want)
		}
	}
}

func TestBytesCountsWhatIsSentUntilTheFigure(t *testing.T) {
	reader := parse(t, "bytes").NewReader(http.Header{"Content-Encoding": {"gzip"}})
	_, _ = reader.Write([]byte("abc"))
	reader.Count(1000)
	first := figureOf(reader, nil)
	_, _ = reader.Write([]byte("late"))
	second := figureOf(reader, nil)
	if first != 1003 || second != 1003 {
		t.Errorf("got %d and then %d, want 1003", first, second)
	}
}

func TestSumPassesOverWhatIsNoNumber(t *testing.T) {
	got, found := usage.Sum([][]byte{[]byte("2.5"), []byte("-"), []byte("4")})
	if got != 7 || !found {
		t.Errorf("got %d and %v, want 7", got, found)
	}
	_, found = usage.Sum([][]byte{nil, []byte("-1")})
	if found {
		t.Error("no numbers have a sum")
	}
}

func TestSourceDescribesItself(t *testing.T) {
	source := parse(t, " json:a.b + json:c ")
	if source.String() != "json:a.b+c" || source.Kind() != usage.JSON || !source.NeedsBody() {
		t.Errorf("got %v of kind %d", source, source.Kind())
	}
	if !slices.EqualFunc(source.Paths(), [][]string{{"a", "b"}, {"c"}}, slices.Equal) {
		t.Errorf("got the paths %q", source.Paths())
	}
}

func TestErrorsNameTheMend(t *testing.T) {
	for text, want := range map[string]string{
		"usage.total_tokens":    "use json:PATH",
		"json:":                 "join names by dots",
		"json:a+":               "join names by dots",
		"json:a..b":             "join names by dots",
		"json:$.a":              "join names by dots",
		"json:a, b":             "paths by +",
		"json:choices.0.n":      "name only objects",
		"json:choices[0].n":     "name only objects",
		"json:a+a":              "remove one",
		"json:a+header:X-Cost":  "only json: paths",
		"header:X Cost":         "as in header:X-Cost",
		"header:X-Cost+x-cost ": "remove one",
	} {
		_, err := usage.ParseSource(text)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q in it", text, err, want)
		}
	}
}

func TestTheLastEventOfAStream(t *testing.T) {
	for body, want := range map[string]bool{
		chatStream: true,
		strings.ReplaceAll(chatStream, "\n", "\r\n"): true,
		responsesStream:   true,
		messagesStream:    true,
		"data:[DONE]\n\n": true,
		messageStart:      false,
		strings.TrimSuffix(responsesStream, "\n"):         false,
		"data: {\"text\": \"\\ndata: [DONE]\\n\\n\"}\n\n": false,
		"data: message_stop\n\n":                          false,
		"event: response.completed_in_part\n\n":           false,
	} {
		reader := parse(t, total).NewReader(nil)
		for i := range len(body) {
			_, _ = reader.Write([]byte{body[i]})
		}
		reader.Figure(nil)
		if reader.SawLastEvent() != want {
			t.Errorf("%q: want %v", body, want)
		}
	}
}
