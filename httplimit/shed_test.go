package httplimit_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/internal/testenv"
	"github.com/weir-go/weir/internal/testshed"
	"github.com/weir-go/weir/rules"
	"github.com/weir-go/weir/shed"
)

func under(ctx context.Context) func(*http.Request) *http.Request {
	return func(r *http.Request) *http.Request { return r.WithContext(ctx) }
}

func parseRules(t *testing.T, text string) *rules.Set {
	set, err := rules.Parse(weir.NewMemory(), "", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestAShedRequestCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := parseRules(t, `
cors_origins: [https://app.example.com]
shed: {priorities: [{priority: low}]}
rules:
  - {name: a, key: none, limits: 1/h, ban: {for: 1h}}
  - {name: b, key: none, limits: [1 in-flight, 1/h]}
  - {name: c, key: none, limits: 1/h, shadow: true}`)
		s := testshed.Full(t)
		observe := func(context.Context, []weir.Claim, []weir.Decision, weir.Decision) { t.Error("it was counted") }
		h := httplimit.FromRules(set, httplimit.WithShedder(s), httplimit.OnDecision(observe))(nothing)
		fromPage := func(r *http.Request) *http.Request {
			r.Header.Set("Origin", "https://app.example.com")
			return r
		}
		expect(t, get(h, under(testshed.Impatient(t)), fromPage), 503, "Retry-After: 1", "RateLimit: ",
			"Content-Type: application/problem+json", "Access-Control-Allow-Origin: https://app.example.com")
		if s.Stats().Shed(weir.PriorityLow) != 1 {
			t.Errorf("the shedder has %+v", s.Stats())
		}
		for _, rule := range set.Rules() {
			d, _ := rule.Limiter.Peek(t.Context(), rules.SharedKey, 1)
			if !d.Allowed {
				t.Errorf("rule %s has kept a charge, a place or a ban", rule.Name)
			}
		}
	})
}

func TestShedRefundsMiddlewareFurtherOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := httplimit.New(limiter(t, "a", "1/h"), httplimit.InContext())
		expect(t, get(limit(httplimit.Shed(testshed.Full(t))(nothing)), under(testshed.Impatient(t))), 503)
		expect(t, get(limit(nothing)), 200)
	})
}

func TestLimitsComeBeforeTheShedder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spent := limiter(t, "a", "1/h")
		get(httplimit.New(spent)(nothing))
		expect(t, get(httplimit.New(spent, httplimit.WithShedder(testshed.Full(t)))(nothing)), 429)

		s := shed.New()
		paced := httplimit.New(limiter(t, "b", "1/s burst 5 leaky-bucket"), httplimit.WithShedder(s))(nothing)
		get(paced)
		go get(paced)
		synctest.Wait()
		if s.Stats().Running+s.Stats().Queued != 0 {
			t.Errorf("a request that waits for its turn is in the shedder: %+v", s.Stats())
		}
		time.Sleep(time.Second)
	})
}

func TestTheHandlerHasThePriority(t *testing.T) {
	var got weir.Priority
	note := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = weir.PriorityOf(r.Context()) })
	for file, want := range map[string]weir.Priority{
		"shed:":                                  weir.PriorityLow,
		"shed: {priorities: [{priority: high}]}": weir.PriorityHigh,
	} {
		for _, options := range [][]httplimit.Option{nil, {httplimit.InContext()}} {
			get(httplimit.FromRules(parseRules(t, file), options...)(note), under(weir.WithPriority(t.Context(), weir.PriorityLow)))
			if got != want {
				t.Errorf("%s: the priority is %v, want %v", file, got, want)
			}
		}
	}
}

func TestAPanicFreesThePlace(t *testing.T) {
	s := shed.New()
	defer func() {
		if recover() == nil || s.Stats().Running != 0 {
			t.Errorf("the shedder has %+v", s.Stats())
		}
	}()
	get(httplimit.Shed(s)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("no") })))
}

// sendRaw starts a server, and writes to a connection that reads nothing.
func sendRaw(t *testing.T, h http.Handler, text string) net.Conn {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_, _ = io.WriteString(conn, text)
	return conn
}

func TestWhenThePlaceEnds(t *testing.T) {
	write := func(n int) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) { _, _ = w.Write(make([]byte, n)) }
	}
	for name, c := range map[string]struct {
		begin   func(http.ResponseWriter)
		running int
	}{
		"a head":      {func(w http.ResponseWriter) { w.WriteHeader(http.StatusOK) }, 1},
		"a few bytes": {write(10), 1},
		"many bytes":  {write(3000), 0},
		"a flushed line": {func(w http.ResponseWriter) {
			_, _ = io.WriteString(w, "{}\n")
			w.(http.Flusher).Flush()
		}, 0},
		"a copy": {func(w http.ResponseWriter) {
			_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader(strings.Repeat("a", 3000)))
		}, 0},
		"events": {func(w http.ResponseWriter) {
			w.Header().Set("Content-Type", "text/event-stream")
			w.WriteHeader(http.StatusOK)
		}, 0},
		"a hijack": {func(w http.ResponseWriter) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			conn.Close()
		}, 0},
	} {
		s := shed.New()
		running := make(chan int)
		sendRaw(t, httplimit.Shed(s)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			c.begin(w)
			running <- s.Stats().Running
		})), "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
		got := <-running
		if got != c.running {
			t.Errorf("after %s, %d are running, want %d", name, got, c.running)
		}
	}
}

func TestAFlushedHeadIsAStreamOnlyAfterASilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shed.New()
		get(httplimit.Shed(s)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			for _, want := range []int{1, 0} {
				time.Sleep(200 * time.Millisecond)
				if s.Stats().Running != want {
					t.Errorf("the shedder has %+v, want %d running", s.Stats(), want)
				}
			}
		})))
	})
}

func TestASlowUploadHoldsNoPlace(t *testing.T) {
	for length, whileWorking := range map[int64]int{3: 1, -1: 0} {
		synctest.Test(t, func(t *testing.T) {
			s := shed.New()
			h := httplimit.Shed(s)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if string(body) != "aaa" || s.Stats().Running != whileWorking {
					t.Errorf("length %d: the body is %q, and the shedder has %+v", length, body, s.Stats())
				}
			}))
			body, client := io.Pipe()
			r := httptest.NewRequest(http.MethodPost, "/", body)
			r.ContentLength = length
			go h.ServeHTTP(httptest.NewRecorder(), r)
			for range 3 {
				time.Sleep(6 * time.Millisecond) // each pause is short, and together they are not
				_, _ = client.Write([]byte("a"))
			}
			if s.Stats().Running != 0 {
				t.Errorf("length %d: the upload holds a place", length)
			}
			client.Close()
			synctest.Wait()
		})
	}
}

func TestAClientThatLeavesTheShedderIsDropped(t *testing.T) {
	for _, rest := range []string{"Content-Length: 1\r\n\r\na", "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"} {
		s := testshed.Full(t)
		h := httplimit.Shed(s)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was served") }))
		conn := sendRaw(t, h, "POST / HTTP/1.1\r\nHost: a\r\n"+rest)
		testenv.Eventually(t, "it waits", func() bool { return s.Stats().Queued == 1 })
		conn.Close()
		testenv.Eventually(t, "it leaves", func() bool { return s.Stats().Queued == 0 })
		if s.Stats().Shed(weir.PriorityNormal) != 0 {
			t.Errorf("%q waited until it was shed", rest)
		}
	}
}
