package clientaddr

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-go/weir/internal/request"
)

// DefaultHeader is where proxies name the client, unless they are said to use another header.
const DefaultHeader = "X-Forwarded-For"

// Proxies says who is believed about a request's client. The zero value believes nobody.
type Proxies struct {
	Trusted  Ranges[bool]
	Header   string    // canonical; empty for DefaultHeader
	Warnings *Warnings // nil for none
}

// HeaderName is the header in which the proxies name the client.
func (p *Proxies) HeaderName() string {
	if p.Header == "" {
		return DefaultHeader
	}
	return p.Header
}

// Trusts reports whether a peer, with or without a port, is a trusted proxy.
func (p *Proxies) Trusts(peer string) bool { return p.trusts(Parse(peer).Addr) }

func (p *Proxies) trusts(addr netip.Addr) bool {
	_, trusted := p.Trusted.Find(addr)
	return trusted
}

// Forwarded is the values of the header in which the proxies name the client.
func (p *Proxies) Forwarded(peer string, header request.Header) []string {
	if header == nil {
		return nil
	}
	lines := header.Values(p.HeaderName())
	if len(lines) == 0 {
		p.NoteAbsence(peer, header)
	}
	return lines
}

// NoteAbsence is for a request without that header. It warns if a proxy has sent another instead.
func (p *Proxies) NoteAbsence(peer string, header request.Header) {
	if p.Warnings.isDue() {
		p.warnOfOtherHeader(peer, header)
	}
}

// Key is the key of [Proxies.Client].
func (p *Proxies) Key(peer string, forwarded []string) string {
	// The usual request, from an IPv4 address that speaks for itself, is on every hot path.
	host, port, hasPort := strings.Cut(peer, ":")
	if hasPort && len(forwarded) == 0 && strings.IndexByte(port, ':') < 0 {
		if _, err := netip.ParseAddr(host); err == nil {
			return host
		}
	}
	return p.Client(peer, forwarded).Key()
}

// Client follows the forwarded addresses from the right, for as long as a trusted proxy wrote
// them. All that is further left is the client's own word.
func (p *Proxies) Client(peer string, forwarded []string) Client {
	client := Parse(peer)
	if len(forwarded) == 0 {
		return client
	}
	if !p.trusts(client.Addr) {
		p.warnOfUntrustedProxy(client.Addr)
		return client
	}
	for _, line := range slices.Backward(forwarded) {
		for line != "" {
			var hop string
			line, hop = cutLast(line, ',')
			if hop == "" {
				continue
			}
			next := p.parseHop(hop)
			if !next.Addr.IsValid() {
				return client
			}
			client = next
			if !p.trusts(client.Addr) {
				return client
			}
		}
	}
	return client
}

func (p *Proxies) parseHop(hop string) Client {
	if p.Header == "Forwarded" {
		return Parse(forParameter(hop))
	}
	return Parse(hop)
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
