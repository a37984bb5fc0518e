package rules

import (
	"net/netip"
	"strings"
)

// ipv6Group is the prefix that one subscriber is usually given. Keying on less
// would let one client use a new address for every request.
const ipv6Group = 56

// parseAddress reads an address as servers and proxies write it: with or without
// a port, brackets or a zone.
func parseAddress(text string) (netip.Addr, bool) {
	if strings.HasPrefix(text, "[") {
		text, _, _ = strings.Cut(text[1:], "]")
	} else if host, port, ok := strings.Cut(text, ":"); ok && !strings.Contains(port, ":") {
		text = host
	}
	addr, err := netip.ParseAddr(text)
	return addr.Unmap().WithZone(""), err == nil
}

// AddressKey is the key of a client's address: the address for IPv4, however it
// is spelled, and the /56 for IPv6. Text that is no address stands for itself.
func AddressKey(text string) string {
	addr, ok := parseAddress(text)
	switch {
	case !ok:
		return text
	case addr.Is4():
		return addr.String()
	}
	return netip.PrefixFrom(addr, ipv6Group).Masked().String()
}
