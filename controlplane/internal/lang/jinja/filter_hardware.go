package jinja

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

func hardwareFilters() []spec {
	return []spec{
		{
			"hwaddr macaddr",
			"query?",
			deep,
			hardwareAddress,
			"Keeps a valid MAC address, or writes it in another style.",
		},
		{"slaac", "query", deep, slaac, "Gives the IPv6 address that a MAC address gets in a network."},
		{"ip4_hex", "delimiter?", deep, hexAddress, "Writes an IPv4 address in hexadecimal."},
		{
			"cidr_merge",
			"action?",
			deep,
			mergeNetworks,
			"Gives the fewest networks that cover a list, or with span the one that does.",
		},
	}
}

func parseMAC(v value.Value) (net.HardwareAddr, bool) {
	digits := ""
	parts := strings.FieldsFunc(value.String(v), func(r rune) bool { return strings.ContainsRune(":-.", r) })
	for _, part := range parts {
		digits += fmt.Sprintf("%0*s", 12/len(parts), part)
	}
	mac, err := hex.DecodeString(digits)
	return mac, err == nil && len(mac) == 6 && isText(v)
}

func hardwareAddress(c *call) value.Value {
	mac, valid := parseMAC(c.in)
	if !valid && c.text(0, "") != "" && c.text(0, "") != "bool" {
		return c.fail("%s needs a hardware address, not %s", c.builtin.name, value.Repr(c.in))
	} else if !valid {
		return value.Bool(false)
	}
	digits := hex.EncodeToString(mac)
	switch c.choice(0, "", "bool", "int", "bare", "cisco", "eui48", "win", "linux", "pgsql", "postgresql", "psql",
		"unix") {
	case "":
		return c.in
	case "bool":
		return value.Bool(true)
	case "int":
		return value.Int(new(big.Int).SetBytes(mac).Int64())
	case "bare":
		return value.Text(strings.ToUpper(digits))
	case "cisco":
		return value.Text(digits[:4] + "." + digits[4:8] + "." + digits[8:])
	case "eui48", "win":
		return value.Text(strings.ToUpper(strings.ReplaceAll(mac.String(), ":", "-")))
	case "linux":
		return value.Text(mac.String())
	case "unix":
		return value.Text(fmt.Sprintf("%x:%x:%x:%x:%x:%x", mac[0], mac[1], mac[2], mac[3], mac[4], mac[5]))
	}
	return value.Text(digits[:6] + ":" + digits[6:])
}

func slaac(c *call) value.Value {
	network, isNetwork := parseAddress(c.in)
	mac, isMAC := parseMAC(c.args[0])
	if !isNetwork || !isMAC || !network.Addr().Is6() {
		return value.Bool(false)
	}
	ip := network.first().As16()
	copy(ip[8:], []byte{mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
	return value.Text(netip.AddrFrom16(ip).String())
}

func hexAddress(c *call) value.Value {
	var octets []string
	for _, octet := range c.address(c.in).Addr().AsSlice() {
		octets = append(octets, fmt.Sprintf("%02x", octet))
	}
	return value.Text(strings.Join(octets, c.text(0, "")))
}

func mergeNetworks(c *call) value.Value {
	var networks []netip.Prefix
	for _, item := range c.items(c.in) {
		networks = append(networks, c.address(item).Masked())
	}
	slices.SortFunc(networks, netip.Prefix.Compare)
	wider := func(p netip.Prefix) netip.Prefix { return netip.PrefixFrom(p.Addr(), p.Bits()-1).Masked() }
	if c.choice(0, "merge", "span") == "span" {
		if len(networks) == 0 {
			return value.Null{}
		}
		span := networks[0]
		for !span.Contains(networks[len(networks)-1].Addr()) {
			span = wider(span)
			if !span.IsValid() {
				return c.fail("cidr_merge cannot span IPv4 and IPv6")
			}
		}
		return value.Text(span.String())
	}
	var merged []netip.Prefix
	for _, next := range networks {
		if n := len(merged); n > 0 && merged[n-1].Overlaps(next) {
			continue
		}
		for n := len(merged); n > 0 && merged[n-1].Bits() == next.Bits() && next.Bits() > 0 &&
			wider(merged[n-1]) == wider(next); n-- {
			merged, next = merged[:n-1], wider(next)
		}
		merged = append(merged, next)
	}
	list := value.List{}
	for _, network := range merged {
		list = append(list, value.Text(network.String()))
	}
	return list
}
