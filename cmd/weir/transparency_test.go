package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/testenv"
)

// This file sends the same seeded traffic straight to an upstream and through the proxy, and
// compares what both ends saw.

// The headers that docs/proxy.md lets differ, beside those of the connection and its framing.
var (
	addedToRequests  = []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}
	addedToResponses = []string{"Ratelimit", "Ratelimit-Policy", "Date"}
	framing          = []string{"Connection", "Content-Length"}
)

// pace is how a body is sent.
type pace int

const (
	atOnce  pace = iota
	slowly       // in pieces, with pauses
	aborted      // it breaks off after half
)

// payload is a body, and how it travels.
type payload struct {
	size    int
	chunked bool
	pace    pace
	trailer http.Header
}

func (p payload) bytes() []byte {
	data := make([]byte, p.size)
	copy(data, "<html><script>") // which a server that guesses types would take for a page
	if p.size > 20 {
		_, _ = rand.NewChaCha8([32]byte{byte(p.size)}).Read(data[20:])
	}
	return data
}

func (p payload) send(w io.Writer, flush func()) error {
	data := p.bytes()
	if p.pace == aborted {
		_, _ = w.Write(data[:len(data)/2])
		flush()
		return errors.New("aborted")
	}
	pieces := map[pace]int{atOnce: 1, slowly: 5}[p.pace]
	for piece := range slices.Chunk(data, 1+len(data)/pieces) {
		if _, err := w.Write(piece); err != nil {
			return err
		}
		if p.pace == slowly {
			flush()
			time.Sleep(3 * time.Millisecond)
		}
	}
	return nil
}

// order is how the upstream interleaves reading and answering.
type order int

const (
	readFirst order = iota
	headFirst       // it flushes its head, which the client waits for, and then reads
	echo            // it sends back each piece as it comes
	ranged          // it serves ranges of the download
	events          // it sends an event, and the rest only once the client has that
)

// scenario is one exchange.
type scenario struct {
	method, target string
	header         http.Header
	upload         payload

	order          order
	earlyHints     bool
	status         int
	responseHeader http.Header
	download       payload
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func randomHeader(random *rand.Rand, lines ...string) http.Header {
	h := http.Header{}
	for _, line := range lines {
		if random.IntN(3) == 0 {
			name, value, _ := strings.Cut(line, ": ")
			h.Add(name, value)
		}
	}
	return h
}

func randomPayload(random *rand.Rand) payload {
	p := payload{size: pick(random, 1, 100, 5000, 100_000, 700_000), chunked: pick(random, true, false), pace: pick(random, atOnce, slowly)}
	if p.chunked {
		p.trailer = randomHeader(random, "Checksum: abc", "X-Took: 1", "X-Took: 2")
	}
	return p
}

func randomScenario(random *rand.Rand) scenario {
	s := scenario{
		method: pick(random, "GET", "HEAD", "DELETE", "OPTIONS", "POST", "POST", "PUT", "PATCH", "PURGE"),
		target: pick(random, "/", "/a%2Fb/../c;d", "/a|b%2F{c}^", "/%7euser/é", "/x/.//y/") + pick(random, "", "?", "?a=1;b=%zz&&c", "?q=a+b%20c"),
		header: randomHeader(random, "Accept-Encoding: gzip", "Authorization: Bearer x", "Cookie: a=1; b=2", "X-Twice: 1", "X-Twice: 2",
			"X-Empty: ", "Content-Type: text/x-odd", "If-None-Match: \"v\"", "User-Agent: test/1", "Te: trailers"),
		earlyHints: random.IntN(4) == 0,
		status:     pick(random, 200, 200, 200, 201, 204, 302, 304, 404, 429, 500, 599),
		responseHeader: randomHeader(random, "Content-Type: text/plain", "Content-Encoding: gzip", "Set-Cookie: a=1", "Set-Cookie: b=2",
			"Location: /elsewhere", "Etag: \"v\"", "Retry-After: 7", "Vary: Accept", "Checksum: of the head"),
		download: randomPayload(random),
	}
	if s.header["User-Agent"] == nil {
		s.header.Set("User-Agent", "") // which sends none
	}
	if s.method == "HEAD" || s.status == 204 || s.status == 304 {
		s.download = payload{}
	}
	if s.method[0] == 'P' {
		s.upload = randomPayload(random)
	}
	if s.status != http.StatusOK || s.method == "HEAD" {
		return s
	}

	switch hasUpload := s.upload.size > 0; random.IntN(6) {
	case 0, 1:
		if hasUpload {
			s.order = pick(random, headFirst, echo)
			s.download.chunked = true
		} else if s.method == "GET" {
			s.order = ranged
			s.download.trailer = nil
			s.header.Set("Range", pick(random, "bytes=0-0", "bytes=-1", "bytes=900000-"))
		}
	case 2:
		s.order = events
		s.download.chunked = pick(random, true, len(s.download.trailer) > 0)
		s.responseHeader.Set("Content-Type", pick(random, "text/event-stream", "application/x-ndjson"))
	case 3:
		s.download = payload{size: 100_000, chunked: s.download.chunked, pace: aborted}
	case 4:
		if hasUpload {
			s.upload = payload{size: 100_000, chunked: s.upload.chunked, pace: aborted}
		}
	case 5:
		if hasUpload {
			s.header.Set("Expect", "100-continue")
		}
	}
	return s
}

// trial is one run of a scenario.
type trial struct {
	scenario
	arrived      chan struct{} // closed when the upstream has the request's head
	clientHasNew chan struct{} // closed when the client has the first of the response
	upstreamSaw  chan string
}

func describeHeader(h http.Header, without ...string) string {
	h = h.Clone()
	maps.DeleteFunc(h, func(name string, values []string) bool {
		return len(values) == 0 || slices.Contains(without, name) || slices.Contains(framing, name)
	})
	return fmt.Sprintf("%q", h)
}

// describeBody leaves out how much of a broken body came, which is a matter of timing.
func describeBody(body io.Reader) string {
	digest := sha256.New()
	n, err := io.Copy(digest, body)
	if err != nil {
		return "a body that broke off"
	}
	return fmt.Sprintf("%d bytes, %.4x", n, digest.Sum(nil))
}

type flushingWriter struct{ http.ResponseWriter }

func (w flushingWriter) flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

func (w flushingWriter) Write(p []byte) (int, error) {
	defer w.flush()
	return w.ResponseWriter.Write(p)
}

const firstEvent = "data: 1\n\n"

func (t *trial) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	close(t.arrived)
	head := fmt.Sprintln(r.Method, r.Host, r.RequestURI, r.ContentLength, describeHeader(r.Header, addedToRequests...))
	read := func(body io.Reader) {
		text := describeBody(body)
		t.upstreamSaw <- fmt.Sprintln(head, text, describeHeader(r.Trailer))
	}
	if t.order != headFirst && t.order != echo {
		read(r.Body)
	}
	if t.upload.pace == aborted {
		panic(http.ErrAbortHandler)
	}
	if t.earlyHints {
		w.Header().Set("Link", "</a.css>; rel=preload")
		w.WriteHeader(http.StatusEarlyHints)
	}
	w.Header()["Content-Type"] = nil
	maps.Copy(w.Header(), t.responseHeader)
	if t.status == http.StatusNotModified { // as other servers do, and Go's only under this spelling
		w.Header()["content-type"] = w.Header()["Content-Type"]
		delete(w.Header(), "Content-Type")
	}
	if t.order == ranged {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(string(t.download.bytes())))
		return
	}
	t.respond(flushingWriter{w}, r, read)
}

func (t *trial) respond(w flushingWriter, r *http.Request, read func(io.Reader)) {
	if !t.download.chunked {
		size := t.download.size
		if t.order == events {
			size += len(firstEvent)
		}
		w.Header().Set("Content-Length", strconv.Itoa(size))
	}
	if t.download.trailer["Checksum"] != nil {
		w.Header().Set("Trailer", "Checksum") // any other comes unannounced
	}
	_ = http.NewResponseController(w.ResponseWriter).EnableFullDuplex()
	w.WriteHeader(t.status)
	w.Header().Del("Checksum") // which is not to be repeated in the trailer
	if t.download.chunked {
		w.flush()
	}
	switch t.order {
	case headFirst:
		read(r.Body)
	case echo:
		read(io.TeeReader(r.Body, w))
	case events:
		_, _ = io.WriteString(w, firstEvent)
		<-t.clientHasNew
	}
	if t.download.send(w.ResponseWriter, w.flush) != nil {
		panic(http.ErrAbortHandler)
	}
	for name, values := range t.download.trailer {
		w.Header()[http.TrailerPrefix+name] = values
	}
}

func (t *trial) request(ctx context.Context, base string, id int) *http.Request {
	r, _ := http.NewRequestWithContext(ctx, t.method, base, nil)
	path, query, hasQuery := strings.Cut(t.target, "?")
	r.URL.Opaque = path
	r.URL.RawQuery = query
	r.URL.ForceQuery = hasQuery
	r.Host = "shop.test"
	r.Header = t.header.Clone()
	r.Header.Set("Trial", strconv.Itoa(id))
	if t.upload.size == 0 {
		return r
	}
	body, writer := io.Pipe()
	r.Body = body
	r.ContentLength = int64(t.upload.size)
	if t.upload.chunked {
		r.ContentLength = -1
		r.Trailer = t.upload.trailer.Clone()
	}
	go func() {
		if t.order == headFirst {
			<-t.clientHasNew
		}
		err := t.upload.send(writer, func() {})
		<-t.arrived
		writer.CloseWithError(err)
	}()
	return r
}

// run returns what the upstream and the client saw.
func (t *trial) run(ctx context.Context, transport http.RoundTripper, base string, id int) string {
	var saw strings.Builder
	var mu sync.Mutex
	interim := func(status int, h textproto.MIMEHeader) error {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(&saw, status, describeHeader(http.Header(h)))
		return nil
	}
	response, err := transport.RoundTrip(t.request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: interim}), base, id))
	mu.Lock()
	defer mu.Unlock()
	if err == nil {
		defer response.Body.Close()
		if t.order == events {
			_, _ = io.CopyN(&saw, response.Body, int64(len(firstEvent)))
		}
		close(t.clientHasNew)
		body := describeBody(response.Body)
		fmt.Fprintln(&saw, response.StatusCode, describeHeader(response.Header, addedToResponses...), body, describeHeader(response.Trailer))
		if t.download.size > 0 {
			fmt.Fprintln(&saw, "of length", response.ContentLength)
		}
	}
	select {
	case upstreamSaw := <-t.upstreamSaw:
		return "the upstream saw " + upstreamSaw + "the client saw " + cmp.Or(saw.String(), "no response")
	case <-ctx.Done():
		return fmt.Sprintf("at %s, nothing more after: %s %v", base, &saw, err)
	}
}

// startUpstream serves HTTP/1.1 and HTTP/2, with TLS if there is a certificate.
func startUpstream(t *testing.T, handler http.Handler, certificate *testenv.Certificate) *httptest.Server {
	upstream := httptest.NewUnstartedServer(handler)
	upstream.Config.ErrorLog = log.New(io.Discard, "", 0)
	upstream.Config.Protocols = new(http.Protocols)
	upstream.Config.Protocols.SetHTTP1(true)
	upstream.Config.Protocols.SetHTTP2(true)
	upstream.Config.Protocols.SetUnencryptedHTTP2(true)
	upstream.Config.DisableGeneralOptionsHandler = true
	if certificate == nil {
		upstream.Start()
	} else {
		upstream.TLS = &tls.Config{Certificates: certificate.ClientConfig().Certificates, NextProtos: []string{"h2", "http/1.1"}}
		upstream.StartTLS()
	}
	t.Cleanup(upstream.Close)
	return upstream
}

// startProxy has a limit that is never reached, and uses TLS on both sides if there is a certificate.
func startProxy(t *testing.T, upstream string, certificate *testenv.Certificate, more ...string) *process {
	args := append([]string{"proxy", "--upstream", upstream, "--state", "none"}, more...)
	if !slices.Contains(more, "--limit") && !slices.Contains(more, "--rules") {
		args = append(args, "--limit", "1000000/h")
	}
	if certificate == nil {
		return startWeir(t, nil, nil, args...)
	}
	args = append(args, "--tls-cert", certificate.File, "--tls-key", certificate.KeyFile)
	return startWeir(t, nil, []string{"SSL_CERT_FILE=" + certificate.File}, args...)
}

func TestTheProxyChangesNothing(t *testing.T) {
	t.Parallel()
	compareTraffic(t, *trafficCount)
}

func TestSheddingChangesNothing(t *testing.T) {
	t.Parallel()
	// An exchange whose client holds back its body until it is answered takes a second here.
	compareTraffic(t, *trafficCount/4, "--shed")
}

func compareTraffic(t *testing.T, count int, flags ...string) {
	certificate := testenv.NewCertificate(t)
	for seed, c := range []struct {
		name        string
		certificate *testenv.Certificate
		speak       func(*http.Protocols, bool)
		scheme      string // by which the proxy reaches the upstream
	}{
		{"HTTP/1.1", nil, (*http.Protocols).SetHTTP1, "http"},
		{"h2c to HTTP/1.1", nil, (*http.Protocols).SetUnencryptedHTTP2, "http"},
		{"h2c", nil, (*http.Protocols).SetUnencryptedHTTP2, "h2c"},
		{"HTTP/1.1 on TLS", &certificate, (*http.Protocols).SetHTTP1, "https"},
		{"HTTP/2 on TLS", &certificate, (*http.Protocols).SetHTTP2, "https"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			var trials sync.Map
			upstream := startUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				trial, _ := trials.Load(r.Header.Get("Trial"))
				trial.(http.Handler).ServeHTTP(w, r)
			}), c.certificate)
			address := upstream.Listener.Addr().String()
			proxy := startProxy(t, c.scheme+"://"+address, c.certificate, flags...)
			transport := &http.Transport{
				Protocols: new(http.Protocols), TLSClientConfig: certificate.ClientConfig(),
				DisableCompression: true, ExpectContinueTimeout: time.Minute,
			}
			c.speak(transport.Protocols, true)
			defer transport.CloseIdleConnections()

			random := rand.New(rand.NewPCG(uint64(seed), *trafficSeed))
			for id := range count {
				s := randomScenario(random)
				run := func(url string) string {
					ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
					defer cancel()
					trial := &trial{s, make(chan struct{}), make(chan struct{}), make(chan string, 1)}
					trials.Store(strconv.Itoa(id), trial)
					return trial.run(ctx, transport, url, id)
				}
				direct := run(upstream.URL)
				proxied := run(strings.Replace(upstream.URL, address, proxy.addr, 1))
				if direct != proxied {
					t.Errorf("scenario %d, %+v\ndirectly, %s\nthrough the proxy, %s", id, s, direct, proxied)
				}
			}
		})
	}
}

var (
	trafficSeed  = flag.Uint64("traffic-seed", 1, "the seed of the traffic that is sent through the proxy")
	trafficCount = flag.Int("traffic-count", 120, "the number of exchanges for each protocol")
)
