package manual_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/retry"
)

func Example_scope() {
	transport := retry.NewTransport(nil, retry.WithScope(func(r *http.Request) string {
		if strings.HasPrefix(r.URL.Path, "/reports/") {
			return "reports"
		}
		return ""
	}))

	client := &http.Client{Transport: transport}
	client.CloseIdleConnections()
}

func estimate(*http.Request) int64 { return 4000 }

func tokensUsed(*http.Response) int64 { return 1200 }

func Example_knownQuota() {
	server := httptest.NewServer(hello())
	defer server.Close()
	store := weir.NewMemory()
	requests, _ := weir.New(store, "requests", weir.SlidingWindow(60, time.Minute))
	tokens, _ := weir.New(store, "tokens", weir.SlidingWindow(10_000, time.Minute))
	url := server.URL

	claims := func(r *http.Request) []weir.Claim {
		return []weir.Claim{requests.Claim("account", 1), tokens.Claim("account", estimate(r))}
	}
	client := &http.Client{Transport: retry.NewTransport(nil, retry.WithClaims(claims))}

	response, err := client.Get(url)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	err = retry.Settle(response, tokensUsed(response), "tokens")

	left, _ := tokens.Peek(ctx, "account", 1)
	fmt.Println(err, left.Remaining)
	// Output: <nil> 8800
}

func call(context.Context) error { return nil }

func Example_do() {
	err := retry.Do(ctx, func(ctx context.Context) error {
		return call(ctx)
	})

	fmt.Println(err)
	// Output: <nil>
}
