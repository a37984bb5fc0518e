package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/httplimit"
)

const endingRules = `
rules:
  - {name: login, match: {path: /login}, key: form:user, limits: 3/min, count: {status: [401, 403]}, ban: {for: 30s, up_to: 4min}}
  - {name: pests, limits: 6/min, count: {status: 429}, ban: {for: 20s}}
  - {name: streams, match: {path: /v1}, limits: 2 in-flight}
  - {name: tokens, match: {path: /v1}, limits: 2000/min, cost: 100, settle: json:usage.in+usage.out}
  - {name: size, match: {path: /file}, limits: 900/min burst 400, cost: 50, settle: bytes, count: {status: 2xx}}
  - {name: trial, shadow: true, limits: [3 in-flight, 9/10s], ban: {for: 5s}}
`

// An exchange is a request, and how the upstream answers it.
type exchange struct {
	start, length      time.Duration
	client, path, user string
	status             int
	tokens             int
}

func (e *exchange) body() string {
	return fmt.Sprintf(`{"usage":{"in":7,"out":%d},"text":"%s"}`, e.tokens, strings.Repeat("x", e.tokens))
}

// exchanges never start or end at the same instant.
func exchanges(n int) []exchange {
	random := rand.New(rand.NewPCG(3, 8))
	all := make([]exchange, n)
	var start time.Duration
	for i := range all {
		start += time.Duration(1+random.IntN(20)) * 10 * time.Millisecond
		all[i] = exchange{
			start:  start,
			length: time.Duration(random.IntN(400))*10*time.Millisecond + time.Duration(1+i)*time.Microsecond,
			client: fmt.Sprintf("203.0.113.%d", random.IntN(1+random.IntN(30))),
			path:   []string{"/login", "/v1", "/v1", "/file"}[random.IntN(4)],
			user:   fmt.Sprintf("%s%d", []string{"user", "USER"}[random.IntN(2)], random.IntN(25)),
			status: []int{200, 200, 200, 401, 403, 500}[random.IntN(6)],
			tokens: random.IntN(400),
		}
	}
	return all
}

// serve sends each exchange through the middleware at its time, and returns which were allowed.
func serve(t *testing.T, all []exchange) []bool {
	defer slog.SetLogLoggerLevel(slog.SetLogLoggerLevel(slog.LevelError)) // Shadow rules log their refusals.
	allowed := make([]bool, len(all))
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(origin))
		limit := httplimit.FromRules(parse(t, weir.NewMemory(weir.WithClock(time.Now)), endingRules))
		var clients sync.WaitGroup
		for i, e := range all {
			upstream := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				allowed[i] = true
				time.Sleep(e.length)
				w.WriteHeader(e.status)
				_, _ = io.WriteString(w, e.body())
			})
			r := httptest.NewRequest(http.MethodPost, e.path, strings.NewReader("user="+e.user))
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			r.RemoteAddr = e.client + ":1"
			time.Sleep(time.Until(origin.Add(e.start)))
			clients.Go(func() { limit(upstream).ServeHTTP(httptest.NewRecorder(), r) })
		}
		clients.Wait()
	})
	return allowed
}

func inputOf(text string) []Input {
	return []Input{{"log", func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }}}
}

// logOf has the time of each end, as nginx writes it, and its lines in no order.
func logOf(all []exchange) []Input {
	var log strings.Builder
	log.WriteString("msec,request_time,ip,method,path,user,status,body_bytes_sent,in,usage.out\n")
	for _, i := range rand.New(rand.NewPCG(1, 9)).Perm(len(all)) {
		e := &all[i]
		end := origin.Add(e.start + e.length)
		fmt.Fprintf(&log, "%d.%09d,%.6f,%s,POST,%s,%s,%d,%d,7,%d\n",
			end.Unix(), end.Nanosecond(), e.length.Seconds(), e.client, e.path, e.user, e.status, len(e.body()), e.tokens)
	}
	return inputOf(log.String())
}

func TestRequestsThatEndAreDecidedAsTheMiddlewareDoes(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	all := exchanges(6000)
	want := serve(t, all)

	var reports []string
	for _, maxMemory := range []int64{0, 3 << 20} {
		var decisions bytes.Buffer
		run(t, Config{Inputs: logOf(all), MaxMemory: maxMemory, Decisions: &decisions}, endingRules)
		var got []bool
		for line := range strings.Lines(decisions.String()) {
			got = append(got, strings.Contains(line, `"allowed":true`))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("with a cap of %d, the audit's decisions are not those of the middleware", maxMemory)
		}

		report := run(t, Config{Inputs: logOf(all), MaxMemory: maxMemory}, endingRules)
		if report.Allowed != int64(strings.Count(decisions.String(), `"allowed":true`)) {
			t.Errorf("the report has %d allowed, unlike the decisions", report.Allowed)
		}
		for _, rule := range report.Rules {
			neverBanned := rule.Bans != nil && rule.Bans.Refused == 0
			if rule.Refused == 0 || neverBanned || len(rule.Gaps) > 0 {
				t.Errorf("the traffic does not test all of rule %s: %+v", rule.Name, rule)
			}
		}
		text, _ := json.Marshal(report)
		reports = append(reports, string(text))
	}
	if reports[0] != reports[1] {
		t.Errorf("in memory: %s\nspilled:   %s", reports[0], reports[1])
	}
}

func TestRunningRequestsKeepToTheCap(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	log := inputOf("time,duration\n" + strings.Repeat("1793696405,60\n", 5000))
	set := parse(t, weir.NewMemory(), "rules: [{name: a, key: none, limits: 9000 in-flight}]")
	_, err := Run(t.Context(), Config{Inputs: log, Rules: set, MaxMemory: 8 << 20})
	if !errors.Is(err, errTooManyRunning) {
		t.Errorf("got %v", err)
	}
}
