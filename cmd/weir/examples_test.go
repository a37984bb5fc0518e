package main

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/testenv"
	"github.com/weir-go/weir/internal/testredis"
)

// example is a folder of examples/, with two proxies in front of its service.
type example struct {
	service *process
	proxies [2]*process
	args    []string
}

func startExample(t *testing.T, name string) *example {
	t.Helper()
	folder := "../../examples/" + name
	addr := testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	e := &example{service: start(t, addr, nil, testenv.Program(t, "python3"), folder+"/app.py", port)}
	e.args = []string{
		"proxy", "--rules", folder + "/rules.yaml", "--upstream", "http://" + addr, "--redis", testredis.Start(t).URL(),
		"--trusted-proxies", "127.0.0.1", // so that a test can come from many addresses
		"--store-timeout", "10s", // so that a busy machine is no outage
	}
	for i := range e.proxies {
		e.proxies[i] = startWeir(t, nil, nil, e.args...)
	}
	return e
}

func (a answer) contains(text string) bool { return strings.Contains(a.text, text) }

func TestTheLoginGuard(t *testing.T) {
	t.Parallel()
	e := startExample(t, "login-guard")
	var requests atomic.Int64
	login := func(from, form string) answer {
		proxy := e.proxies[requests.Add(1)%2]
		return send(t, proxy.addr+"/login", form, "Content-Type: application/x-www-form-urlencoded", "X-Forwarded-For: "+from)
	}
	everyNodeLists := func(bans int) {
		t.Helper()
		for _, p := range e.proxies {
			testenv.Eventually(t, fmt.Sprint(bans, " bans"), func() bool { return strings.Count(send(t, p.admin+"/v1/bans", "").text, `"id"`) == bans })
		}
	}

	for range 12 {
		login("192.0.2.1", "username=ann&password=secret").has("status 200")
	}

	var guesses sync.WaitGroup
	for i := range 50 {
		spelling := []string{"ann", "ANN", "+ann+", "%61nn", "ann&username=decoy" + fmt.Sprint(i)}[i%5]
		guesses.Go(func() { login(fmt.Sprint("198.51.100.", i), "password=guess&username="+spelling) })
	}
	guesses.Wait()
	if reached := strings.Count(e.service.log(), `" 401 `); reached != 5 {
		t.Errorf("%d of 50 guesses reached the service, want 5", reached)
	}
	everyNodeLists(1)
	send(t, e.proxies[0].admin+"/v1/bans", "").has(`"rule":"login"`, `"manual":false,"repeat":1`, "!form:ann")
	for range 2 {
		login("192.0.2.1", "username=ann&password=secret").has("status 429", "banned", "Retry-After: ")
		login("192.0.2.1", "username=bob&password=secret").has("status 200")
	}

	_ = e.proxies[0].stop(syscall.SIGKILL)
	e.proxies[0] = startWeir(t, e.proxies[0], nil, e.args...)
	for range 2 {
		login("192.0.2.1", "username=ann&password=secret").has("status 429", "banned")
	}
	send(t, e.proxies[1].admin+"/v1/unban", `{"rule": "login", "key": "Ann"}`).has("status 204")
	everyNodeLists(0)
	for range 2 {
		login("192.0.2.1", "username=ann&password=secret").has("status 200")
	}

	// One address tries one password on name after name, and does not stop when it is refused.
	for i := range 20 {
		login("203.0.113.7", fmt.Sprint("password=guess&username=user", i)).has("status 401")
	}
	everyNodeLists(1)
	for range 99 {
		login("203.0.113.7", "password=guess&username=carol").has("status 429", "spraying")
	}
	send(t, e.proxies[0].addr+"/", "", "X-Forwarded-For: 203.0.113.7").has("status 200")
	login("203.0.113.7", "password=guess&username=carol").has("status 429")
	everyNodeLists(2)
	send(t, e.proxies[0].addr+"/", "", "X-Forwarded-For: 203.0.113.7").has("status 429", "pests")
	login("192.0.2.1", "username=carol&password=secret").has("status 200")
}

func TestTheLLMGateway(t *testing.T) {
	t.Parallel()
	e := startExample(t, "llm-gateway")
	comesTo := func(rule, key string, remaining int) {
		t.Helper()
		testenv.Eventually(t, fmt.Sprint(rule, " has ", remaining, " left for ", key), func() bool {
			usage := send(t, e.proxies[1].admin+"/v1/lookup", fmt.Sprintf(`{"rule": %q, "key": %q}`, rule, key))
			return usage.between(`"remaining":`, ",") == fmt.Sprint(remaining)
		})
	}

	const chat = "/v1/chat/completions"
	for i, c := range []struct {
		path, body, want, rule string
		cost                   int
	}{
		{chat, `{"max_tokens": 9000}`, "word word", "chat-tokens", 9100},
		{chat, `{"max_tokens": 5, "stream": true, "stream_options": {"include_usage": true}}`, "[DONE]", "chat-tokens", 105},
		{chat, `{"max_tokens": 5, "stream": true}`, "[DONE]", "chat-tokens", 4000},
		{chat, `{"max_tokens": `, "status 400", "chat-tokens", 0},
		{"/v1/messages", `{"max_tokens": 30}`, "word word", "message-tokens", 130},
		{"/v1/messages", `{"max_tokens": 7, "stream": true}`, "message_stop", "message-tokens", 107},
	} {
		key := fmt.Sprint("customer", i)
		send(t, e.proxies[i%2].addr+c.path, c.body, "X-API-Key: "+key).has(c.want)
		comesTo(c.rule, key, 100_000-c.cost)
		comesTo("streams", key, 4)
	}

	openStream := func(proxy *process) *http.Response {
		request, _ := http.NewRequest(http.MethodPost, "http://"+proxy.addr+"/v1/messages", strings.NewReader(`{"max_tokens": 99999, "stream": true}`))
		request.Header.Set("X-API-Key", "acme")
		response, err := http.DefaultClient.Do(request)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("got %v and %v", response, err)
		}
		return response
	}
	var streams []*http.Response
	for i := range 4 {
		streams = append(streams, openStream(e.proxies[i%2]))
		defer streams[i].Body.Close()
	}
	for _, p := range e.proxies {
		send(t, p.addr+"/v1/messages", `{"max_tokens": 1}`, "X-API-Key: acme").has("status 429", "4 in-flight", "Retry-After: 1\r\n")
	}
	comesTo("message-tokens", "acme", 84_000)

	streams[1].Body.Close()
	comesTo("streams", "acme", 1)
	comesTo("message-tokens", "acme", 84_000) // to leave early saves nothing

	_ = e.proxies[0].stop(syscall.SIGKILL)
	testenv.Within(t, 15*time.Second, "the killed proxy's places return", func() bool {
		return send(t, e.proxies[1].admin+"/v1/lookup", `{"rule": "streams", "key": "acme"}`).contains(`"remaining":3`)
	})
}
