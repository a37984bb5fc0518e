package manual_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"google.golang.org/grpc"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/grpclimit"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/shed"
)

func printPriority(_ http.ResponseWriter, r *http.Request) { fmt.Println(weir.PriorityOf(r.Context())) }

func Example_shedRequests() {
	var handler http.Handler = http.HandlerFunc(printPriority)

	protect := httplimit.Shed(shed.New())
	handler = protect(handler)

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	// Output: normal
}

func Example_limitAndShed() {
	api, _ := weir.New(weir.NewMemory(), "api", weir.SlidingWindow(100, time.Minute))

	protect := httplimit.New(api,
		httplimit.WithShedder(shed.New()),
		httplimit.FairBy(func(r *http.Request) string { return r.Header.Get("X-Tenant") }),
		httplimit.Prioritize(func(r *http.Request) weir.Priority {
			if r.URL.Path == "/checkout" {
				return weir.PriorityHigh
			}
			return weir.PriorityNormal
		}))

	protect(http.HandlerFunc(printPriority)).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/checkout", nil))
	// Output: high
}

func Example_shedCalls() {
	protect := grpclimit.Shed(shed.New())
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(protect.Unary),
		grpc.ChainStreamInterceptor(protect.Stream))
	server.Stop()
}
