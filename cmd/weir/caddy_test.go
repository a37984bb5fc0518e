package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-go/weir/internal/testenv"
)

// rightPasswordHash is bcrypt's, at the lowest cost.
const rightPasswordHash = "$2b$04$/ctaNmQsQJO/e.H8R.rv..I/wG3JaW/9sXCodUYMtxCZr/5iToBPq"

// caddyExample is the example with a site's own directives in its site block.
func (f *front) caddyExample(site string) string {
	return f.edit(f.example("caddy/Caddyfile"), "\treverse_proxy 127.0.0.1:3000", site+"\n\treverse_proxy 127.0.0.1:3000")
}

func (f *front) startCaddy(config string) {
	caddy := testenv.Program(f.t, "caddy")
	env := []string{"WEIR_TOKEN=" + forwardToken}
	start(f.t, f.addr, env, caddy, "run", "--adapter", "caddyfile", "--config", f.save("Caddyfile", config))
}

// caddyTrustsLoopback makes Caddy believe the X-Forwarded headers that the test sends.
// Debian's Caddy takes that setting in a handler, and later ones for a whole server.
func (f *front) caddyTrustsLoopback(config string) string {
	version, err := exec.Command(testenv.Program(f.t, "caddy"), "version").Output()
	if err != nil {
		f.t.Fatal(err)
	}
	if strings.HasPrefix(string(version), "2.6.2") {
		return f.edit(config, "uri /v1/auth", "uri /v1/auth\ntrusted_proxies 127.0.0.1")
	}
	return f.edit(config, "protocols h1 h2c", "protocols h1 h2c\ntrusted_proxies static 127.0.0.1")
}

func TestCaddyCommonCases(t *testing.T) {
	t.Parallel()
	for _, trust := range []string{"trusted balancer", "default"} {
		t.Run(trust, func(t *testing.T) {
			f := newFront(t, "--token", forwardToken)
			config := f.edit(f.example("caddy/Caddyfile"), "# header_up Weir-Token", "header_up Weir-Token")
			config = f.edit(config, "admin off", "admin off\nservers {\nprotocols h1 h2c\n}")
			if trust != "default" {
				config = f.caddyTrustsLoopback(config)
			}
			f.startCaddy(config)

			f.checkCommonCases()
			f.checkHTTP2(f.addr)
			_ = f.weir.stop(syscall.SIGTERM)
			f.get("/free").has("status 502")
		})
	}
}

func TestCaddyRewrites(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	root := filepath.Dir(write(t, "index.html", "the index"))
	f.startCaddy(f.caddyExample(`
		root * ` + root + `
		method /closed PUT
		rewrite /limited/old /new
		uri /limited/uri/* strip_prefix /limited/uri
		handle_path /limited/stripped/* {
			reverse_proxy 127.0.0.1:3000
		}
		handle /limited/handled {
			respond handled
		}
		route /limited/routed {
			rewrite * /elsewhere
			reverse_proxy 127.0.0.1:3000
		}
		handle /limited/missing {
			file_server
		}
		handle_errors {
			respond "the site's error page" 404
		}`))

	f.allowsTwice("/limited/old", nil, "served /new")
	f.allowsTwice("/limited/uri/a", nil, "served /a")
	f.allowsTwice("/limited/stripped/a", nil, "served /a")
	f.allowsTwice("/limited/handled", nil, "handled")
	f.allowsTwice("/limited/routed", nil, "served /elsewhere")
	f.allowsTwice("/limited/missing", nil, "status 404", "error page")
	send(t, f.addr+"/closed", "body").has("status 429")
}

func TestCaddyTryFiles(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	root := filepath.Dir(write(t, "index.html", "the index"))
	f.startCaddy(f.caddyExample("root * " + root + "\ntry_files {path} /index.html"))
	f.allowsTwice("/limited/a", nil, "served /index.html")
}

func TestCaddyOwnAuthentication(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	recipes := strings.ReplaceAll(f.recipe("copy_headers"), "route /", "route /limited/")
	f.startCaddy(f.caddyExample(recipes + "basicauth /limited/basic {\nann " + rightPasswordHash + "\n}"))
	f.checkOwnAuth()
	f.checkPasswordGuesses("/limited/basic")
	for _, want := range []string{"served /new", "served /new", "status 429"} {
		f.get("/limited/old").has(want)
	}
}

func TestCaddyOwnAuthenticationForTheWholeSite(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	f.startCaddy(f.caddyExample("forward_auth 127.0.0.1:3000 {\nuri /verify\ncopy_headers X-User\n}"))
	f.checkOwnAuth()
}
