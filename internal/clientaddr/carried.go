package clientaddr

import "net/netip"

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
