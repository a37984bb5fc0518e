package rules

import (
	"fmt"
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
	if text == "" || (text[0] > '9' && !strings.Contains(text, ":")) { // saves making an error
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
	c := bareClient(withoutPort(text))
	switch {
	case c.addr.IsValid():
		return c
	case text == "@" || strings.HasPrefix(text, "unix:"): // a Unix socket
		return bareClient("127.0.0.1")
	}
	return client{text: text}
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

func (c client) key() string {
	switch {
	case c.text != "" || !c.addr.IsValid():
		return c.text
	case c.addr.Is4():
		return c.addr.String()
	}
	if carried, ok := carriedIPv4(c.addr); ok {
		return carried.String()
	}
	return netip.PrefixFrom(c.addr, ipv6Group).Masked().String()
}

// The ranges of IPv6 in which an address stands for a client that has IPv4.
var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")    // RFC 6052
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")  // RFC 8215
	translated = netip.MustParsePrefix("::ffff:0:0:0/96") // RFC 2765
	compatible = netip.MustParsePrefix("::/96")           // RFC 4291
	sixToFour  = netip.MustParsePrefix("2002::/16")       // RFC 3056
	teredo     = netip.MustParsePrefix("2001::/32")       // RFC 4380
)

// carriedIPv4 is the IPv4 address within an IPv6 one. To group such addresses by /56
// would put strangers under one key, or give one client hundreds.
func carriedIPv4(addr netip.Addr) (netip.Addr, bool) {
	b := addr.As16()
	last := [4]byte(b[12:])
	switch {
	case nat64.Contains(addr), translated.Contains(addr):
		return netip.AddrFrom4(last), true
	case compatible.Contains(addr):
		return netip.AddrFrom4(last), last[0] != 0 // ::1 is not one of them
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:6])), true
	case teredo.Contains(addr):
		return netip.AddrFrom4([4]byte{^last[0], ^last[1], ^last[2], ^last[3]}), true
	case localNAT64.Contains(addr):
		return netip.AddrFrom4(localNAT64Client(b)), true
	}
	return netip.Addr{}, false
}

// localNAT64Client finds the IPv4 address under a translator's prefix of 96, 64, 56 or 48
// bits. RFC 6052 puts it right after the prefix, skips byte 8, and fills the rest with zeros.
func localNAT64Client(b [16]byte) [4]byte {
	switch {
	case [3]byte(b[13:]) != [3]byte{}:
		return [4]byte(b[12:])
	case b[12] != 0:
		return [4]byte(b[9:13])
	case b[11] != 0:
		return [4]byte{b[7], b[9], b[10], b[11]}
	}
	return [4]byte{b[6], b[7], b[9], b[10]}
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

// findClient is find for a client, who is also known by a public IPv4 address that a
// translator has put in its own. A tunnel's word for that address, as in 6to4, earns no favours.
func (ps *prefixes[T]) findClient(addr netip.Addr) (value T, found bool) {
	value, found = ps.find(addr)
	if found || !addr.Is6() || len(ps.lengths) == 0 {
		return value, found
	}
	carried, _ := carriedIPv4(addr)
	isTranslated := nat64.Contains(addr) || localNAT64.Contains(addr) || translated.Contains(addr)
	if !isTranslated || isInternal(carried) {
		return value, false
	}
	return ps.find(carried)
}

func isInternal(addr netip.Addr) bool { return addr.IsPrivate() || addr.IsLoopback() }

func (ps *prefixes[T]) list() []netip.Prefix {
	return slices.SortedFunc(maps.Keys(ps.values), netip.Prefix.Compare)
}
