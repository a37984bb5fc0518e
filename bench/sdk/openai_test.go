package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"golang.org/x/time/rate"

	"github.com/weir-go/weir/retry"
)

// startOpenAI returns a client with the SDK's default retries, and a count of the requests that arrive.
func startOpenAI(t *testing.T, answer func(w http.ResponseWriter, model string), options ...retry.Option) (openai.Client, *atomic.Int64) {
	t.Parallel()
	requests := new(atomic.Int64)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		var body struct{ Model string }
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			t.Errorf("the request's body: %v", err)
		}
		w.Header().Set("Content-Type", "application/json")
		answer(w, body.Model)
	}))
	t.Cleanup(server.Close)
	client := &http.Client{Transport: retry.NewTransport(server.Client().Transport, options...)}
	return openai.NewClient(option.WithHTTPClient(client), option.WithBaseURL(server.URL+"/v1"), option.WithAPIKey("test")), requests
}

func complete(w http.ResponseWriter) {
	fmt.Fprint(w, `{"object": "chat.completion", "choices": [{"message": {"role": "assistant", "content": "Hello."}}]}`)
}

func refuse(w http.ResponseWriter, code, message string) {
	w.WriteHeader(http.StatusTooManyRequests)
	fmt.Fprintf(w, `{"error": {"message": %q, "type": "requests", "param": null, "code": %q}}`, message, code)
}

func question(model string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hello?")}}
}

func chat(ctx context.Context, client openai.Client, model string) error {
	_, err := client.Chat.Completions.New(ctx, question(model))
	return err
}

func wantRefusal(t *testing.T, err error, code string) {
	t.Helper()
	refusal, ok := errors.AsType[*openai.Error](err)
	if !ok || refusal.StatusCode != http.StatusTooManyRequests || refusal.Code != code {
		t.Errorf("got %v, want a 429 with the code %s", err, code)
	}
}

func TestOpenAICrowdStaysInsideEachModelsBucket(t *testing.T) {
	const size, perSecond = 20, 20
	buckets := map[string]*rate.Limiter{"large": rate.NewLimiter(perSecond, size), "small": rate.NewLimiter(perSecond, size)}
	client, requests := startOpenAI(t, func(w http.ResponseWriter, model string) {
		allowed := buckets[model].Allow()
		left := max(buckets[model].Tokens(), 0)
		untilFull := time.Duration((size - left) / perSecond * float64(time.Second))
		w.Header().Set("X-RateLimit-Limit-Requests", strconv.Itoa(size))
		w.Header().Set("X-RateLimit-Remaining-Requests", strconv.Itoa(int(left)))
		w.Header().Set("X-RateLimit-Reset-Requests", untilFull.Round(time.Millisecond).String())
		if allowed {
			complete(w)
		} else {
			refuse(w, "rate_limit_exceeded", "Rate limit reached for "+model)
		}
	})
	together(120, func(i int) {
		if err := chat(t.Context(), client, []string{"large", "small"}[i%2]); err != nil {
			t.Error(err)
		}
	})
	if refusals := requests.Load() - 120; refusals > 4 {
		t.Errorf("%d refusals", refusals)
	}
}

func TestOpenAIPausedModelFailsAtOnceAndOthersGoOn(t *testing.T) {
	client, requests := startOpenAI(t, func(w http.ResponseWriter, model string) {
		if model == "small" {
			complete(w)
			return
		}
		w.Header().Set("Retry-After", "600")
		refuse(w, "rate_limit_exceeded", "Rate limit reached for large on requests per day.")
	})
	began := time.Now()
	for range 50 {
		wantRefusal(t, chat(t.Context(), client, "large"), "rate_limit_exceeded")
		if err := chat(t.Context(), client, "small"); err != nil {
			t.Error(err)
		}
	}
	// One retry by the SDK for each refused call would take 19 s or more.
	if requests.Load() != 51 || time.Since(began) > 10*time.Second {
		t.Errorf("%d requests in %v", requests.Load(), time.Since(began))
	}
}

func TestOpenAIFutileRequestIsSentOnce(t *testing.T) {
	for code, message := range map[string]string{
		"insufficient_quota":  "You exceeded your current quota.",
		"rate_limit_exceeded": "Request too large for large on tokens per min (TPM): Limit 30000, Requested 40000.",
	} {
		t.Run(code, func(t *testing.T) {
			client, requests := startOpenAI(t, func(w http.ResponseWriter, _ string) { refuse(w, code, message) })
			wantRefusal(t, chat(t.Context(), client, "large"), code)
			if requests.Load() != 1 {
				t.Errorf("%d requests", requests.Load())
			}
		})
	}
}

func TestOpenAIRetriesDoNotMultiply(t *testing.T) {
	client, requests := startOpenAI(t, func(w http.ResponseWriter, _ string) {
		w.Header().Set("Retry-After-Ms", "10")
		refuse(w, "rate_limit_exceeded", "Rate limit reached.")
	}, retry.WithBackoff(retry.Backoff{Base: time.Millisecond}))
	wantRefusal(t, chat(t.Context(), client, "large"), "rate_limit_exceeded")
	if requests.Load() != retry.DefaultAttempts {
		t.Errorf("%d requests", requests.Load())
	}
}

func TestOpenAIStreamIsNotHeldBack(t *testing.T) {
	firstChunkRead := make(chan struct{})
	var refused atomic.Bool
	client, requests := startOpenAI(t, func(w http.ResponseWriter, _ string) {
		if !refused.Swap(true) {
			refuse(w, "rate_limit_exceeded", "Rate limit reached.")
			return
		}
		const chunk = `data: {"choices": [{"delta": {"content": %q}}]}` + "\n\n"
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, chunk, "Hel")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-firstChunkRead:
		case <-time.After(5 * time.Second):
			t.Error("the first chunk did not reach the caller")
		}
		fmt.Fprintf(w, chunk, "lo.")
		_, _ = io.WriteString(w, "data: [DONE]\n\n")
	})

	stream := client.Chat.Completions.NewStreaming(t.Context(), question("large"))
	defer stream.Close()
	text := ""
	for stream.Next() {
		if text == "" {
			close(firstChunkRead)
		}
		text += stream.Current().Choices[0].Delta.Content
	}
	if text != "Hello." || stream.Err() != nil || requests.Load() != 2 {
		t.Errorf("got %q and %v after %d requests", text, stream.Err(), requests.Load())
	}
}
