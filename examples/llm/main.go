// Llm has 50 goroutines call a local LLM-style API that limits both requests and
// tokens. Each call's tokens are estimated beforehand and settled afterwards, so
// the client uses the whole quota and is never refused.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/retry"
)

const (
	requestsPerSecond = 60
	tokensPerSecond   = 20_000
	mostOutputTokens  = 500
)

type completion struct {
	Tokens int64 `json:"tokens"`
}

func promptTokens(r *http.Request) int64 { return r.ContentLength / 4 }

// limiters makes the quota. With a Redis store, it would be one for a whole fleet.
func limiters(store weir.Store, period time.Duration) (requests, tokens *weir.Limiter) {
	requests, err := weir.New(store, "requests", weir.SlidingWindow(requestsPerSecond, period))
	if err != nil {
		log.Fatal(err)
	}
	tokens, err = weir.New(store, "tokens", weir.SlidingWindow(tokensPerSecond, period))
	if err != nil {
		log.Fatal(err)
	}
	return requests, tokens
}

func main() {
	api := httptest.NewServer(provider())
	defer api.Close()

	// The period is a little longer than the provider's, as requests take time to arrive.
	requests, tokens := limiters(weir.NewMemory(), 1100*time.Millisecond)
	var retries, used atomic.Int64
	client := &http.Client{Transport: retry.NewTransport(nil,
		retry.WithClaims(func(r *http.Request) []weir.Claim {
			return []weir.Claim{requests.Claim("account", 1), tokens.Claim("account", promptTokens(r)+mostOutputTokens)}
		}),
		retry.OnRetry(func(retry.Event) { retries.Add(1) }),
	)}

	began := time.Now()
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			for range 4 {
				n, err := complete(client, api.URL, strings.Repeat("word ", 40+rand.IntN(200)))
				if err != nil {
					log.Fatal(err)
				}
				used.Add(n)
			}
		})
	}
	callers.Wait()
	fmt.Printf("200 calls used %d tokens in %.1f s, with %d retries\n", used.Load(), time.Since(began).Seconds(), retries.Load())
}

func complete(client *http.Client, url, prompt string) (tokens int64, err error) {
	response, err := client.Post(url, "text/plain", strings.NewReader(prompt))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("the API answered %s", response.Status)
	}
	var c completion
	if err := json.NewDecoder(response.Body).Decode(&c); err != nil {
		return 0, err
	}
	return c.Tokens, retry.Settle(response, c.Tokens, "tokens")
}

// provider stands for the third party. It sends no quota headers.
func provider() http.Handler {
	requests, tokens := limiters(weir.NewMemory(), time.Second)
	limit := httplimit.FromFunc(func(r *http.Request) []weir.Claim {
		return []weir.Claim{requests.Claim("account", 1), tokens.Claim("account", promptTokens(r))}
	}, httplimit.InContext(), httplimit.WithHeaders(httplimit.NoHeaders))

	return limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(20 * time.Millisecond)
		c := completion{promptTokens(r) + rand.Int64N(mostOutputTokens)}
		if err := httplimit.Settle(r, c.Tokens, "tokens"); err != nil {
			log.Print(err)
		}
		_ = json.NewEncoder(w).Encode(c)
	}))
}
