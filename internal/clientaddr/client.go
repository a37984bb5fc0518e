// Package clientaddr finds the client of a request, behind any proxies, and the key that it
// is counted under.
package clientaddr

import (
	"net/netip"
	"strings"
)

// ipv6Group is the prefix that one subscriber is usually given. Keying on less
// would let one client use a new address for every request.
const ipv6Group = 56

// Client is an address, or text that stands for one, such as a host name in a log.
type Client struct {
	Addr netip.Addr
	Text string // if set, the key
}

// ParseBare reads an address that has no port. Anything else is kept as text.
func ParseBare(text string) Client {
	mayBeAddress := text != "" && (text[0] <= '9' || strings.Contains(text, ":"))
	if !mayBeAddress { // this saves making an error
		return Client{Text: text}
	}
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.Is4() { // the parser takes IPv4 in one spelling alone
		return Client{Addr: addr, Text: text}
	}
	return Client{Addr: addr.Unmap().WithZone("")}
}

// Parse reads an address as servers and proxies write it: with or without a
// port, brackets or a zone.
func Parse(text string) Client {
	c := ParseBare(withoutPort(text))
	switch {
	case c.Addr.IsValid():
		return c
	case text == "@" || strings.HasPrefix(text, "unix:"): // a Unix socket
		return ParseBare("127.0.0.1")
	}
	return Client{Text: text}
}

func withoutPort(text string) string {
	if strings.HasPrefix(text, "[") {
		host, _, _ := strings.Cut(text[1:], "]")
		return host
	}
	host, port, _ := strings.Cut(text, ":")
	if strings.IndexByte(port, ':') >= 0 {
		return text // an IPv6 address
	}
	return host
}

// Key is the address for IPv4, however that is spelled or carried, and the /56 for IPv6.
func (c Client) Key() string {
	switch {
	case c.Text != "" || !c.Addr.IsValid():
		return c.Text
	case c.Addr.Is4():
		return c.Addr.String()
	}
	if carried, ok := carriedIPv4(c.Addr); ok {
		return carried.String()
	}
	return netip.PrefixFrom(c.Addr, ipv6Group).Masked().String()
}
