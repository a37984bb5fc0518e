package rules

import (
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// ipv6Group is the prefix that one subscriber is usually given. Keying on less
// would let one client use a new address for every request.
const ipv6Group = 56

// client is an address, or text that stands for one, such as a host name in a log.
type client struct {
	addr netip.Addr
	text string // if set, the key
}

func bareClient(text string) client {
	if text == "" || text[0] > '9' && !strings.Contains(text, ":") { // saves making an error
		return client{text: text}
	}
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.Is4() { // the parser takes IPv4 in one spelling alone
		return client{addr, text}
	}
	return client{addr: addr.Unmap().WithZone("")}
}

// parseClient reads an address as servers and proxies write it: with or without a
// port, brackets or a zone.
func parseClient(text string) client {
	host := text
	if strings.HasPrefix(text, "[") {
		host, _, _ = strings.Cut(text[1:], "]")
	} else if i := strings.IndexByte(text, ':'); i >= 0 && strings.IndexByte(text[i+1:], ':') < 0 {
		host = text[:i]
	}
	if c := bareClient(host); c.addr.IsValid() {
		return c
	}
	if text == "@" || strings.HasPrefix(text, "unix:") { // a Unix socket
		return bareClient("127.0.0.1")
	}
	return client{text: text}
}

func (c client) key() string {
	switch {
	case c.text != "" || !c.addr.IsValid():
		return c.text
	case c.addr.Is4():
		return c.addr.String()
	}
	return netip.PrefixFrom(c.addr, ipv6Group).Masked().String()
}

// ClientKey is the key of a request's client: its address for IPv4, however that
// is spelled, and its /56 for IPv6. X-Forwarded-For counts only from trusted proxies.
func (s *Set) ClientKey(peer string, forwardedFor []string) string {
	// The usual request, from an IPv4 address that speaks for itself, is on every hot path.
	if host, port, ok := strings.Cut(peer, ":"); ok && len(forwardedFor) == 0 && strings.IndexByte(port, ':') < 0 {
		if _, err := netip.ParseAddr(host); err == nil {
			return host
		}
	}
	return s.client(peer, forwardedFor).key()
}

// Trusts reports whether a peer, with or without a port, is a trusted proxy.
func (s *Set) Trusts(peer string) bool {
	_, trusted := s.trusted.find(parseClient(peer).addr)
	return trusted
}

// client follows X-Forwarded-For from the right for as long as it was written by a
// trusted proxy. All that is further left is the client's own word.
func (s *Set) client(peer string, lines []string) client {
	c := parseClient(peer)
	if len(lines) == 0 {
		return c
	}
	if _, trusted := s.trusted.find(c.addr); !trusted {
		s.warnOfProxy(c.addr)
		return c
	}
	for _, line := range slices.Backward(lines) {
		for line != "" {
			i := strings.LastIndexByte(line, ',')
			hop := strings.TrimSpace(line[i+1:])
			if line = line[:max(i, 0)]; hop == "" {
				continue
			}
			next := parseClient(hop)
			if !next.addr.IsValid() {
				return c
			}
			c = next
			if _, trusted := s.trusted.find(c.addr); !trusted {
				return c
			}
		}
	}
	return c
}

func (s *Set) warnOfProxy(peer netip.Addr) {
	if s.warning != nil && (peer.IsPrivate() || peer.IsLoopback()) {
		s.warning.Do(func() {
			slog.Warn("X-Forwarded-For is ignored from a peer that is not trusted, so all clients behind it share one limit; "+
				"if it is your proxy, add it to trusted_proxies, --trusted-proxies or TrustProxies", "peer", peer)
		})
	}
}

// ParsePrefix reads an address or a range such as 10.0.0.0/8.
func ParsePrefix(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	p, err := netip.ParsePrefix(text)
	if err != nil {
		return p, fmt.Errorf("%q is not an address or a range; write one like 192.0.2.7 or 10.0.0.0/8", text)
	}
	return p, nil
}

// prefixes maps address ranges to values, with one look-up for each length of range.
type prefixes[T any] struct {
	values  map[netip.Prefix]T
	lengths []int // ascending
}

func (ps *prefixes[T]) add(p netip.Prefix, value T) (added bool) {
	if p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	if ps.values == nil {
		ps.values = map[netip.Prefix]T{}
	}
	if i, found := slices.BinarySearch(ps.lengths, p.Bits()); !found {
		ps.lengths = slices.Insert(ps.lengths, i, p.Bits())
	}
	_, had := ps.values[p.Masked()]
	ps.values[p.Masked()] = value
	return !had
}

// find returns the value of the narrowest range that holds the address.
func (ps *prefixes[T]) find(addr netip.Addr) (value T, found bool) {
	for i := len(ps.lengths) - 1; i >= 0 && !found; i-- {
		if ps.lengths[i] <= addr.BitLen() {
			value, found = ps.values[netip.PrefixFrom(addr, ps.lengths[i]).Masked()]
		}
	}
	return value, found
}

func (ps *prefixes[T]) list() []netip.Prefix {
	return slices.SortedFunc(maps.Keys(ps.values), netip.Prefix.Compare)
}
