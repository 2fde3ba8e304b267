package jinja

import (
	"math/big"
	"net/netip"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
)

func networkFilters() []spec {
	return []spec{
		{"ipaddr", "query?", deep, addressFilter(0), "Keeps the valid IP addresses, or answers a query about them."},
		{"ipv4", "query?", deep, addressFilter(32), "Is ipaddr for IPv4 alone."},
		{"ipv6", "query?", deep, addressFilter(128), "Is ipaddr for IPv6 alone."},
		{"ipwrap", "", deep, wrapAddresses, "Puts brackets around IPv6 addresses."},
		{"ipmath", "amount", deep, addressMath, "Adds a number to an IP address."},
		{"nthhost", "query", deep, nthHost, "Gives the address with a number in its network."},
		{"next_nth_usable", "offset", deep, nthUsable("+"), "Gives the usable address so many further on."},
		{"previous_nth_usable", "offset", deep, nthUsable("-"), "Gives the usable address so many further back."},
		{"ipsubnet", "query? index?", deep, subnet, "Counts or picks the subnets of a network."},
		{
			"network_in_network",
			"test",
			deep,
			is(func(c *call) bool { return c.address(c.in).covers(c.address(c.args[0])) }),
			"Says whether a network holds another.",
		},
		{
			"network_in_usable",
			"test",
			deep,
			is(inUsable),
			"Says whether the usable addresses of a network hold another.",
		},
		{"reduce_on_network", "network", deep, func(c *call) value.Value {
			return slices.DeleteFunc(c.items(c.in), func(item value.Value) bool { return !c.within(item, c.args[0]) })
		}, "Keeps the addresses that are in a network."},
	}
}

func networkTests() []spec {
	valid := func(holds func(address) bool) func(*call) value.Value {
		return is(func(c *call) bool {
			a, ok := parseAddress(c.in)
			return ok && holds(a)
		})
	}
	exact := func(a address) bool { return a.Addr() == a.first() }
	return []spec{
		{"ip", "", deep, valid(exact), "The text is an IP address or network."},
		{
			"ipv4",
			"",
			deep,
			valid(func(a address) bool { return a.Addr().Is4() && exact(a) }),
			"The text is an IPv4 address or network.",
		},
		{
			"ipv6",
			"",
			deep,
			valid(func(a address) bool { return a.Addr().Is6() && exact(a) }),
			"The text is an IPv6 address or network.",
		},
		{"ip_address", "", deep, valid(func(a address) bool { return !a.hasPrefix }), "The text is an IP address."},
		{
			"ipv4_address",
			"",
			deep,
			valid(func(a address) bool { return a.Addr().Is4() && !a.hasPrefix }),
			"The text is an IPv4 address.",
		},
		{
			"ipv6_address",
			"",
			deep,
			valid(func(a address) bool { return a.Addr().Is6() && !a.hasPrefix }),
			"The text is an IPv6 address.",
		},
		{
			"in_network",
			"network",
			deep,
			is(func(c *call) bool { return c.within(c.in, c.args[0]) }),
			"The address is in a network.",
		},
	}
}

func (c *call) address(v value.Value) address {
	a, ok := parseAddress(v)
	if !ok {
		c.fail("%s needs an IP address, not %s", c.builtin.name, value.Repr(v))
	}
	return a
}

func (c *call) within(v, network value.Value) bool {
	a, ok := parseAddress(v)
	return ok && c.address(network).covers(a)
}

func (c *call) wholeNumber(v value.Value) *big.Int {
	n, ok := bigInt(python.ParseInt(c.str(v), 10))
	if !ok {
		c.fail("%s needs an integer, not %s", c.builtin.name, value.Repr(v))
	}
	return n
}

func orFalse(applies bool, answer any) value.Value {
	if !applies {
		return value.Bool(false)
	}
	return when(true, answer)
}

// addressFilter accepts addresses of so many bits, or any for 0.
func addressFilter(bits int) func(*call) value.Value {
	return func(c *call) value.Value {
		one := func(v value.Value) value.Value {
			if a, ok := parseAddress(v); ok && (bits == 0 || a.Addr().BitLen() == bits) {
				return c.query(a, c.text(0, ""))
			}
			return value.Bool(false)
		}
		if items, isList := sequence(c.in); isList {
			return slices.DeleteFunc(mapItems(items, one), func(v value.Value) bool { return !value.Truthy(v) })
		}
		return one(c.in)
	}
}

// query also takes a number, for that address of the network, and a network, to test for membership.
func (c *call) query(a address, query string) value.Value {
	if answer := a.answer(query); answer != nil {
		return answer
	}
	if n, isNumber := bigInt(python.ParseInt(query, 10)); isNumber && a.hostBits() == 0 {
		return value.Text(a.written)
	} else if isNumber {
		return orFalse(a.nth(n).IsValid(), a.withPrefix(a.nth(n)))
	}
	network, ok := parseAddress(value.Text(query))
	if !ok {
		return c.fail("%s does not know the query '%s'", c.builtin.name, query)
	}
	return when(network.covers(a), a.written)
}

func wrapAddresses(c *call) value.Value {
	one := func(v value.Value) value.Value {
		if a, ok := parseAddress(v); ok && a.Addr().Is6() {
			return value.Text(a.wrapped())
		}
		return v
	}
	if items, isList := sequence(c.in); isList {
		return mapItems(items, one)
	}
	return one(c.in)
}

func addressMath(c *call) value.Value {
	ip := offsetBy(c.address(c.in).Addr(), c.wholeNumber(c.args[0]))
	if !ip.IsValid() {
		return c.fail("the result of ipmath is outside the range of addresses")
	}
	return when(true, ip)
}

func nthHost(c *call) value.Value {
	ip := c.address(c.in).nth(c.wholeNumber(c.args[0]))
	return orFalse(ip.IsValid(), ip)
}

func nthUsable(sign string) func(*call) value.Value {
	return func(c *call) value.Value {
		a := c.address(c.in)
		ip := offsetBy(a.Addr(), c.wholeNumber(c.signed(sign, c.args[0])))
		return when(a.isUsable(ip), ip)
	}
}

func inUsable(c *call) bool {
	network := c.address(c.in)
	inner := c.address(c.args[0])
	return network.isUsable(inner.first()) && network.isUsable(inner.last())
}

func subnet(c *call) value.Value {
	a := c.address(c.in)
	if c.text(0, "") == "" {
		return when(true, a.Masked())
	}
	if outer, ok := parseAddress(c.args[0]); ok && outer.hasPrefix {
		if !outer.covers(a) {
			return c.fail("%s is not in the subnet %s", a.written, outer.written)
		}
		position := new(big.Int).Sub(toNumber(a.first()), toNumber(outer.first()))
		return when(true, position.Add(position.Rsh(position, uint(a.hostBits())), big.NewInt(1)))
	}
	bits := int(c.wholeNumber(c.args[0]).Int64())
	if bits < 0 || bits > a.Addr().BitLen() || a.hostBits() > 0 && bits < a.Bits() {
		return c.fail("ipsubnet cannot make a /%d of %s", bits, a.written)
	}
	if !c.given(1) && a.hostBits() > 0 {
		return when(true, powerOfTwo(bits-a.Bits()))
	}
	index := c.wholeNumber(c.or(1, value.Int(0)))
	if a.hostBits() > 0 {
		start := a.nth(index.Lsh(index, uint(a.Addr().BitLen()-bits)))
		return orFalse(start.IsValid(), netip.PrefixFrom(start, bits))
	}
	// For one address, the index counts the networks around it, from the widest.
	if index.Sign() < 0 {
		bits = a.Bits()
	}
	around := netip.PrefixFrom(a.Addr(), bits+int(index.Int64()))
	return orFalse(around.IsValid(), around.Masked())
}
