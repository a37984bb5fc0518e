package clientaddr

import (
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/weir-go/weir/internal/request"
)

// knownHeaders are those that well-known proxies name the client in.
var knownHeaders = [...]string{DefaultHeader, "X-Real-Ip", "Forwarded", "Cf-Connecting-Ip", "True-Client-Ip",
	"Fastly-Client-Ip", "Fly-Client-Ip", "X-Client-Ip", "X-Azure-Clientip", "X-Envoy-External-Address"}

// Warnings logs, once each, the two ways in which all clients behind a proxy come to
// share one limit. Rules keep theirs through a reload.
type Warnings struct {
	untrusted, otherHeader sync.Once
	inspected              atomic.Int32
}

// inspectedRequests is how many requests are searched for other headers. That takes as long as a
// decision, and a proxy that is in front of the server shows in the first of them.
const inspectedRequests = 10_000

// isDue reports whether requests are still being searched.
func (w *Warnings) isDue() bool { return w != nil && w.inspected.Load() < inspectedRequests }

func (p *Proxies) warnOfUntrustedProxy(peer netip.Addr) {
	if p.Warnings == nil || !isInternal(peer) {
		return
	}
	p.Warnings.untrusted.Do(func() {
		slog.Warn(p.HeaderName()+" is ignored from a peer that is not trusted, so all clients behind it share one limit; "+
			"if it is your proxy, add it to trusted_proxies, --trusted-proxies or TrustProxies", "peer", peer)
	})
}

func (p *Proxies) warnOfOtherHeader(peer string, header request.Header) {
	p.Warnings.inspected.Add(1)
	addr := Parse(peer).Addr
	if !p.trusts(addr) && !isInternal(addr) {
		return
	}
	for _, name := range knownHeaders {
		if len(header.Values(name)) == 0 {
			continue
		}
		p.Warnings.otherHeader.Do(func() {
			slog.Warn("a proxy sends no "+p.HeaderName()+", so all clients behind it share one limit; if it names them in the header below, "+
				"put that in client_header, --client-header or ClientHeader, and trust the proxy", "peer", addr, "header", name)
		})
		return
	}
}
