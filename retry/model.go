package retry

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// The largest bodies that are copied to find a model's name, which may come last.
const (
	largestModelBody = 32 << 20 // to an endpoint of a language model
	largestOtherBody = 64 << 10 // to any other, in case its server turns out to limit by model
)

// modelEndpoints end the paths of OpenAI's and Anthropic's APIs, of the many that copy
// them, and of Gemini's.
var modelEndpoints = []string{
	"/completions", "/embeddings", "/v1/responses", "/v1/messages", "/moderations", "/images/generations", "/audio/speech",
	":generateContent", ":streamGenerateContent", ":embedContent",
}

func isModelEndpoint(r *http.Request) bool {
	endsPath := func(suffix string) bool { return strings.HasSuffix(r.URL.Path, suffix) }
	return r.Method == http.MethodPost && slices.ContainsFunc(modelEndpoints, endsPath)
}

// modelInPath reads Azure's /deployments/NAME/ and Gemini's /models/NAME:.
func modelInPath(path string) digest {
	for _, marker := range [...]string{"/deployments/", "/models/"} {
		_, rest, found := strings.Cut(path, marker)
		end := strings.IndexAny(rest, "/:")
		if found && end > 0 {
			return hashOf(rest[:end])
		}
	}
	return 0
}

// modelInBody reads the "model" of a JSON body of at most the given size. That uses the
// body up, so it also returns the request to send in r's place. A body without GetBody
// may be a stream that waits for the response, and is left alone.
func modelInBody(r *http.Request, largest int64) (*http.Request, digest, error) {
	if r.Method != http.MethodPost || r.Body == nil || r.GetBody == nil {
		return r, 0, nil
	}
	if r.ContentLength <= 0 || r.ContentLength > largest {
		return r, 0, nil
	}
	contentType := firstValue(r.Header, "Content-Type")
	if contentType != "" && !strings.Contains(contentType, "json") {
		return r, 0, nil
	}

	defer r.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, r.ContentLength+bytes.MinRead))
	// One byte more lets the base transport report a body that is longer than it claims.
	if _, err := body.ReadFrom(io.LimitReader(r.Body, r.ContentLength+1)); err != nil {
		return nil, 0, err
	}
	out := withBody(r, io.NopCloser(body))
	model := gjson.GetBytes(body.Bytes(), "model").Str
	if model == "" {
		return out, 0, nil
	}
	return out, hashOf(model), nil
}
