package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// wire is a connection on which a test speaks HTTP/1 itself.
type wire struct {
	net.Conn
	t      *testing.T
	reader *bufio.Reader
}

func dialWire(t *testing.T, addr string) wire {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(40 * time.Second))
	return wire{conn, t, bufio.NewReader(conn)}
}

func (w wire) say(text string) wire {
	_, _ = io.WriteString(w, text) // a failure shows in what is heard
	return w
}

// hear reads the next response, which may be an interim one.
func (w wire) hear() answer {
	w.t.Helper()
	response, err := http.ReadResponse(w.reader, nil)
	if err != nil {
		w.t.Fatal(err)
	}
	text, _ := httputil.DumpResponse(response, true)
	return answer{w.t, string(text)}
}

func (w wire) hearFinal() answer {
	w.t.Helper()
	for {
		if heard := w.hear(); !strings.HasPrefix(heard.text, "HTTP/1.1 1") {
			return heard
		}
	}
}

// startRawUpstream hands each connection to serve, once a request's head has come.
func startRawUpstream(t *testing.T, serve func(net.Conn, *http.Request, *bufio.Reader)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				reader := bufio.NewReader(conn)
				if r, err := http.ReadRequest(reader); err == nil {
					serve(conn, r, reader)
				}
			}()
		}
	}()
	return "http://" + listener.Addr().String()
}

func TestAnUploadOutlastsAnEarlyResponse(t *testing.T) {
	t.Parallel()
	received := make(chan string, 1)
	p := startProxy(t, startRawUpstream(t, func(conn net.Conn, r *http.Request, _ *bufio.Reader) {
		body := r.Header.Get("Answer")
		fmt.Fprintf(conn, "HTTP/1.1 202 Accepted\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		n, err := io.Copy(io.Discard, r.Body)
		received <- fmt.Sprint(n, err)
	}), nil)
	piece := strings.Repeat("x", 0x1000)
	for _, body := range []string{"", "thanks"} {
		for framing, parts := range map[string][2]string{
			"Content-Length: 12288":      {piece, ""},
			"Transfer-Encoding: chunked": {"1000\r\n" + piece + "\r\n", "0\r\n\r\n"},
		} {
			client := dialWire(t, p.addr).say("POST / HTTP/1.1\r\nHost: a\r\nAnswer: " + body + "\r\n" + framing + "\r\n\r\n" + parts[0])
			client.hear().has("202 Accepted", body)
			time.Sleep(100 * time.Millisecond) // longer than Go's transport waits for an upload
			client.say(parts[0] + parts[0] + parts[1])
			if got := <-received; got != "12288 <nil>" {
				t.Errorf("with %s and the answer %q, the upstream got %s", framing, body, got)
			}
		}
	}
	// A client that was waiting for leave may never send its body, so its connection must end.
	dialWire(t, p.addr).say("POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n").
		hearFinal().has(" 202 ", "Connection: close")
}

func TestAnEarlyRefusalReachesAClientThatIsBusyUploading(t *testing.T) {
	t.Parallel()
	p := startProxy(t, startRawUpstream(t, func(conn net.Conn, _ *http.Request, _ *bufio.Reader) {
		fmt.Fprint(conn, "HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 7\r\n\r\ntoo big")
	}), nil, "--limit", "10/h")
	body := strings.Repeat("x", 16<<20)
	for i := range 12 {
		client := dialWire(t, p.addr)
		if _, err := io.WriteString(client, "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 16777216\r\n\r\n"+body); err != nil {
			t.Fatal(err)
		}
		if i < 10 {
			client.hear().has(" 413 ", "too big", "Connection: close")
		} else {
			client.hear().has(" 429 ", "Connection: close")
		}
	}
}

func TestTheUpstreamDecidesWhetherAnUploadIsWanted(t *testing.T) {
	t.Parallel()
	upstream := startUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/private" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, "got ", r.RequestURI, string(body), r.Header["Upgrade"], r.Trailer)
	}), nil)
	p := startProxy(t, upstream.URL, nil)
	const head = " HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n"
	dialWire(t, p.addr).say("PUT /private"+head).hear().has(" 401 ", "Ratelimit: ")
	client := dialWire(t, p.addr).say("PUT /" + head)
	client.hear().has(" 100 ", "!Ratelimit")
	client.say("body").hear().has("got /body", "Ratelimit: ")

	client.say("OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n").hear().has("got *")
	client.say("PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nSurprise: 1\r\n\r\n").hear().has("map[Surprise:[1]]")
	client.say("GET //a|b/%2fé HTTP/1.1\r\nHost: a\r\n\r\n").hear().has("got //a%7Cb/%2f%C3%A9")
	client.say("GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n").hear().has("got /[]")
	client.say("PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nnonsense\r\n").hear().has(" 400 ")
	answer{t, p.log()}.has("!did not answer")
}

func TestATunnelLosesNoByte(t *testing.T) {
	t.Parallel()
	upstream := startRawUpstream(t, func(conn net.Conn, r *http.Request, reader *bufio.Reader) {
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-Websocket-Protocol: %s\r\n\r\nhello ",
			r.Header.Get("Sec-Websocket-Protocol"))
		_, _ = io.Copy(conn, reader)
		fmt.Fprint(conn, " goodbye")
	})
	frames := string(payload{size: 300_000}.bytes())
	for _, addr := range []string{strings.TrimPrefix(upstream, "http://"), startProxy(t, upstream, nil).addr} {
		client := dialWire(t, addr).say("GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-Websocket-Protocol: chat\r\n\r\nearly")
		client.hear().has(" 101 ", "Sec-Websocket-Protocol: chat", "!Content-Type")
		go func() { _ = client.say(frames).Conn.(*net.TCPConn).CloseWrite() }()
		if got, err := io.ReadAll(client.reader); err != nil || string(got) != "hello early"+frames+" goodbye" {
			t.Errorf("from %s came %d bytes, %.20q…, and %v", addr, len(got), got, err)
		}
	}
}

func TestAResponseTellsOfTheTighterQuota(t *testing.T) {
	t.Parallel()
	upstream := startUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		for _, line := range r.Header["Add"] {
			name, value, _ := strings.Cut(line, " ")
			w.Header().Add(name, value)
		}
	}), nil)
	ietf := startProxy(t, upstream.URL, nil, "--limit", "100/h").addr
	send(t, ietf, "").has(`Ratelimit: "default";r=99;`)
	send(t, ietf, "", `Add: RateLimit "own";r=3;t=9`).has(`Ratelimit: "own";r=3;t=9`, "!default")
	send(t, ietf, "", `Add: RateLimit "own";r=500;t=9`, `Add: RateLimit-Policy "own";q=600`).has(`"default";r=97`, "!own")
	send(t, ietf, "", "Add: X-RateLimit-Remaining 3").has("X-Ratelimit-Remaining: 3\r", "!default")
	send(t, ietf, "", "Add: X-RateLimit-Remaining 500", "Add: X-RateLimit-Reset 9", "Add: X-RateLimit-Used 1").
		has(`"default";r=95`, "X-Ratelimit-Remaining: 95\r", "X-Ratelimit-Limit: 100\r", "X-Ratelimit-Reset: 3", "!: 500", "!Used")
	dialWire(t, ietf).say("GET / HTTP/1.0\r\n\r\n").hear().has(" 200 ")

	older := startProxy(t, upstream.URL, nil, "--limit", "100/h", "--headers", "x-ratelimit").addr
	send(t, older, "", "Add: X-RateLimit-Remaining 500").has("Remaining: 99\r", "!: 500")
	send(t, older, "", "Add: X-RateLimit-Remaining 3").has("Remaining: 3\r", "!Remaining: 98", "!-Limit")

	none := startProxy(t, upstream.URL, nil, "--limit", "100/h", "--headers", "none").addr
	send(t, none, "", "Add: X-RateLimit-Remaining 500").has("Remaining: 500\r", "!default")
}

func TestAQueuedRequestWhoseClientHasLeftGoesNowhere(t *testing.T) {
	t.Parallel()
	var abandoned atomic.Int64
	upstream := startUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/abandoned" {
			abandoned.Add(1)
		}
		fmt.Fprint(w, describeBody(r.Body), r.Trailer)
	}), nil)
	p := startProxy(t, upstream.URL, nil, "--rules", write(t, "rules.yaml", `
rules: [{name: queue, limits: [50/s leaky-bucket burst 500], costs: [{match: {path: /heavy}, cost: 150}]}]`))
	send(t, p.addr+"/heavy", "").has("status 200") // those that follow wait for three seconds

	for _, size := range []int{1, 1000, 100_000, 1_000_000} {
		body := strings.Repeat("x", size)
		for _, rest := range []string{
			"Content-Length: " + strconv.Itoa(size) + "\r\n\r\n" + body,
			"Content-Length: " + strconv.Itoa(size+1) + "\r\n\r\n" + body,
			"Transfer-Encoding: chunked\r\n\r\n" + strconv.FormatInt(int64(size), 16) + "\r\n" + body + "\r\n0\r\n\r\n",
		} {
			dialWire(t, p.addr).say("POST /abandoned HTTP/1.1\r\nHost: a\r\n" + rest).Close()
		}
	}

	// A body that is larger than what is read ahead arrives whole, with its trailer.
	body := string(payload{size: 9 << 20}.bytes())
	client := dialWire(t, p.addr).say("POST / HTTP/1.1\r\nHost: a\r\nTrailer: Sum\r\nTransfer-Encoding: chunked\r\n\r\n900000\r\n" + body + "\r\n0\r\nSum: 1\r\n\r\n")
	client.hear().has(describeBody(strings.NewReader(body)), "Sum:[1]")
	if n := abandoned.Load(); n != 0 {
		t.Errorf("%d abandoned requests reached the upstream", n)
	}
}

func TestAPageCanReadARefusal(t *testing.T) {
	t.Parallel()
	upstream := startUpstream(t, http.NotFoundHandler(), nil)
	p := startProxy(t, upstream.URL, nil, "--rules", write(t, "rules.yaml", `
cors_origins: [https://App.example.com:443/]
rules:
  - {name: key, match: {path: /key}, key: "header:X-Key", limits: [2/h]}
  - {name: address, match: {path: /address}, limits: [1/h]}`))
	const listed, other = "Origin: https://app.example.com", "Origin: https://other.example.com"
	preflight := func(path, origin string) answer {
		return dialWire(t, p.addr).say("OPTIONS " + path + " HTTP/1.1\r\nHost: a\r\nAccess-Control-Request-Method: PUT\r\n" + origin + "\r\n\r\n").hear()
	}
	for range 3 {
		preflight("/key", other).has(" 404 ")
	}
	send(t, p.addr+"/key", "", listed).has("r=1", "!Access-Control")
	send(t, p.addr+"/key", "", listed)
	send(t, p.addr+"/key", "", other).has("status 429", "!Access-Control")
	send(t, p.addr+"/key", "", listed).has("status 429", "Access-Control-Allow-"+listed+"\r", "Expose-Headers: Retry-After", "Vary: Origin")

	preflight("/address", listed).has(" 404 ")
	preflight("/address", other).has(" 429 ")
	preflight("/address", listed).has(" 204 ", "Allow-Methods: PUT", "Max-Age: 0")
}
