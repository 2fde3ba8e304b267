package jinja

import (
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// address is an IP address with a prefix, which covers only itself unless one was written.
type address struct {
	netip.Prefix
	written   string
	hasPrefix bool
}

func parseAddress(v value.Value) (address, bool) {
	text := spelled(v)
	host, mask, hasPrefix := strings.Cut(text, "/")
	ip, err := netip.ParseAddr(host)
	if n, isNumber := new(big.Int).SetString(host, 10); isNumber && n.Sign() >= 0 && n.BitLen() <= 128 {
		ip = fromNumber(n, max(32, (n.BitLen()+95)/128*128))
		err = nil
		text = ip.String() + text[len(host):]
	}
	bits := ip.BitLen()
	if dotted := net.ParseIP(mask).To4(); dotted != nil {
		if ones, size := net.IPMask(dotted).Size(); size == bits {
			mask = strconv.Itoa(ones)
		}
	}
	if hasPrefix && err == nil {
		bits, err = strconv.Atoi(mask)
	}
	a := address{netip.PrefixFrom(ip, bits), text, hasPrefix}
	return a, err == nil && a.IsValid()
}

// fromNumber gives the zero address when n is out of range.
func fromNumber(n *big.Int, bits int) (ip netip.Addr) {
	if n.Sign() >= 0 && n.BitLen() <= bits {
		ip, _ = netip.AddrFromSlice(n.FillBytes(make([]byte, bits/8)))
	}
	return ip
}

func toNumber(ip netip.Addr) *big.Int { return new(big.Int).SetBytes(ip.AsSlice()) }

func offsetBy(ip netip.Addr, n *big.Int) netip.Addr {
	return fromNumber(new(big.Int).Add(toNumber(ip), n), ip.BitLen())
}

func powerOfTwo(n int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(n)) }

func (a address) hostBits() int     { return a.Addr().BitLen() - a.Bits() }
func (a address) first() netip.Addr { return a.Masked().Addr() }
func (a address) last() netip.Addr  { return a.nth(big.NewInt(-1)) }
func (a address) isNetwork() bool   { return a.hostBits() > 0 && a.Addr() == a.first() }

// nth counts from the start of the network, or from its end when negative.
func (a address) nth(n *big.Int) netip.Addr {
	if n.Sign() < 0 {
		n = new(big.Int).Add(n, powerOfTwo(a.hostBits()))
	}
	if ip := offsetBy(a.first(), n); a.Contains(ip) {
		return ip
	}
	return netip.Addr{}
}

// usable returns the first and last address that a host can have.
func (a address) usable() (first, last netip.Addr) {
	if a.hostBits() < 2 {
		return a.first(), a.last()
	}
	return a.first().Next(), a.last().Prev()
}

func (a address) isUsable(ip netip.Addr) bool {
	first, last := a.usable()
	return ip.IsValid() && first.Compare(ip) <= 0 && ip.Compare(last) <= 0
}

func (a address) covers(other address) bool {
	return a.Bits() <= other.Bits() && a.Contains(other.Addr())
}

func (a address) masks() (network, host netip.Addr) {
	bits := a.Addr().BitLen()
	size := powerOfTwo(a.hostBits())
	return fromNumber(new(big.Int).Sub(powerOfTwo(bits), size), bits), fromNumber(size.Sub(size, big.NewInt(1)), bits)
}

func (a address) withPrefix(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, a.Bits()) }

// isGlobal is false for the ranges that are reserved for other uses than the internet.
func (a address) isGlobal() bool {
	reserved := []string{
		"0.0.0.0/8",
		"100.64.0.0/10",
		"192.0.0.0/24",
		"192.0.2.0/24",
		"198.18.0.0/15",
		"198.51.100.0/24",
		"203.0.113.0/24",
		"240.0.0.0/4",
		"2001:db8::/32",
	}
	ip := a.Addr()
	return !ip.IsPrivate() && !ip.IsLoopback() && !ip.IsLinkLocalUnicast() && !ip.IsUnspecified() &&
		!slices.ContainsFunc(reserved, func(block string) bool { return netip.MustParsePrefix(block).Contains(ip) })
}

func (a address) reverseName() string {
	labels := strings.Split(a.Addr().String(), ".")
	zone := ".in-addr.arpa."
	if a.Addr().Is6() {
		labels = strings.Split(fmt.Sprintf("%x", a.Addr().AsSlice()), "")
		zone = ".ip6.arpa."
	}
	slices.Reverse(labels)
	return strings.Join(labels, ".") + zone
}

func (a address) wrapped() string {
	switch {
	case a.Addr().Is4():
		return a.written
	case a.hasPrefix:
		return fmt.Sprintf("[%s]/%d", a.Addr(), a.Bits())
	}
	return fmt.Sprintf("[%s]", a.Addr())
}

// when gives an answer as text, or null when it does not apply.
func when(applies bool, answer any) value.Value {
	if !applies {
		return value.Null{}
	}
	return value.Text(fmt.Sprint(answer))
}

// answer returns nil for a query that it does not know.
func (a address) answer(query string) value.Value {
	ip := a.Addr()
	single := a.hostBits() == 0
	isHost := !a.isNetwork() || a.hostBits() == 1
	netmask, hostmask := a.masks()
	first, last := a.usable()
	switch query {
	case "":
		if a.hasPrefix {
			return when(true, a.Prefix)
		}
		return when(true, ip)
	case "bool":
		return value.Bool(true)
	case "address", "ip":
		return when(isHost || ip.Is6(), ip)
	case "host":
		return when(isHost, a.Prefix)
	case "address/prefix", "host/prefix", "gateway", "gw", "hostnet", "router":
		return orFalse(isHost, a.Prefix)
	case "ip/prefix":
		return when(isHost && !single, a.Prefix)
	case "ip_netmask":
		return when(isHost && !single, ip.String()+" "+netmask.String())
	case "net":
		return when(a.isNetwork(), a.Prefix)
	case "cidr":
		return when(true, a.Prefix)
	case "subnet", "network/prefix":
		return when(true, a.Masked())
	case "network", "network_id":
		return when(true, a.first())
	case "network_netmask":
		return when(true, a.first().String()+" "+netmask.String())
	case "network_wildcard":
		return when(true, a.first().String()+" "+hostmask.String())
	case "netmask":
		return when(true, netmask)
	case "hostmask", "wildcard":
		return when(true, hostmask)
	case "broadcast":
		return when(a.hostBits() > 1, a.last())
	case "first_usable":
		return when(!single, first)
	case "last_usable":
		return when(!single, last)
	case "range_usable":
		return when(!single, first.String()+"-"+last.String())
	case "next_usable":
		return when(a.isUsable(ip.Next()), ip.Next())
	case "previous_usable":
		return when(a.isUsable(ip.Prev()), ip.Prev())
	case "revdns":
		return value.Text(a.reverseName())
	case "wrap":
		return value.Text(a.wrapped())
	}
	return a.classify(query)
}

func (a address) classify(query string) value.Value {
	ip := a.Addr()
	switch query {
	case "prefix":
		return value.Int(a.Bits())
	case "size":
		return value.FromBig(powerOfTwo(a.hostBits()))
	case "size_usable":
		if a.hostBits() < 2 {
			return value.Int(2 * a.hostBits())
		}
		return value.FromBig(new(big.Int).Sub(powerOfTwo(a.hostBits()), big.NewInt(2)))
	case "version":
		return value.Int(4 + ip.BitLen()/64)
	case "int":
		if a.hasPrefix {
			return when(true, fmt.Sprintf("%d/%d", toNumber(ip), a.Bits()))
		}
		return value.FromBig(toNumber(ip))
	case "type":
		if a.isNetwork() {
			return value.Text("network")
		}
		return value.Text("address")
	case "public":
		return when(a.isGlobal() && !ip.IsMulticast(), a.written)
	case "private":
		return when(!a.isGlobal(), a.written)
	case "loopback", "lo":
		return when(ip.IsLoopback(), a.written)
	case "link-local":
		return when(ip.IsLinkLocalUnicast(), a.written)
	case "multicast", "unicast":
		return when(ip.IsMulticast() == (query == "multicast"), a.written)
	case "ipv4", "v4":
		if ip.Is4() {
			return value.Text(a.written)
		} else if !ip.Is4In6() {
			ip = fromNumber(toNumber(ip), 32)
		}
		return orFalse(ip.IsValid(), ip.Unmap().String()+"/32")
	case "ipv6", "v6":
		if ip.Is4() {
			return when(true, netip.PrefixFrom(netip.AddrFrom16(ip.As16()), a.Bits()+96))
		}
		return value.Text(a.written)
	}
	return nil
}
