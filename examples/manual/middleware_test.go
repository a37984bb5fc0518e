package manual_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"google.golang.org/grpc"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/grpclimit"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/retry"
	"github.com/weir-go/weir/rules"
)

func hello() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
}

func send(handler http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func Example_readme() {
	handler := hello()

	api, err := weir.New(weir.NewMemory(), "api",
		weir.TokenBucket(10, time.Second).WithBurst(20), weir.SlidingWindow(5000, time.Hour))
	if err != nil {
		log.Fatal(err)
	}

	d, err := api.Allow(ctx, "alice")     // read d.Allowed, d.Remaining and d.RetryAfter
	handler = httplimit.New(api)(handler) // or limit an HTTP handler, by client address

	client := &http.Client{Transport: retry.NewTransport(nil)} // stays inside someone else's quota

	client.CloseIdleConnections()
	fmt.Println(d.Allowed, err, send(handler, http.MethodGet, "/").Code)
	// Output: true <nil> 200
}

func Example_middleware() {
	store, _ := stoppedStore()
	handler := hello()

	api, _ := weir.New(store, "api", weir.SlidingWindow(100, time.Minute))
	limit := httplimit.New(api)
	handler = limit(handler)

	first := send(handler, http.MethodGet, "/")
	fmt.Println(first.Header().Get("RateLimit-Policy"))
	fmt.Println(first.Header().Get("RateLimit"))
	// Output:
	// "api";q=100;w=60
	// "api";r=99;t=60
}

func Example_behindAProxy() {
	api, _ := weir.New(weir.NewMemory(), "api", weir.SlidingWindow(1, time.Minute))

	limit := httplimit.New(api, httplimit.TrustProxies(netip.MustParsePrefix("10.0.0.0/8")))

	// The last client puts an address of its own choice before the one that the proxy saw.
	for _, forwarded := range []string{"203.0.113.1", "203.0.113.2", "198.51.100.7, 203.0.113.1"} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = "10.0.0.5:4000"
		r.Header.Set("X-Forwarded-For", forwarded)
		w := httptest.NewRecorder()
		limit(hello()).ServeHTTP(w, r)
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 200
	// 429
}

func Example_ruleFile() {
	store := weir.NewMemory()
	handler := hello()
	const path = "../tutorial/rules.yaml"

	set, err := rules.Load(store, path)
	if err != nil {
		log.Fatal(err)
	}
	handler = httplimit.FromRules(set)(handler)

	fmt.Println(send(handler, http.MethodGet, "/api/search").Header().Get("RateLimit"))
	// Output: "api";r=25;t=60
}

type account struct {
	ID  string
	Pro bool
}

func accountOf(r *http.Request) account {
	return account{ID: "acme", Pro: r.FormValue("plan") == "pro"}
}

func authenticate(next http.Handler) http.Handler { return next }

func Example_plans() {
	store, _ := stoppedStore()
	handler := hello()

	free, _ := weir.New(store, "api", weir.SlidingWindow(100, time.Minute))
	pro, _ := weir.New(store, "api", weir.SlidingWindow(5000, time.Minute))

	limit := httplimit.FromFunc(func(r *http.Request) []weir.Claim {
		account := accountOf(r)
		if account.Pro {
			return []weir.Claim{pro.Claim(account.ID, 1)}
		}
		return []weir.Claim{free.Claim(account.ID, 1)}
	})
	handler = authenticate(limit(handler))

	fmt.Println(send(handler, http.MethodGet, "/").Header().Get("RateLimit"))
	fmt.Println(send(handler, http.MethodGet, "/?plan=pro").Header().Get("RateLimit"))
	// Output:
	// "api";r=99;t=60
	// "api";r=4998;t=60
}

func passwordIsRight(r *http.Request) bool { return r.FormValue("password") == "right" }

func Example_failedLogins() {
	store := weir.NewMemory()

	failures, _ := weir.New(store, "failed-logins", weir.SlidingWindow(2, time.Hour))
	limit := httplimit.New(failures, httplimit.InContext())

	login := limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !passwordIsRight(r) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_ = httplimit.Settle(r, 0) // a good login costs nothing
	}))

	var statuses []int
	for _, password := range []string{"right", "right", "a", "b", "c"} {
		statuses = append(statuses, send(login, http.MethodPost, "/?password="+password).Code)
	}
	fmt.Println(statuses)
	// Output: [200 200 401 401 429]
}

func Example_grpc() {
	api, _ := weir.New(weir.NewMemory(), "api", weir.SlidingWindow(100, time.Minute))

	limit := grpclimit.New(api)
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(limit.Unary),
		grpc.ChainStreamInterceptor(limit.Stream))

	server.Stop()
}
