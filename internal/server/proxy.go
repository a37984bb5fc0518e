package server

import (
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/weir-go/weir/internal/gate"
)

// Proxy limits requests, and passes those that are allowed to upstream.
func (s *Server) Proxy(upstream *url.URL) http.Handler {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy, transport.DisableCompression = nil, true
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 1024, 1024
	var failures gate.EverySecond
	return s.middleware()(&httputil.ReverseProxy{
		Transport:  transport,
		BufferPool: &pieces,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery // as sent, even where Go would not parse it
			r.SetURL(upstream)
			r.Out.Host = r.In.Host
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
	})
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
