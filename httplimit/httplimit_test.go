package httplimit_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/rules"
)

var nothing = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func limiter(t *testing.T, name, text string) *weir.Limiter {
	t.Helper()
	limit, _ := weir.ParseLimit(text)
	l, err := weir.New(weir.NewMemory(), name, limit)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func get(h http.Handler, change ...func(*http.Request) *http.Request) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	for _, c := range change {
		r = c(r)
	}
	h.ServeHTTP(w, r)
	return w
}

func expect(t *testing.T, w *httptest.ResponseRecorder, status int, headers ...string) {
	t.Helper()
	if w.Code != status {
		t.Errorf("the status is %d, want %d", w.Code, status)
	}
	for _, header := range headers {
		name, want, _ := strings.Cut(header, ": ")
		if got := strings.Join(w.Header().Values(name), ", "); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestLimitsWithOneNameKeepTheirOwnPolicies(t *testing.T) {
	store := weir.NewMemory()
	for range 2 {
		for limit, want := range map[weir.Limit]string{
			weir.SlidingLog(50, time.Hour): `"plan";q=50;w=3600`, weir.SlidingLog(50, time.Minute): `"plan";q=50;w=60`,
			weir.SlidingLog(50+4096, time.Hour): `"plan";q=4146;w=3600`,
		} {
			l, _ := weir.New(store, "plan", limit)
			d, _ := l.Allow(t.Context(), "k")
			header := http.Header{}
			if httplimit.IETF.Set(header, d); header.Get("RateLimit-Policy") != want {
				t.Errorf("%v has the headers %v", limit, header)
			}
		}
	}
}

func TestRetryAfterIsRoundedUpAndTrue(t *testing.T) {
	for wait, want := range map[string]int{"200ms": 1, "1200ms": 2, "3s": 3} {
		synctest.Test(t, func(t *testing.T) {
			h := httplimit.New(limiter(t, "api", "1/"+wait))(nothing)
			expect(t, get(h), 200, "Retry-After: ")
			expect(t, get(h), 429, "Retry-After: "+strconv.Itoa(want), `RateLimit: "api";r=0;t=`+strconv.Itoa(want))
			time.Sleep(time.Duration(want) * time.Second)
			expect(t, get(h), 200)
		})
	}
}

func TestHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expect(t, get(httplimit.New(limiter(t, "api", "100/min"))(nothing)), 200,
			`RateLimit-Policy: "api";q=100;w=60`, `RateLimit: "api";r=99;t=60`, "X-RateLimit-Limit: ")
		expect(t, get(httplimit.New(limiter(t, "a\"\r\nb: é", "5/100ms burst 20"))(nothing)), 200,
			`RateLimit-Policy: "a%22%0D%0Ab: %C3%A9";q=50;w=1;weir-burst=20`)
		expect(t, get(httplimit.New(limiter(t, "api", "100/min"), httplimit.WithHeaders(httplimit.XRateLimit))(nothing)), 200,
			"RateLimit: ", "X-RateLimit-Limit: 100", "X-RateLimit-Remaining: 99", "X-RateLimit-Reset: "+strconv.FormatInt(time.Now().Unix()+60, 10))
		nested := httplimit.New(limiter(t, "outer", "9/s"))(httplimit.New(limiter(t, "inner", "3/s"))(nothing))
		expect(t, get(nested), 200, `RateLimit: "outer";r=8;t=1, "inner";r=2;t=1`)
	})
}

func TestRefusals(t *testing.T) {
	w := get(httplimit.New(limiter(t, "api", "0/s"))(nothing))
	expect(t, w, 429, "Retry-After: ", "Content-Type: application/problem+json")
	var problem struct {
		Detail   string
		Violated []string `json:"violated-policies"`
	}
	if err := json.Unmarshal(w.Body.Bytes(), &problem); err != nil || !strings.Contains(problem.Detail, "never") || problem.Violated[0] != "api" {
		t.Errorf("the body is %s", w.Body)
	}
	teapot := httplimit.OnRefusal(func(w http.ResponseWriter, _ *http.Request, _ weir.Decision) { w.WriteHeader(http.StatusTeapot) })
	expect(t, get(httplimit.New(limiter(t, "api", "0/s"), teapot)(nothing)), 418)
}

type broken struct{}

func (*broken) Decide(context.Context, *driver.Call) error { return errors.New("secret cause") }

func TestAnErrorFailsClosed(t *testing.T) {
	l, _ := weir.New(new(broken), "api", weir.SlidingWindow(1, time.Second))
	w := get(httplimit.New(l)(nothing))
	if expect(t, w, 503); strings.Contains(w.Body.String(), "secret") {
		t.Errorf("the body is %s", w.Body)
	}
}

func TestForwardedForCountsOnlyFromTrustedProxies(t *testing.T) {
	from := func(client string) func(*http.Request) *http.Request {
		return func(r *http.Request) *http.Request {
			r.Header.Set("X-Forwarded-For", client)
			return r
		}
	}
	trust := httplimit.TrustProxies(netip.MustParsePrefix("192.0.2.0/24"))
	for want, h := range map[int]http.Handler{429: httplimit.New(limiter(t, "a", "1/h"))(nothing), 200: httplimit.New(limiter(t, "a", "1/h"), trust)(nothing)} {
		get(h, from("203.0.113.1"))
		expect(t, get(h, from("203.0.113.2")), want)
	}
}

func TestAQueueDelaysRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, start := httplimit.New(limiter(t, "api", "2/s leaky-bucket burst 9"))(nothing), time.Now()
		for range 4 {
			expect(t, get(h), 200)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		expect(t, get(h, func(r *http.Request) *http.Request { return r.WithContext(ctx) }), 429, "Retry-After: 1")
		if expect(t, get(h), 200); time.Since(start) != 2*time.Second {
			t.Errorf("five requests took %v", time.Since(start))
		}
	})
}

func TestAHandlerSettlesAndAShadowRefusesNothing(t *testing.T) {
	set, err := rules.Parse(weir.NewMemory(), "", []byte(`rules: [{name: tokens, limits: 100/h, cost: 50}, {name: trial, limits: 1/h, shadow: true}]`))
	if err != nil {
		t.Fatal(err)
	}
	shadowed := 0
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		if _, isOriginal := w.(*httptest.ResponseRecorder); !isOriginal {
			t.Error("the ResponseWriter was wrapped")
		}
		if d, ok := httplimit.Decision(r); !ok || d.Name() != "tokens" || httplimit.Settle(r, 10, "tokens") != nil {
			t.Errorf("the handler saw %+v", d)
		}
	})
	h := httplimit.FromRules(set, httplimit.InContext(), httplimit.OnDecision(func(_ context.Context, _ []weir.Claim, each []weir.Decision, _ weir.Decision) {
		if !each[1].Allowed {
			shadowed++
		}
	}))(mux)
	for range 6 {
		expect(t, get(h), 200)
	}
	if expect(t, get(h), 429); shadowed != 6 {
		t.Errorf("the shadow rule would have refused %d", shadowed)
	}
}

func TestSettlingWithoutTheOptionSaysSo(t *testing.T) {
	get(httplimit.New(limiter(t, "api", "1/s"))(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := httplimit.Settle(r, 0); err == nil || !strings.Contains(err.Error(), "InContext") {
			t.Errorf("got %v", err)
		}
	})))
}

func TestSettlingAnUnknownNameIsAnError(t *testing.T) {
	set, err := rules.Parse(weir.NewMemory(), "", []byte(`rules: [{name: tokens, limits: 9/h, cost: 5}, {name: other, match: {path: /other}, limits: 1/h}]`))
	if err != nil {
		t.Fatal(err)
	}
	h := httplimit.FromRules(set, httplimit.InContext())(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := httplimit.Settle(r, 9, "tokens", "tokns"); err == nil || !strings.Contains(err.Error(), `"tokns"`) {
			t.Errorf("a misspelt name gave %v", err)
		}
		if err := httplimit.Settle(r, 0, "other"); err != nil {
			t.Errorf("a rule that did not match gave %v", err)
		}
	}))
	expect(t, get(h), 200)
	if w := get(h); w.Code != http.StatusTooManyRequests || !strings.Contains(w.Header().Get("RateLimit"), "r=0") {
		t.Errorf("the name that was right was not settled: %v", w.Header())
	}

	user := limiter(t, "user", "9/h")
	own := httplimit.FromFunc(func(*http.Request) []weir.Claim { return []weir.Claim{user.Claim("k", 1)} }, httplimit.InContext())
	get(own(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if httplimit.Settle(r, 5, "usr") == nil || httplimit.Settle(r, 5, "user", "org") != nil {
			t.Error("want an error if, and only if, no name fits")
		}
	})))
}

func TestADelayThatIsTooLongIsObservedAsARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := limiter(t, "api", "1/s leaky-bucket burst 9")
		var observed []bool
		h := httplimit.FromFunc(func(*http.Request) []weir.Claim {
			return []weir.Claim{{Limiter: queue, Key: "k", Cost: 1, MaxDelay: 2 * time.Second}}
		}, httplimit.OnDecision(func(_ context.Context, _ []weir.Claim, each []weir.Decision, all weir.Decision) {
			observed = append(observed, all.Allowed, each[0].Allowed)
		}))(nothing)
		within := func(timeout time.Duration) func(*http.Request) *http.Request {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			t.Cleanup(cancel)
			return func(r *http.Request) *http.Request { return r.WithContext(ctx) }
		}
		expect(t, get(h), 200)
		expect(t, get(h, within(500*time.Millisecond)), 429)
		_, _ = queue.AllowN(t.Context(), "k", 5)
		expect(t, get(h, within(time.Minute)), 429)
		if !slices.Equal(observed, []bool{true, true, false, false, false, false}) {
			t.Errorf("the observer saw %v", observed)
		}
	})
}

func TestNestedMiddlewareKeepsTheTighterQuota(t *testing.T) {
	style := httplimit.WithHeaders(httplimit.XRateLimit)
	tight, loose := httplimit.New(limiter(t, "tight", "3/h"), style), httplimit.New(limiter(t, "loose", "9/h"), style)
	expect(t, get(tight(loose(nothing))), 200, "X-RateLimit-Remaining: 2", "X-RateLimit-Limit: 3")
	expect(t, get(loose(tight(nothing))), 200, "X-RateLimit-Remaining: 1", "X-RateLimit-Limit: 3")
}

func TestOriginsThatMayReadARefusal(t *testing.T) {
	fromPage := func(r *http.Request) *http.Request {
		r.Header.Set("Origin", "https://a.test")
		return r
	}
	closed := limiter(t, "api", "0/s")
	expect(t, get(httplimit.New(closed)(nothing), fromPage), 429, "Access-Control-Allow-Origin: ", "Access-Control-Expose-Headers: ")
	expect(t, get(httplimit.New(closed, httplimit.AllowOrigins("*"))(nothing), fromPage), 429,
		"Access-Control-Allow-Origin: *", "Access-Control-Allow-Credentials: ")
	w := get(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "https://a.test")
		httplimit.New(closed)(nothing).ServeHTTP(w, r)
	}), fromPage)
	if !strings.Contains(w.Header().Get("Access-Control-Expose-Headers"), "Retry-After") {
		t.Errorf("inside CORS middleware, the headers are %v", w.Header())
	}
}
