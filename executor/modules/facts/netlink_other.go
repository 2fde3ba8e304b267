//go:build !linux

package facts

import (
	"net"
	"net/netip"
)

func listAddresses(links []net.Interface) (addresses []address) {
	for _, link := range links {
		assigned, _ := link.Addrs()
		for _, entry := range assigned {
			prefix, err := netip.ParsePrefix(entry.String())
			if err != nil {
				continue
			}
			found := address{Prefix: prefix, link: link.Index, scope: "global"}
			if prefix.Addr().IsLoopback() {
				found.scope = "host"
			} else if prefix.Addr().IsLinkLocalUnicast() {
				found.scope = "link"
			}
			addresses = append(addresses, found)
		}
	}
	return addresses
}

// routeTo connects a UDP socket, which picks a source address and sends nothing. The gateway stays unknown.
func routeTo(destination netip.Addr) route {
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(destination, 9)))
	if err != nil {
		return route{}
	}
	defer socket.Close()
	source, _ := netip.ParseAddrPort(socket.LocalAddr().String())
	links, _ := net.Interfaces()
	for _, a := range listAddresses(links) {
		if a.Addr() == source.Addr() {
			return route{link: a.link, source: a.Addr()}
		}
	}
	return route{}
}

func localRoutes() []netip.Prefix { return nil }
