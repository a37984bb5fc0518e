package rules

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// DefaultClientHeader is where trusted proxies name the client, unless the rules say otherwise.
const DefaultClientHeader = "X-Forwarded-For"

// clientHeaders are those that well-known proxies name the client in.
var clientHeaders = [...]string{DefaultClientHeader, "X-Real-Ip", "Forwarded", "Cf-Connecting-Ip", "True-Client-Ip",
	"Fastly-Client-Ip", "Fly-Client-Ip", "X-Client-Ip", "X-Azure-Clientip", "X-Envoy-External-Address"}

// ParseClientHeader checks the name of a header for [ClientHeader].
func ParseClientHeader(name string) (string, error) {
	if !token.MatchString(name) {
		return "", fmt.Errorf("%q is not the name of a header; write one like X-Real-IP or CF-Connecting-IP", name)
	}
	return textproto.CanonicalMIMEHeaderKey(name), nil
}

// ClientHeader is the header in which trusted proxies name the client.
func (s *Set) ClientHeader() string { return cmp.Or(s.clientHeader, DefaultClientHeader) }

// Trusts reports whether a peer, with or without a port, is a trusted proxy.
func (s *Set) Trusts(peer string) bool { return s.trusts(parseClient(peer).addr) }

func (s *Set) trusts(addr netip.Addr) bool {
	_, trusted := s.trusted.find(addr)
	return trusted
}

// Client is the key of a request's client: its address for IPv4, however that is spelled
// or carried, and its /56 for IPv6. The header counts only if the peer is a trusted proxy.
func (s *Set) Client(peer string, header Header) string {
	return s.ClientKey(peer, s.forwarded(peer, header))
}

// ClientKey is [Set.Client] for a caller that has the values of [Set.ClientHeader].
func (s *Set) ClientKey(peer string, forwarded []string) string {
	// The usual request, from an IPv4 address that speaks for itself, is on every hot path.
	host, port, hasPort := strings.Cut(peer, ":")
	if hasPort && len(forwarded) == 0 && strings.IndexByte(port, ':') < 0 {
		if _, err := netip.ParseAddr(host); err == nil {
			return host
		}
	}
	return s.client(peer, forwarded).key()
}

// forwarded is the values of the client header.
func (s *Set) forwarded(peer string, header Header) []string {
	if header == nil {
		return nil
	}
	lines := header.Values(s.ClientHeader())
	if len(lines) == 0 && s.warnings.isDue() {
		s.warnOfOtherHeader(peer, header)
	}
	return lines
}

// client follows the client header from the right for as long as it was written by a
// trusted proxy. All that is further left is the client's own word.
func (s *Set) client(peer string, lines []string) client {
	c := parseClient(peer)
	if len(lines) == 0 {
		return c
	}
	if !s.trusts(c.addr) {
		s.warnOfUntrustedProxy(c.addr)
		return c
	}
	for _, line := range slices.Backward(lines) {
		for line != "" {
			var hop string
			line, hop = cutLast(line, ',')
			if hop == "" {
				continue
			}
			if s.clientHeader == "Forwarded" {
				hop = forParameter(hop)
			}
			next := parseClient(hop)
			if !next.addr.IsValid() {
				return c
			}
			c = next
			if !s.trusts(c.addr) {
				return c
			}
		}
	}
	return c
}

// cutLast takes the last item off a list. A separator within quotes is part of an item.
func cutLast(list string, separator byte) (rest, item string) {
	quoted := false
	for i := len(list) - 1; i >= 0; i-- {
		if list[i] == '"' {
			quoted = !quoted
		} else if list[i] == separator && !quoted {
			return list[:i], strings.TrimSpace(list[i+1:])
		}
	}
	return "", strings.TrimSpace(list)
}

// forParameter is the address in an element of Forwarded (RFC 7239), such as
// for="[2001:db8::1]:443";proto=https.
func forParameter(element string) string {
	for element != "" {
		var pair string
		element, pair = cutLast(element, ';')
		name, value, _ := strings.Cut(pair, "=")
		if strings.EqualFold(name, "for") {
			return strings.Trim(value, `"`)
		}
	}
	return ""
}

// proxyWarnings logs, once each, the two ways in which all clients behind a proxy come to
// share one limit. It outlives a reload.
type proxyWarnings struct {
	untrusted, otherHeader sync.Once
	inspected              atomic.Int32
}

// isDue reports whether a request is to be searched for other headers. That takes as long
// as a decision, so after the first requests only a sample is.
func (w *proxyWarnings) isDue() bool {
	const first, oneIn = 1000, 256
	switch {
	case w == nil:
		return false
	case w.inspected.Load() < first:
		w.inspected.Add(1)
		return true
	}
	return rand.N(oneIn) == 0
}

func (s *Set) warnOfUntrustedProxy(peer netip.Addr) {
	if s.warnings == nil || !isInternal(peer) {
		return
	}
	s.warnings.untrusted.Do(func() {
		slog.Warn(s.ClientHeader()+" is ignored from a peer that is not trusted, so all clients behind it share one limit; "+
			"if it is your proxy, add it to trusted_proxies, --trusted-proxies or TrustProxies", "peer", peer)
	})
}

func (s *Set) warnOfOtherHeader(peer string, header Header) {
	addr := parseClient(peer).addr
	if !s.trusts(addr) && !isInternal(addr) {
		return
	}
	for _, name := range clientHeaders {
		if len(header.Values(name)) == 0 {
			continue
		}
		s.warnings.otherHeader.Do(func() {
			slog.Warn("a proxy sends no "+s.ClientHeader()+", so all clients behind it share one limit; if it names them in the header below, "+
				"put that in client_header, --client-header or ClientHeader, and trust the proxy", "peer", addr, "header", name)
		})
		return
	}
}
