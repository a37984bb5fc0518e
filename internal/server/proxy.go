package server

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/weir-go/weir/internal/gate"
)

// Proxy limits requests, and passes those that are allowed to upstream.
func (s *Server) Proxy(upstream *url.URL) http.Handler {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy, transport.DisableCompression = nil, true
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 1024, 1024
	var failures gate.EverySecond
	proxy := &httputil.ReverseProxy{
		Transport:  transport,
		BufferPool: &pieces,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery // as sent, even where Go would not parse it
			r.SetURL(upstream)
			r.Out.Host = r.In.Host
			delete(r.Out.Header, "Expect") // the server answers it, and passing on a 100 would clear the quota headers
			if !s.rules.Current().Trusts(r.In.RemoteAddr) {
				r.SetXForwarded()
				return
			}
			r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
			r.SetXForwarded()
			for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values := r.In.Header[name]; values != nil {
					r.Out.Header[name] = values
				}
			}
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil && failures.Due() {
				slog.Error("the upstream did not answer", "cause", err)
			}
			w.WriteHeader(http.StatusBadGateway)
		},
	}
	return s.middleware()(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			body := &impatientBody{ReadCloser: r.Body, connection: http.NewResponseController(w)}
			defer body.detach()
			r = r.WithContext(r.Context())
			r.Body = body
		}
		proxy.ServeHTTP(w, r)
	}))
}

// impatientBody drops a client whose upload has stopped.
type impatientBody struct {
	io.ReadCloser
	mu         sync.Mutex
	connection *http.ResponseController
}

// detach is for when the handler returns: the transport may read on after that.
func (b *impatientBody) detach() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.connection = nil
}

func (b *impatientBody) setDeadline(t time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.connection != nil {
		_ = b.connection.SetReadDeadline(t) // if this fails, so does the read
	}
}

func (b *impatientBody) Read(p []byte) (int, error) {
	b.setDeadline(time.Now().Add(stallTimeout))
	n, err := b.ReadCloser.Read(p)
	if err == nil || errors.Is(err, io.EOF) { // the response may take any time
		b.setDeadline(time.Time{})
	}
	return n, err
}

const bufferBytes = 32 << 10

var pieces buffers

// buffers saves allocating one for each body.
type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferBytes)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferBytes]byte)(buffer)) }
