package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/testenv"
)

const nginxCommonLocations = `
	location /upload { client_max_body_size 20m; proxy_pass http://127.0.0.1:3000; }
	location /limited/socket {
		proxy_http_version 1.1;
		proxy_set_header Upgrade $http_upgrade;
		proxy_set_header Connection upgrade;
		proxy_pass http://127.0.0.1:3000;
	}`

// nginxExample is the example with a site's own directives in its server block.
func (f *front) nginxExample(site string) string {
	return f.edit(f.example("nginx/weir.conf"), "    location / {", site+"\n    location / {")
}

// startNginx runs a config in an http block. Its root has index.html, page.html and
// the file passwords, which ROOT in the config leads to.
func (f *front) startNginx(config string) *process {
	nginx := testenv.Program(f.t, "nginx")
	root := f.t.TempDir()
	write(f.t, filepath.Join(root, "index.html"), "the index")
	write(f.t, filepath.Join(root, "page.html"), "the site's error page")
	write(f.t, filepath.Join(root, "passwords"), "ann:{PLAIN}right\n")

	head := "daemon off; master_process off; pid nginx.pid; error_log stderr warn; events {}\n"
	head += f.nginxUser()
	head += "http { access_log off; root ROOT; types { text/html html; } large_client_header_buffers 4 64k;\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		head += kind + "_temp_path " + kind + ";\n"
	}
	paths := strings.NewReplacer("ROOT", root, "/etc/nginx", root)
	file := f.save("nginx.conf", paths.Replace(head+config+"}"))
	return start(f.t, f.addr, nil, nginx, "-e", "stderr", "-p", f.t.TempDir(), "-c", file)
}

// nginxUser keeps nginx, when root runs it, from looking for a group that may not exist.
func (f *front) nginxUser() string {
	if os.Geteuid() != 0 {
		return ""
	}
	current, err := user.Current()
	if err != nil {
		f.t.Fatal(err)
	}
	group, err := user.LookupGroupId(current.Gid)
	if err != nil {
		f.t.Fatal(err)
	}
	return fmt.Sprintf("user %s %s;\n", current.Username, group.Name)
}

// nginxRecipe is a recipe of the manual, with its locations moved under /limited.
func (f *front) nginxRecipe(text string) string {
	return strings.ReplaceAll(f.recipe(text), "location /", "location /limited/")
}

func TestNginxCommonCases(t *testing.T) {
	t.Parallel()
	f := newFront(t, "--token", forwardToken, "--headers", "both")
	http2 := testenv.FreeAddr(t)
	config := f.nginxExample(`
		listen ` + http2 + ` http2;` + nginxCommonLocations)
	nginx := f.startNginx(f.edit(config, "# proxy_set_header Weir-Token TOKEN", "proxy_set_header Weir-Token "+forwardToken))

	f.checkCommonCases()
	f.checkHTTP2(http2)
	f.get("/limited/quota").has(`Ratelimit: "limited";r=1;t=60`+"\r\n", "Ratelimit-Policy: ", "X-Ratelimit-Remaining: 1", "!Retry-After")
	f.allowsTwice("/limited/type/a.html", nil, "status 200").has("application/problem+json")
	for _, path := range []string{"/_weir", "/_weir/start", "/_weir/ask", "/_weir/queue"} {
		f.get(path).has("status 404")
	}
	answer{t, nginx.log()}.has("![error]", "![alert]", "!variable")
}

func TestNginxRedirectsAndErrorPages(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	f.startNginx("proxy_cache_path cache keys_zone=all:1m;\n" + f.nginxExample(`
		proxy_cache all;
		proxy_cache_valid any 1h;
		add_header X-Frame-Options DENY always;
		rewrite ^/limited/old(.*) /new$1 last;
		location /limited/rewrite { rewrite ^ /rewritten last; }
		location /limited/files { try_files $uri /index.html; }
		location /limited/named { try_files $uri @app; }
		location /limited/index/ { alias ROOT/; }
		location /limited/missing { error_page 404 = /index.html; error_page 403 = @forbidden; }
		location /limited/page { error_page 403 /page.html; proxy_pass http://127.0.0.1:3000; }
		location /limited/fallback { error_page 403 = @app; proxy_pass http://127.0.0.1:3000; }
		location /limited/header { add_header X-Own 1; proxy_pass http://127.0.0.1:3000; }
		location /limited/other { error_page 404 /page.html; proxy_pass http://127.0.0.1:3000; }
		location /denied { deny all; }
		location /hidden { internal; proxy_pass http://127.0.0.1:3000; }
		location @app { proxy_pass http://127.0.0.1:3000; }`+f.nginxRecipe("location /version")+f.nginxRecipe("location /shop")))

	f.allowsTwice("/limited/old/a", nil, "served /new/a").has("X-Frame-Options: DENY")
	f.allowsTwice("/limited/rewrite", nil, "served /rewritten")
	f.allowsTwice("/limited/files", nil, "served /index.html", "Ratelimit: ")
	f.allowsTwice("/limited/named", nil, "served /limited/named")
	f.allowsTwice("/limited/index/", nil, "the index")
	f.allowsTwice("/limited/accel", nil, "served /limited/accel/target")
	f.allowsTwice("/limited/missing", nil, "served /index.html")
	f.allowsTwice("/limited/page", nil, "status 200")
	f.allowsTwice("/limited/header", nil, "X-Own: 1")
	f.allowsTwice("/limited/version", nil, "status 200", "1.0")
	f.allowsTwice("/limited/shop/", nil, "status 200")
	for _, want := range []string{"status 200", "status 200", "status 403"} {
		f.get("/limited/fallback").has(want)
		f.get("/limited/other").has(want)
	}
	f.get("/denied").has("status 403")
	f.get("/hidden").has("status 404")
}

func TestNginxCatchAllRewrite(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	f.startNginx(f.nginxExample(`
		rewrite ^(.*)$ /site$1 last;
		location /site/limited/files { try_files $uri @app; }
		location /site/_weir { return 500; }
		location @app { proxy_pass http://127.0.0.1:3000; }`))
	f.allowsTwice("/limited/files", nil, "served /site/limited/files")
}

func TestNginxOwnAuthentication(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	geo, office, _ := strings.Cut(f.nginxRecipe("geo "), "# In the server block")
	geo = f.edit(geo, "10.0.0.0/8", "203.0.113.0/24")
	f.startNginx(geo + f.nginxExample(f.nginxRecipe("auth_request /_auth")+office+`
		set_real_ip_from 127.0.0.1;
		real_ip_header X-Forwarded-For;
		location /limited/basic { auth_basic site; auth_basic_user_file ROOT/passwords; proxy_pass http://127.0.0.1:3000; }
		location /limited/files { auth_request /_auth; try_files $uri /index.html; }
		location /limited/signin { auth_request /_auth; error_page 401 = @signin; error_page 403 = @forbidden; }
		location /limited/nobody { auth_request /_nobody; }
		location /upload { client_max_body_size 20m; auth_request /_anybody; proxy_pass http://127.0.0.1:3000; }
		location = /_nobody { internal; return 401; }
		location = /_anybody { internal; client_max_body_size 0; return 204; }
		location @signin { return 302 /signin; }
		location = /signin { auth_request off; proxy_pass http://127.0.0.1:3000; }`))

	f.checkOwnAuth()
	f.checkPasswordGuesses("/limited/basic")
	f.checkUploads(f.http1(), "http://"+f.addr)
	f.allowsTwice("/limited/files", []string{signedIn}, "served /index.html")
	f.allowsTwice("/limited/signin", nil, "served /signin")
	f.allowsTwice("/limited/nobody", nil, "status 401")
	f.allowsTwice("/limited/office/", []string{"X-Forwarded-For: 203.0.113.1"}, "status 200")
	f.checkPasswordGuesses("/limited/office/")

	_ = f.weir.stop(syscall.SIGTERM)
	f.get("/limited/account/", signedIn).has("status 200", "got X-User=ann;")
	f.get("/limited/account/").has("status 401")
	f.get("/limited/basic", wrongPassword).has("status 401")
}

func TestNginxOwnAuthenticationForTheWholeServer(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	config := f.nginxExample(f.nginxRecipe("auth_request /_auth") + `
		error_page 500 502 503 504 /page.html;
		location /limited/public { auth_request /_weir; proxy_pass http://127.0.0.1:3000; }`)
	f.startNginx(f.edit(config, "auth_request /_weir;", "auth_request /_auth;"))

	f.allowsTwice("/limited/a", []string{signedIn}, "served /limited/a")
	f.allowsTwice("/limited/b", nil, "status 401")
	f.allowsTwice("/limited/public", nil, "served /limited/public")
}

func TestNginxResumesASubrequestWithItsQuery(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	f.startNginx(f.nginxExample(`location /included { ssi on; return 200 '<!--# include virtual="/part?a=%20b" -->'; default_type text/html; }`))
	f.get("/included").has("status 200", "served /part?a=%20b ")
}

func TestNginxWithAWrongToken(t *testing.T) {
	t.Parallel()
	f := newFront(t, "--token", forwardToken)
	f.startNginx(f.example("nginx/weir.conf"))
	f.get("/free").has("status 500", "!Www-Authenticate")
}

func TestNginxInFrontOfAnotherServer(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	inner := testenv.FreeAddr(t)
	example := f.edit(f.example("nginx/weir.conf"), "    location / {\n        proxy_pass http://127.0.0.1:3000;\n    }\n", f.recipe("127.0.0.1:8001"))
	f.startNginx(f.edit(example, "127.0.0.1:8001", inner) + `server {
		listen ` + inner + `;
		location /limited/return { return 200 returned; }` + nginxCommonLocations + `
		location /limited/any {
			satisfy any;
			allow 192.0.2.0/24;
			deny all;
			auth_basic site;
			auth_basic_user_file ROOT/passwords;
			error_page 404 /page.html;
			proxy_pass http://127.0.0.1:3000;
		}
	}`)
	f.allowsTwice("/limited/return", nil, "returned")
	f.checkPasswordGuesses("/limited/any")
	f.checkUpgrade()
	f.checkUploads(f.http1(), "http://"+f.addr)
}

func TestNginxWaitsForAQueueButNotForAHungServer(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	f.startNginx(f.example("nginx/weir.conf"))

	began := time.Now()
	for range 2 {
		f.get("/queue").has("status 200", `Ratelimit: "queue"`)
	}
	waited := time.Since(began)
	if waited < 1400*time.Millisecond {
		t.Errorf("two requests at 40/min took %v, want 1.5s", waited)
	}

	_ = f.weir.Process.Signal(syscall.SIGSTOP)
	defer func() { _ = f.weir.Process.Signal(syscall.SIGCONT) }()
	testenv.Eventually(t, "a request passes without a decision", func() bool {
		began = time.Now()
		return !strings.Contains(f.get("/limited/hung").has("status 200").text, "Ratelimit")
	})
	waited = time.Since(began)
	if waited > 10*time.Second {
		t.Errorf("nginx waited %v for a hung server, want 1s", waited)
	}
}

func TestNginxCanFailClosed(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	f.startNginx(f.edit(f.example("nginx/weir.conf"), "error_page 500 502 503 504 = @weir_answered;", ""))
	f.get("/free").has("status 200")
	_ = f.weir.stop(syscall.SIGTERM)
	f.get("/free").has("status 500")
}

// The server on Weir's port sends cross-origin headers with a refusal, and 200 to all else.
func TestNginxWithAnotherServerOnThePort(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	crossOrigin := []string{
		"Access-Control-Allow-Origin: https://app.test", "Access-Control-Allow-Credentials: true",
		"Access-Control-Expose-Headers: Retry-After, RateLimit", "Vary: Origin",
	}
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Origin") == "" {
			return
		}
		for _, header := range crossOrigin {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
		}
		w.Header().Set("Weir-Refused", "1")
		w.WriteHeader(http.StatusForbidden)
	}))
	defer other.Close()
	config := f.nginxExample(f.recipe("auth_request /_auth"))
	f.startNginx(f.edit(config, "server 127.0.0.1:8080", fmt.Sprint("server ", other.Listener.Addr())))

	f.get("/free", "Origin: https://app.test").has("status 429").has(crossOrigin...)
	f.get("/free").has("status 200", "!Access-Control", "!Vary")
	f.get("/account/").has("status 500")
}
