package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weir-go/weir/internal/testenv"
)

func TestTheProxyCountsAndSettlesByTheResponse(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), "wrong") {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write(body)
	}))
	defer upstream.Close()
	p := startProxy(t, upstream.URL, nil, "--rules", write(t, "rules.yaml", `rules:
- {name: login, match: {path: /login}, key: "json:user", limits: 2/h, count: 401, ban: 2h}
- {name: tokens, match: {path: /chat}, limits: 1000/h, cost: 100, settle: "json:usage.total"}`))

	for range 3 {
		send(t, p.addr+"/login", `{"user": "ann"}`, "Expect: 100-continue").has("status 200", `{"user": "ann"}`)
	}
	for range 2 {
		send(t, p.addr+"/login", `{"user": "Ann", "password": "wrong"}`).has("status 401")
	}
	send(t, p.addr+"/login", `{"user": "ann"}`).has("status 429", "banned", "Retry-After: 7")
	send(t, p.addr+"/chat", `{"usage": {"total": 7}}`).has("status 200", "r=900")
	send(t, p.addr+"/chat", `{}`).has("r=893")
}

func TestATunnelHoldsItsPlace(t *testing.T) {
	t.Parallel()
	upstream := startRawUpstream(t, func(conn net.Conn, _ *http.Request, reader *bufio.Reader) {
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, reader)
	})
	p := startProxy(t, upstream, nil, "--limit", "1 in-flight")
	const upgrade = "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	client := dialWire(t, p.addr).say(upgrade)
	client.hear().has(" 101 ")
	send(t, p.addr, "").has("status 429", `qu="concurrent-requests"`)
	client.Close()
	testenv.Eventually(t, "a free place", func() bool { return strings.Contains(dialWire(t, p.addr).say(upgrade).hear().text, " 101 ") })
}

func TestTheProxyCountsAGRPCCallByItsStatus(t *testing.T) {
	t.Parallel()
	security := insecure.NewCredentials()
	rules := write(t, "rules.yaml", `rules: [{name: a, limits: 2/h, count: 401, ban: 2h}, {name: b, key: "json:user", limits: 99/h, settle: "json:n"}]`)
	p := startProxy(t, "http://"+startMirror(t, security), nil, "--rules", rules)
	client := dialMirror(t, p.addr, security)
	failure := &testpb.EchoStatus{Code: int32(codes.Unauthenticated)}
	call := func(outcome *testpb.EchoStatus, want codes.Code) {
		t.Helper()
		if _, err := client.UnaryCall(t.Context(), &testpb.SimpleRequest{ResponseStatus: outcome}); status.Code(err) != want {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	for range 3 {
		call(nil, codes.OK)
	}
	call(failure, codes.Unauthenticated)

	stream, err := client.FullDuplexCall(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_ = stream.Send(new(testpb.StreamingOutputCallRequest))
	_, _ = stream.Recv()
	_ = stream.Send(&testpb.StreamingOutputCallRequest{ResponseStatus: failure})
	_, _ = stream.Recv()
	if _, err := client.UnaryCall(t.Context(), new(testpb.SimpleRequest)); !strings.Contains(fmt.Sprint(err), "banned") {
		t.Errorf("after a failure in the trailers, got %v", err)
	}
	answer{t, p.log()}.has("a key cannot be read from a gRPC message", "settle cannot read a gRPC message")
}

func TestForwardAuthCountsOnlyRefusalsAndSaysSo(t *testing.T) {
	t.Parallel()
	p := startWeir(t, nil, nil, "serve", "--rules", write(t, "rules.yaml", `rules:
- {name: login, match: {path: /login}, key: "form:user", limits: 1/h}
- {name: streams, limits: 1 in-flight}
- {name: pests, limits: 2/h, count: [401, 429], ban: 2h}`))
	ask := func(path string) answer { return send(t, p.addr+"/v1/auth", "", "X-Forwarded-Uri: "+path) }
	for range 3 {
		ask("/").has("status 200")
	}
	ask("/login?user=a").has("status 200")
	ask("/login?user=b").has("status 429", "!banned")
	ask("/login?user=c").has("status 429", "!banned")
	ask("/").has("status 429", "banned")
	answer{t, p.log()}.has("address stands in", "holds no place", "only refusals by other rules count")
	if warnings := strings.Count(p.log(), "forward auth sees no body"); warnings != 3 {
		t.Errorf("the log has %d warnings", warnings)
	}
}
