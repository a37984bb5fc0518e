package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-go/weir/internal/testenv"
)

// front is a shipped proxy config, with Weir and an application behind it.
type front struct {
	t    *testing.T
	addr string
	weir *process
	move *strings.Replacer // from the examples' ports to this test's
}

func newFront(t *testing.T) *front {
	t.Parallel()
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/private":
			w.WriteHeader(http.StatusForbidden)
		case "/limited/moved":
			w.Header().Set("X-Accel-Redirect", "/limited/target")
		}
		fmt.Fprint(w, "the application served ", r.URL.Path)
	}))
	t.Cleanup(app.Close)
	f := &front{t: t, addr: testenv.FreeAddr(t), weir: startWeir(t, nil, nil, "serve", "--rules", write(t, "rules.yaml", `
rules:
  - {name: limited, match: {path: /limited/*, method: GET}, limits: 2/min}
  - {name: closed, match: {path: /closed, method: POST}, limits: 0/min}`))}
	_, port, _ := strings.Cut(f.addr, ":")
	f.move = strings.NewReplacer("127.0.0.1:8080", f.weir.addr, "127.0.0.1:3000", app.Listener.Addr().String(), ":8000", ":"+port)
	return f
}

func (f *front) example(name string) string {
	text, err := os.ReadFile("../../examples/" + name)
	if err != nil {
		f.t.Fatal(err)
	}
	return f.move.Replace(string(text))
}

// limits checks what every proxy must do, once the limit is used up.
func (f *front) limits() {
	t := f.t
	send(t, f.addr+"/limited/x", "").has("status 429", "Retry-After: ", `"limited";r=0`, "!application served")
	send(t, f.addr+"/limited/x?cost=0&rule=x", "", "X-Forwarded-Uri: /free", "X-Forwarded-Method: PUT", "X-Forwarded-For: 203.0.113.9").has("status 429")
	send(t, f.addr+"/closed", "body").has("status 429", "!Retry-After")
	send(t, f.addr+"/free", "body", "Origin: https://elsewhere.test").has("status 200", "application served /free")
	send(t, f.addr+"/private", "").has("status 403", "application served")
}

func TestBehindNginx(t *testing.T) {
	nginx, f, dir := testenv.Program(t, "nginx"), newFront(t), t.TempDir()
	config := "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\nhttp { access_log off;\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path " + kind + ";\n"
	}
	start(t, f.addr, nil, nginx, "-e", "stderr", "-p", dir, "-c", write(t, "nginx.conf", config+f.example("nginx/weir.conf")+"}"))

	send(t, f.addr+"/limited/moved", "").has("status 200", "served /limited/target", `Ratelimit: "limited";r=1;t=60`+"\r\n")
	send(t, f.addr+"/limited/moved", "").has("status 200", `"limited";r=0`)
	f.limits()
	_ = f.weir.stop(syscall.SIGTERM)
	send(t, f.addr+"/limited/x", "").has("status 200")
}

func TestBehindCaddy(t *testing.T) {
	caddy, f := testenv.Program(t, "caddy"), newFront(t)
	start(t, f.addr, nil, caddy, "run", "--adapter", "caddyfile", "--config", write(t, "Caddyfile", f.example("caddy/Caddyfile")))
	for range 2 {
		send(t, f.addr+"/limited/x", "").has("status 200")
	}
	f.limits()
}

func TestBehindTraefik(t *testing.T) {
	traefik, err := exec.LookPath("traefik")
	if err != nil {
		t.Skip("traefik is not installed; it is optional, and conda-forge has it")
	}
	f := newFront(t)
	routes := write(t, "routes.yaml", f.example("traefik/routes.yaml"))
	start(t, f.addr, nil, traefik, "--configFile="+write(t, "traefik.yaml", strings.Replace(f.example("traefik/traefik.yaml"), "routes.yaml", routes, 1)))
	testenv.Eventually(t, "the routes load", func() bool { return strings.Contains(send(t, f.addr+"/", "").text, "status 200") })
	for range 2 {
		send(t, f.addr+"/limited/x", "").has("status 200")
	}
	f.limits()
}
