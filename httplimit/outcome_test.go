package httplimit_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/rules"
)

// site is a handler behind one rule, named a, on a real server.
type site struct {
	*httptest.Server
	t       *testing.T
	limiter *weir.Limiter
	limited http.Handler
	ended   chan struct{} // has an item for each request that has left the middleware
}

func newSite(t *testing.T, fields string, handler http.HandlerFunc, options ...httplimit.Option) *site {
	t.Helper()
	set, err := rules.Parse(weir.NewMemory(), "", []byte("rules: [{name: a, "+fields+"}]"))
	if err != nil {
		t.Fatal(err)
	}
	s := &site{t: t, limiter: set.Rules()[0].Limiter, ended: make(chan struct{}, 100)}
	s.limited = httplimit.FromRules(set, options...)(handler)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { s.ended <- struct{}{} }()
		s.limited.ServeHTTP(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

// post returns the status and the body, or 0 if there was no response.
func (s *site) post(ctx context.Context, body string) (int, string) {
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := s.Client().Do(r)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (s *site) answers(body string, want int) string {
	s.t.Helper()
	status, text := s.post(s.t.Context(), body)
	if status != want {
		s.t.Errorf("%.40q got the status %d, want %d", body, status, want)
	}
	return text
}

func (s *site) peek(key string) weir.Decision {
	d, _ := s.limiter.Peek(s.t.Context(), key, 1)
	return d
}

func (s *site) hasLeft(key string, want int64) {
	s.t.Helper()
	if got := s.peek(key).Remaining; got != want {
		s.t.Errorf("%s has %d left, want %d", key, got, want)
	}
}

const (
	loopback  = "127.0.0.1"
	loginRule = `key: "form:user", limits: 5/h, count: 401, ban: 2h`
)

func login(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("password") != "right" {
		w.WriteHeader(http.StatusUnauthorized)
	}
}

// logged collects the log until the test ends.
func logged(t *testing.T) *bytes.Buffer {
	var log bytes.Buffer
	before := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return &log
}

// rush sends 50 requests at once, and lets the handlers run when all have been decided.
func rush(t *testing.T, fields, body string) (*site, int64) {
	var reached atomic.Int64
	var decided, done sync.WaitGroup
	decided.Add(50)
	var seen atomic.Int64
	onDecision := httplimit.OnDecision(func(context.Context, []weir.Claim, []weir.Decision, weir.Decision) {
		if seen.Add(1) <= 50 {
			decided.Done()
		}
	})
	s := newSite(t, fields, func(w http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		decided.Wait()
		login(w, r)
	}, onDecision)
	for range 50 {
		done.Go(func() { s.post(t.Context(), body) })
	}
	done.Wait()
	return s, reached.Load()
}

func TestParallelGuessesDoNotPassTheLimit(t *testing.T) {
	s, reached := rush(t, loginRule, "user=Ann&password=wrong")
	if reached != 5 {
		t.Errorf("%d guesses reached the handler", reached)
	}
	if text := s.answers("user=ann&password=right", 429); !strings.Contains(text, `is banned under \"a\". Try again in 7`) {
		t.Errorf("the refusal is %s", text)
	}
	s.answers("user=bob&password=right", 200)
}

func TestRightPasswordsInFlightStartNoBan(t *testing.T) {
	s, _ := rush(t, loginRule, "user=ann&password=right")
	for range 10 {
		s.answers("user=ann&password=right", 200)
	}
	s.hasLeft("form:ann", 5)
}

func TestAShadowRuleBansAndRefusesNothing(t *testing.T) {
	s, reached := rush(t, loginRule+", shadow: true", "user=ann&password=wrong")
	s.answers("user=ann&password=right", 200)
	if reached != 50 || !s.peek("form:ann").Banned() {
		t.Errorf("%d requests reached the handler, and the key has %+v", reached, s.peek("form:ann"))
	}
}

func TestAHangUpAndAPanicCountAndFreeThePlace(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	s := newSite(t, "limits: [2/h, 1 in-flight], count: 401, ban: 2h", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("do") == "panic" {
			panic(http.ErrAbortHandler)
		}
		hangUp()
		<-r.Context().Done()
		w.WriteHeader(http.StatusBadGateway)
	})
	s.answers("do=panic", 0)
	<-s.ended
	s.post(ctx, "do=wait")
	<-s.ended
	if !s.peek(loopback).Banned() {
		t.Errorf("the client has %+v", s.peek(loopback))
	}
}

func TestAHangUpIsNoRefusal(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	s := newSite(t, "limits: 1/h, count: 429, ban: 2h", func(_ http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		hangUp()
		<-r.Context().Done()
	})
	s.post(ctx, "do=wait")
	<-s.ended
	if d := s.peek(loopback); !d.Allowed || d.Remaining != 1 {
		t.Errorf("the client has %+v", d)
	}
}

func TestAStreamIsFlushedAndHasItsCostBackFromItsStart(t *testing.T) {
	s := newSite(t, "limits: 1/h, count: 4xx", func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		if err := http.NewResponseController(w).SetWriteDeadline(time.Time{}); err != nil {
			t.Error(err)
		}
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	stream, err := s.Client().Get(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	s.answers("", 403)
	s.answers("", 429)
}

func TestSettlingFromAResponse(t *testing.T) {
	const usage = `{"usage": {"in": 3, "out": 4}}`
	padded := strings.Repeat(" ", 5000) + usage
	file := filepath.Join(t.TempDir(), "usage.json")
	if err := os.WriteFile(file, []byte(padded), 0o600); err != nil {
		t.Fatal(err)
	}
	serveFile := func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, file) }
	const sum = `"json:usage.in+usage.out"`
	for name, c := range map[string]struct {
		source  string
		handler http.HandlerFunc
		body    string
		cost    int64
	}{
		"a file":         {sum, serveFile, padded, 7},
		"a file's bytes": {"bytes", serveFile, padded, int64(len(padded))},
		"no figure":      {sum, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{") }, "{", 100},
		"gzip": {sum, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			compressor := gzip.NewWriter(w)
			fmt.Fprint(compressor, usage)
			compressor.Close()
		}, usage, 7},
		"events": {sum, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: "+usage+"\n\n")
		}, "data: " + usage + "\n\n", 7},
		"a trailer": {`"header:X-Cost"`, func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"X-Cost", "250")
		}, "", 250},
		"the handler's own": {sum, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, usage)
			_ = httplimit.Settle(r, 55)
		}, usage, 55},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "limits: 10000/h, cost: 100, settle: "+c.source, c.handler, httplimit.InContext())
			if got := s.answers("", 200); got != c.body {
				t.Errorf("the body is %.40q", got)
			}
			<-s.ended
			s.hasLeft(loopback, 10000-c.cost)
		})
	}
}

func TestLeavingEarlyDoesNotLowerTheCost(t *testing.T) {
	s := newSite(t, "limits: 1000/h, cost: 100, settle: bytes", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "start")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	stream, err := s.Client().Get(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	stream.Body.Close()
	<-s.ended
	s.hasLeft(loopback, 900)
}

func TestLeavingAfterTheLastEventCostsTheFigure(t *testing.T) {
	s := newSite(t, `limits: 1000/h, cost: 100, settle: "json:usage.total"`, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "data: {\"usage\": {\"total\": 7}}\n\ndata: [DONE]\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		panic(http.ErrAbortHandler) // as a reverse proxy does
	})
	stream, err := s.Client().Get(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	stream.Body.Close()
	<-s.ended
	s.hasLeft(loopback, 993)
}

// fileSender notes what it is asked to copy from, as a server that has sendfile does.
type fileSender struct {
	*httptest.ResponseRecorder
	source io.Reader
}

func (w *fileSender) ReadFrom(source io.Reader) (int64, error) {
	w.source = source
	return io.Copy(w.ResponseRecorder, source)
}

func TestTheServerGetsTheSourceOfACopy(t *testing.T) {
	source := io.LimitReader(strings.NewReader(strings.Repeat("x", 2000)), 2000)
	s := newSite(t, "limits: 5000/h, count: 201, settle: bytes", func(w http.ResponseWriter, _ *http.Request) {
		if _, canHijack := w.(http.Hijacker); canHijack {
			t.Error("the writer has gained a method")
		}
		_, _ = io.Copy(w, io.LimitReader(source, 0))
		w.WriteHeader(http.StatusCreated)
		_, _ = io.Copy(w, source)
	})
	w := &fileSender{ResponseRecorder: httptest.NewRecorder()}
	s.limited.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	if w.source != source || w.Body.Len() != 2000 {
		t.Errorf("the server copied %d bytes from a %T", w.Body.Len(), w.source)
	}
	s.hasLeft("192.0.2.1", 3000)
}

func TestAHijackedConnectionHoldsItsPlaceUntilItIsClosed(t *testing.T) {
	hijacked := make(chan *net.TCPConn, 1)
	s := newSite(t, "limits: 1 in-flight", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := w.(http.Hijacker).Hijack()
		hijacked <- conn.(*net.TCPConn)
	})
	client, err := net.Dial("tcp", s.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	fmt.Fprint(client, "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	<-s.ended
	s.answers("", 429)
	(<-hijacked).Close()
	for deadline := time.Now().Add(10 * time.Second); !s.peek(loopback).Allowed && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	s.hasLeft(loopback, 1)
}

func TestAnInFlightLimitWithoutARuleFile(t *testing.T) {
	var h http.Handler
	h = httplimit.New(limiter(t, "api", "1 in-flight"))(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		expect(t, get(h), 429, "Retry-After: 1")
	}))
	for range 2 {
		expect(t, get(h), 200, `RateLimit-Policy: "api";q=1;qu="concurrent-requests"`, `RateLimit: "api";r=0`)
	}
}

// ginWriter knows its status, and handlers write to it past any middleware.
type ginWriter struct{ *httptest.ResponseRecorder }

func (w ginWriter) Status() int { return w.Code }
func (w ginWriter) Size() int   { return w.Body.Len() }

func TestRoutersThatAnswerPastTheMiddleware(t *testing.T) {
	router := ginWriter{httptest.NewRecorder()}
	s := newSite(t, "limits: 100/h, count: 401, settle: bytes", func(http.ResponseWriter, *http.Request) {
		http.Error(router, "no", http.StatusUnauthorized)
	})
	s.limited.ServeHTTP(router, httptest.NewRequest(http.MethodGet, "/", nil))
	s.hasLeft("192.0.2.1", 97)

	log := logged(t)
	var kept http.ResponseWriter
	s = newSite(t, "limits: 100/h, count: 401", func(w http.ResponseWriter, _ *http.Request) { kept = w })
	for range 2 {
		get(s.limited)
		kept.WriteHeader(http.StatusUnauthorized)
	}
	if strings.Count(log.String(), "around the whole router") != 1 {
		t.Errorf("the log is %q", log)
	}
}

func TestAStatusThatComesAfterTheMiddlewareStillCounts(t *testing.T) {
	logged(t)
	var kept http.ResponseWriter
	s := newSite(t, "limits: 2/h, count: 401, ban: 2h", func(w http.ResponseWriter, _ *http.Request) { kept = w })
	answerLate := func(status int) {
		s.limited.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
		kept.WriteHeader(status)
		kept.WriteHeader(status)
	}
	answerLate(http.StatusNotFound)
	answerLate(http.StatusUnauthorized)
	s.hasLeft("192.0.2.1", 1)
	answerLate(http.StatusUnauthorized)
	if !s.peek("192.0.2.1").Banned() {
		t.Error("two late failures started no ban")
	}
}
