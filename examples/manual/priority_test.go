package manual_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/retry"
)

func Example_priority() {
	api, _ := weir.New(weir.NewMemory(), "api", weir.TokenBucket(8, time.Second))

	batch := weir.WithPriority(ctx, weir.PriorityLow)
	err := api.Wait(batch, "account")

	fmt.Println(weir.PriorityOf(batch), err)
	// Output: low <nil>
}

func Example_clientPriority() {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	client := &http.Client{Transport: retry.NewTransport(nil)}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)

	urgent := weir.WithPriority(ctx, weir.PriorityHigh)
	response, err := client.Do(request.WithContext(urgent))
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()

	fmt.Println(response.Status)
	// Output: 200 OK
}
