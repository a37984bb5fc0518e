package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-go/weir/internal/testenv"
)

// forwardRules count each /limited/NAME apart, so that the cases can share a server.
const forwardRules = `
trusted_proxies: [127.0.0.1]
rules:
  - {name: limited, match: {path: "/limited/{name}/*"}, key: [ip, "path:name"], limits: 2/min}
  - {name: closed, match: {path: /closed, method: POST}, limits: 0/min}
  - {name: host, match: {host: closed.test}, limits: 0/min}
  - {name: session, match: {path: /session}, key: "cookie:id", limits: 2/min}
  - {name: queue, match: {path: /queue}, limits: 40/min leaky-bucket burst 5}`

const (
	forwardToken = "proxy-token"

	rightPassword = "Authorization: Basic YW5uOnJpZ2h0" // ann:right
	wrongPassword = "Authorization: Basic YW5uOndyb25n" // ann:wrong
	signedIn      = "X-Session: valid"
)

// front is an example config of a proxy, with Weir and an application behind it.
type front struct {
	t    *testing.T
	addr string
	weir *process
	app  string
}

func newFront(t *testing.T, weirFlags ...string) *front {
	app := httptest.NewServer(http.HandlerFunc(application))
	t.Cleanup(app.Close)
	args := append([]string{"serve", "--rules", write(t, "rules.yaml", forwardRules)}, weirFlags...)
	return &front{t: t, addr: testenv.FreeAddr(t), weir: startWeir(t, nil, nil, args...), app: app.Listener.Addr().String()}
}

// application reports what it got. At /verify it is the site's own authentication service.
func application(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("Upgrade") == "websocket":
		echoAfterUpgrade(w)
		return
	case r.URL.Path == "/verify" && r.Header.Get("X-Session") == "valid":
		w.Header().Set("X-User", "ann")
	case r.URL.Path == "/verify":
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/private":
		w.WriteHeader(http.StatusForbidden)
	case r.URL.Path == "/limited/accel":
		w.Header().Set("X-Accel-Redirect", "/limited/accel/target")
	}
	size, _ := io.Copy(io.Discard, r.Body)
	fmt.Fprintf(w, "the application served %s with %d bytes\n", r.RequestURI, size)
	for _, name := range []string{"X-User", "X-Forwarded-Host", "Weir-Token"} {
		fmt.Fprintf(w, "got %s=%s;\n", name, r.Header.Get(name))
	}
}

func echoAfterUpgrade(w http.ResponseWriter) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	_, _ = io.Copy(conn, buffered)
}

// example reads a file from the repository's examples.
func (f *front) example(name string) string {
	return f.read("../../examples/" + name)
}

func (f *front) read(path string) string {
	f.t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		f.t.Fatal(err)
	}
	return string(text)
}

// recipe is the manual's block of code that holds a text.
func (f *front) recipe(text string) string {
	f.t.Helper()
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(f.read("../../docs/forward-auth.md"), -1)
	for _, block := range blocks {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	f.t.Fatalf("the manual has no recipe with %q", text)
	return ""
}

// edit replaces a text that a config must have.
func (f *front) edit(config, old, replacement string) string {
	f.t.Helper()
	if !strings.Contains(config, old) {
		f.t.Fatalf("the config has no %q", old)
	}
	return strings.Replace(config, old, replacement, 1)
}

// save writes a config, with this test's ports in place of the examples'.
func (f *front) save(name, config string) string {
	_, port, _ := strings.Cut(f.addr, ":")
	ports := strings.NewReplacer("127.0.0.1:8080", f.weir.addr, "127.0.0.1:3000", f.app, ":8000", ":"+port)
	return write(f.t, name, ports.Replace(config))
}

func (f *front) get(path string, headers ...string) answer {
	f.t.Helper()
	return send(f.t, f.addr+path, "", headers...)
}

// allowsTwice wants two answers with the given texts and then a refusal, which it
// returns. That shows that each request under /limited is charged exactly once.
func (f *front) allowsTwice(path string, headers []string, texts ...string) answer {
	f.t.Helper()
	for range 2 {
		f.get(path, headers...).has(texts...)
	}
	return f.get(path, headers...).has("status 429", "Retry-After: ", `"limited";r=0`, "!application served")
}

func TestForwardAuthWarnsOfStrippedPrefix(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	send(t, f.weir.addr+"/v1/auth", "", "X-Forwarded-Uri: /a", "X-Forwarded-For: , 10.0.0.1").has("status 200")
	answer{t, f.weir.log()}.has("!WARN")
	send(t, f.weir.addr+"/v1/auth", "", "X-Forwarded-Uri: /a", "X-Forwarded-Prefix: /api").has("status 200")
	answer{t, f.weir.log()}.has("ask Weir before it strips")
}

func TestForwardAuthStepsAreOnlyForNginx(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	ask := func(target, path string) answer { return send(t, f.weir.addr+target, "", "X-Forwarded-Uri: "+path) }
	ask("/v1/auth?step=ask", "/limited/a").has("status 200")
	ask("/v1/auth/nginx", "/limited/a").has("status 200", `"limited";r=0`)
	ask("/v1/auth/nginx", "/limited/a").has("status 403", "Weir-Refused: 1", "Retry-After: ", "Content-Length: 0")
	ask("/v1/auth/nginx", "/queue").has("status 200")
	ask("/v1/auth/nginx?step=ask", "/limited/b").has("status 303", "Content-Length: 0")
	ask("/v1/auth/nginx?step=ask", "/queue").has("status 307", "!Ratelimit")
}
