package migrating_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/rules"
)

var handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

// get sends a request from 10.0.0.5. The headers are names and values in turn.
func get(h http.Handler, target string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodGet, target, nil)
	r.RemoteAddr = "10.0.0.5:4000"
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func oneAMinute() *weir.Limiter {
	limiter, err := weir.New(stoppedStore(), "api", weir.SlidingWindow(1, time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	return limiter
}

func Example_limitByIP() {
	store := weir.NewMemory()

	api, err := weir.New(store, "api", weir.SlidingWindow(100, time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	limit := httplimit.New(api) // with chi: router.Use(limit)

	fmt.Println(get(limit(handler), "/").Header().Get("RateLimit"))
	// Output: "api";r=99;t=60
}

func Example_limitByRealIP() {
	api := oneAMinute()

	limit := httplimit.New(api,
		httplimit.TrustProxies(netip.MustParsePrefix("10.0.0.0/8")),
		httplimit.ClientHeader("X-Real-IP")) // leave this out for X-Forwarded-For

	for _, client := range []string{"203.0.113.1", "203.0.113.2", "203.0.113.1"} {
		fmt.Println(get(limit(handler), "/", "X-Real-IP", client).Code)
	}
	// Output:
	// 200
	// 200
	// 429
}

func Example_keyFunction() {
	api := oneAMinute()

	limit := httplimit.FromFunc(func(r *http.Request) []weir.Claim {
		return []weir.Claim{api.Claim(r.Header.Get("X-API-Key"), 1)}
	})

	for _, key := range []string{"a", "b", "a"} {
		fmt.Println(get(limit(handler), "/", "X-API-Key", key).Code)
	}
	// Output:
	// 200
	// 200
	// 429
}

func Example_byAddressAndPath() {
	api := oneAMinute()

	addresses := rules.FromLimiter(api, rules.TrustProxies(netip.MustParsePrefix("10.0.0.0/8")))
	limit := httplimit.FromFunc(func(r *http.Request) []weir.Claim {
		client := addresses.ClientKey(r.RemoteAddr, r.Header.Values("X-Forwarded-For"))
		return []weir.Claim{api.Claim(client+" "+r.URL.Path, 1)}
	})

	fmt.Println(get(limit(handler), "/a", "X-Forwarded-For", "203.0.113.1").Code)
	fmt.Println(get(limit(handler), "/b", "X-Forwarded-For", "203.0.113.1").Code)
	fmt.Println(get(limit(handler), "/a", "X-Forwarded-For", "203.0.113.2").Code)
	fmt.Println(get(limit(handler), "/a", "X-Forwarded-For", "203.0.113.1").Code)
	// Output:
	// 200
	// 200
	// 200
	// 429
}

func Example_perEndpoint() {
	store := weir.NewMemory()
	mux := http.NewServeMux()

	login, _ := weir.New(store, "login", weir.SlidingWindow(5, time.Minute))
	search, _ := weir.New(store, "search", weir.SlidingWindow(60, time.Minute))
	mux.Handle("/login", httplimit.New(login)(handler))
	mux.Handle("/search", httplimit.New(search)(handler))

	fmt.Println(get(mux, "/login").Header().Get("RateLimit"))
	fmt.Println(get(mux, "/search").Header().Get("RateLimit"))
	// Output:
	// "login";r=4;t=60
	// "search";r=59;t=60
}

func Example_headersAndRefusal() {
	api := oneAMinute()

	limit := httplimit.New(api,
		httplimit.WithHeaders(httplimit.XRateLimit),
		httplimit.OnRefusal(func(w http.ResponseWriter, _ *http.Request, d weir.Decision) {
			http.Error(w, "The limit is "+d.Limit().String(), http.StatusTooManyRequests)
		}))

	get(limit(handler), "/")
	refusal := get(limit(handler), "/")
	for _, name := range []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "Retry-After"} {
		fmt.Println(name, refusal.Header().Get(name))
	}
	fmt.Print(refusal.Code, " ", refusal.Body)
	// Output:
	// X-RateLimit-Limit 1
	// X-RateLimit-Remaining 0
	// X-RateLimit-Reset 1772452860
	// Retry-After 60
	// 429 The limit is 1/min
}
