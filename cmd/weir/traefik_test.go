package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/weir-go/weir/internal/testenv"
)

// traefikMiddlewares are a site's own.
const traefikMiddlewares = `
    strip: {stripPrefix: {prefixes: [/limited/stripped]}}
    replace: {replacePath: {path: /replaced}}
    basic: {basicAuth: {users: ["ann:` + rightPasswordHash + `"]}}
    verify: {forwardAuth: {address: "http://127.0.0.1:3000/verify", authResponseHeaders: [X-User]}}
  routers:
`

// traefikRoutes is the example with a router for each of the site's middlewares, which
// follows those in first.
func (f *front) traefikRoutes(first string) string {
	site := traefikMiddlewares
	for path, middleware := range map[string]string{"stripped": "strip", "replaced": "replace", "basic": "basic", "account": "verify"} {
		site += "    " + path + ": {rule: 'PathPrefix(`/limited/" + path + "`)', service: app, middlewares: [" + first + middleware + "]}\n"
	}
	return f.edit(f.example("traefik/routes.yaml"), "\n  routers:\n", site)
}

func (f *front) startTraefik(static, routes string) {
	traefik := testenv.Program(f.t, "traefik")
	static = f.edit(static, "filename: routes.yaml", "filename: "+f.save("routes.yaml", routes))
	start(f.t, f.addr, nil, traefik, "--configFile="+f.save("traefik.yaml", static))
	testenv.Eventually(f.t, "the routes load", func() bool { return strings.Contains(f.get("/").text, "status 200") })
}

func (f *front) checkTraefikMiddlewares() {
	f.allowsTwice("/limited/stripped/a", nil, "served /a")
	f.allowsTwice("/limited/replaced", nil, "served /replaced")
	f.checkPasswordGuesses("/limited/basic")
	f.checkOwnAuth()
}

func TestTraefikBehindABalancer(t *testing.T) {
	t.Parallel()
	f := newFront(t, "--token", forwardToken)
	static := f.edit(f.example("traefik/traefik.yaml"), "# forwardedHeaders: {trustedIPs: [10.0.0.0/8]}", "forwardedHeaders: {trustedIPs: [127.0.0.1]}")
	f.startTraefik(static, f.edit(f.traefikRoutes("unforge, weir, "), "# Weir-Token: TOKEN", "Weir-Token: "+forwardToken))

	f.checkCommonCases()
	f.checkHTTP2(f.addr)
	f.checkTraefikMiddlewares()
	f.get("/free", "Host: open.test", "X-Forwarded-Host: forged.test").has("got X-Forwarded-Host=open.test;")
	_ = f.weir.stop(syscall.SIGTERM)
	f.get("/free").has("status 500")
}

func TestTraefikOnAnEntryPoint(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	static := f.edit(f.example("traefik/traefik.yaml"), "entryPoints:\n  web:\n    address: 127.0.0.1:8000\n", f.recipe("weir@file"))
	f.startTraefik(static, f.edit(f.traefikRoutes(""), "middlewares: [unforge, weir]", ""))

	f.checkRefusals()
	f.checkTraefikMiddlewares()
	f.get("/limited/plain", "X-Forwarded-For: 203.0.113.9").has("status 429")
}
