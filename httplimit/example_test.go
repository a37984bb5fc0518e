package httplimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
)

func statuses(h http.Handler, targets ...string) (codes []int) {
	for _, target := range targets {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		codes = append(codes, w.Code)
	}
	return codes
}

func Example() {
	api, _ := weir.New(weir.NewMemory(), "api", weir.SlidingWindow(2, time.Minute))
	handler := httplimit.New(api)(nothing)

	fmt.Println(statuses(handler, "/", "/", "/"))
	// Output: [200 200 429]
}

// The plans share a name, so an account that changes plan keeps what it has used.
func Example_perPlan() {
	store := weir.NewMemory()
	free, _ := weir.New(store, "api", weir.SlidingWindow(1, time.Minute))
	pro, _ := weir.New(store, "api", weir.SlidingWindow(100, time.Minute))
	plans := map[string]*weir.Limiter{"ann": free, "bob": pro}

	limit := httplimit.FromFunc(func(r *http.Request) []weir.Claim {
		account := r.FormValue("account") // in a real service, from your authentication
		return []weir.Claim{plans[account].Claim(account, 1)}
	})

	fmt.Println(statuses(limit(nothing), "/?account=ann", "/?account=ann", "/?account=bob", "/?account=bob"))
	// Output: [200 429 200 200]
}

// Charging each attempt and giving back the good ones holds even against guesses
// that are sent all at once, which checking first and charging later would not.
func Example_failedLogins() {
	failures, _ := weir.New(weir.NewMemory(), "failed-logins", weir.SlidingWindow(2, time.Hour))

	login := httplimit.New(failures, httplimit.InContext())(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("password") != "right" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_ = httplimit.Settle(r, 0)
	}))

	fmt.Println(statuses(login, "/?password=right", "/?password=right", "/?password=a", "/?password=b", "/?password=c"))
	// Output: [200 200 401 401 429]
}

// ginContext is the part of *gin.Context that the adapter uses.
type ginContext struct {
	Writer      http.ResponseWriter
	Request     *http.Request
	Next, Abort func()
}

// With chi, write router.Use(limit). With echo, e.Use(echo.WrapMiddleware(limit)).
// With gin, pass this function to router.Use, with *gin.Context as its argument.
func Example_gin() {
	api, _ := weir.New(weir.NewMemory(), "api", weir.SlidingWindow(1, time.Minute))
	limit := httplimit.New(api)

	adapter := func(c *ginContext) {
		passed := false
		limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			passed, c.Request = true, r
			c.Next()
		})).ServeHTTP(c.Writer, c.Request)
		if !passed {
			c.Abort()
		}
	}

	statuses(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		adapter(&ginContext{w, r, func() { fmt.Println("next") }, func() { fmt.Println("abort") }})
	}), "/", "/")
	// Output:
	// next
	// abort
}
