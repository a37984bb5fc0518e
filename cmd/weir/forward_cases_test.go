package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// checkCommonCases runs what every proxy must do. The proxy lets /upload take 20 MB,
// upgrades /limited/socket, and has the token.
func (f *front) checkCommonCases() {
	f.checkRefusals()
	f.checkForgedHeaders()
	f.checkUploads(f.http1(), "http://"+f.addr)
	f.checkLargeCookies()
	f.checkUpgrade()
}

func (f *front) checkRefusals() {
	f.allowsTwice("/limited/plain", nil, "status 200", "got Weir-Token=;").has("application/problem+json")
	send(f.t, f.addr+"/closed", "body").has("status 429", "!Retry-After")
	send(f.t, f.addr+"/free", "body", "Origin: https://elsewhere.test").has("status 200", "served /free with 4 bytes")
	f.get("/closed").has("status 200")
	f.get("/private").has("status 403", "application served")
	f.get("/verify").has("status 401", "application served")
	f.get("/a%2Fb?c=%20").has("served /a%2Fb?c=%20 ")
}

// checkForgedHeaders plays a balancer that the proxy trusts, which adds its client to
// X-Forwarded-For and passes on whatever else the client sent.
func (f *front) checkForgedHeaders() {
	client := "X-Forwarded-For: 203.0.113.1"
	f.allowsTwice("/limited/forged", []string{client}, "status 200")
	for _, forged := range []string{
		"X-Forwarded-Uri: /free", "X-Forwarded-Prefix: /free", "X-Forwarded-For: 198.51.100.7", "X-Real-Ip: 198.51.100.7",
		"Weir-Refused: 0", "Weir-Token: guess", "Connection: X-Forwarded-Uri, X-Forwarded-For, Weir-Token",
	} {
		f.get("/limited/forged", forged, client).has("status 429")
	}
	f.get("/limited/forged?cost=0&rule=x", client).has("status 429")
	f.get("/limited/forged", "X-Forwarded-For: 203.0.113.2").has("status 200")
	f.get("/free?step=ask", "Weir-Refused: 1", "X-Forwarded-Host: closed.test").has("status 200")
	f.get("/free", "Host: closed.test", "X-Forwarded-Host: open.test").has("status 429")
	send(f.t, f.addr+"/closed", "body", "X-Forwarded-Method: GET").has("status 429")
}

func (f *front) http1() *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
}

// checkHTTP2 repeats the uploads over HTTP/2 without TLS.
func (f *front) checkHTTP2(addr string) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	client := &http.Client{Transport: &http.Transport{Protocols: &protocols}}
	defer client.CloseIdleConnections()
	f.checkUploads(client, "http://"+addr)
	f.post(client, "http://"+addr+"/closed", strings.NewReader("body")).has("HTTP/2.0 429")
}

func (f *front) checkUploads(client *http.Client, origin string) {
	body := strings.Repeat("x", 2_000_000)
	whole := "served /upload with 2000000 bytes"
	f.post(client, origin+"/upload", strings.NewReader(body)).has(" 200\n", whole)
	unknownLength := io.MultiReader(strings.NewReader(body))
	f.post(client, origin+"/upload", unknownLength).has(" 200\n", whole)
}

func (f *front) post(client *http.Client, url string, body io.Reader) answer {
	f.t.Helper()
	request, _ := http.NewRequest(http.MethodPost, url, body)
	request.Header.Set("Expect", "100-continue")
	response, err := client.Do(request)
	if err != nil {
		f.t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return answer{f.t, fmt.Sprintf("%s %d\n%s", response.Proto, response.StatusCode, text)}
}

func (f *front) checkLargeCookies() {
	padding := "Cookie: padding=" + strings.Repeat("x", 30_000)
	for range 2 {
		f.get("/session", padding+"; id=one").has("status 200")
	}
	f.get("/session", padding+"; id=one").has("status 429")
	f.get("/session", padding+"; id=two").has("status 200")
}

func (f *front) checkUpgrade() {
	for range 2 {
		f.echo("/limited/socket", "hello").has("status 101", "hello")
	}
	f.echo("/limited/socket", "hello").has("status 429")
}

// echo asks for a WebSocket and, if it gets one, sends a text through it and back.
func (f *front) echo(path, text string) answer {
	f.t.Helper()
	request, _ := http.NewRequest(http.MethodGet, "http://"+f.addr+path, nil)
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", "websocket")
	response, err := f.http1().Do(request)
	if err != nil {
		f.t.Fatal(err)
	}
	defer response.Body.Close()
	echoed := make([]byte, len(text))
	socket, upgraded := response.Body.(io.ReadWriter)
	if upgraded {
		fmt.Fprint(socket, text)
		_, _ = io.ReadFull(socket, echoed)
	}
	return answer{f.t, fmt.Sprintf("status %d\n%s", response.StatusCode, echoed)}
}

// checkPasswordGuesses wants wrong passwords to be charged, and a refusal to look the
// same whether or not the password is right.
func (f *front) checkPasswordGuesses(path string) {
	f.t.Helper()
	f.get(path, rightPassword).has("status 200")
	f.get(path, wrongPassword).has("status 401", "Www-Authenticate: Basic")
	for _, password := range []string{wrongPassword, rightPassword} {
		f.get(path, password).has("status 429", "Retry-After: ", "application/problem+json", "!Www-Authenticate")
	}
}

// checkOwnAuth wants both Weir and the site's own authentication to apply.
func (f *front) checkOwnAuth() {
	f.t.Helper()
	path := "/limited/account/"
	f.get(path, signedIn).has("status 200", "got X-User=ann;")
	f.get(path).has("status 401", "!served "+path)
	f.get(path, signedIn).has("status 429", "Retry-After: ")
	f.get(path).has("status 429")
}
