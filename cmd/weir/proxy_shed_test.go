package main

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir-go/weir/internal/testenv"
)

func TestShedNeedsNoLimit(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.NotFoundHandler())
	defer upstream.Close()
	p := startWeir(t, nil, nil, "proxy", "--upstream", upstream.URL, "--shed")
	send(t, p.addr, "").has("status 404", "!Ratelimit")
	send(t, p.addr, "a body").has("status 404")
	send(t, p.admin+"/metrics", "").has("weir_shed_limit ", "weir_shed_overloaded 0", `weir_shed_total{priority="low"} 0`)
	send(t, p.admin, "").has("The upstream is not overloaded", "0 shed since the start")
}

func (p *process) metric(name string) int {
	value, _ := strconv.Atoi(send(p.t, p.admin+"/metrics", "").between("\n"+name+" ", "\n"))
	return value
}

func (p *process) awaitLog(text string) {
	p.t.Helper()
	testenv.Eventually(p.t, text, func() bool { return strings.Contains(p.log(), text) })
}

// keepBusy fills the shedder's places with requests that never end. It leaves no queue, as a long
// one would have the limit grow for a service that may only be slow.
func keepBusy(t *testing.T, p *process) {
	limit := p.metric("weir_shed_limit")
	for range limit {
		dialWire(t, p.addr).say("GET /hang HTTP/1.1\r\nHost: a\r\n\r\n")
	}
	testenv.Eventually(t, "the places are taken", func() bool { return p.metric("weir_shed_running") == limit })
}

func TestTheProxyShedsInKind(t *testing.T) {
	t.Parallel()
	upstream := startUpstream(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), nil)
	file := write(t, "rules.yaml", `
rules: [{name: a, match: {path: /search}, limits: 1/h}]
shed: {priorities: [{match: {path: /hang}, priority: high}, {priority: low}]}`)
	p := startProxy(t, upstream.URL, nil, "--rules", file)
	keepBusy(t, p)
	search := dialWire(t, p.addr).say("GET /search HTTP/1.1\r\nHost: a\r\n\r\n")

	var trailer metadata.MD
	_, err := dialMirror(t, p.addr, insecure.NewCredentials()).UnaryCall(t.Context(), new(testpb.SimpleRequest), grpc.Trailer(&trailer))
	if status.Code(err) != codes.Unavailable || strings.Join(trailer["grpc-retry-pushback-ms"], ",") != "1000" {
		t.Errorf("the call got %v, with %v", err, trailer)
	}
	search.hear().has("503", "Retry-After: 1", "application/problem+json", "!Ratelimit")
	send(t, p.admin+"/metrics", "").has(`weir_shed_total{priority="low"} 2`, `weir_requests_total{outcome="allowed",rule="a"} 0`, "weir_errors_total 0")
	p.awaitLog("the upstream is overloaded")
}

func TestAReloadTurnsSheddingOnAndOff(t *testing.T) {
	t.Parallel()
	file := write(t, "rules.yaml", "rules: []")
	p := startProxy(t, startUpstream(t, http.NotFoundHandler(), nil).URL, nil, "--rules", file)
	send(t, p.admin+"/metrics", "").has("!weir_shed")
	write(t, file, "shed:")
	testenv.Eventually(t, "shedding", func() bool { return p.metric("weir_shed_limit") > 0 })
	write(t, file, "shed: false")
	testenv.Eventually(t, "no shedding", func() bool { return p.metric("weir_shed_limit") == 0 })
}

func TestAServerThatDoesNotShedSaysSo(t *testing.T) {
	t.Parallel()
	file := write(t, "rules.yaml", "shed:")
	startWeir(t, nil, nil, "serve", "--rules", file).awaitLog("ignore the shed section")
	upstream := startUpstream(t, http.NotFoundHandler(), nil)
	startProxy(t, upstream.URL, nil, "--shed", "--shadow").awaitLog("--shadow turns shedding off")
}
