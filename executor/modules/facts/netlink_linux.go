package facts

import (
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

func attributesOf(message *syscall.NetlinkMessage) map[uint16][]byte {
	list, _ := syscall.ParseNetlinkRouteAttr(message)
	attributes := make(map[uint16][]byte, len(list))
	for _, attribute := range list {
		attributes[attribute.Attr.Type] = attribute.Value
	}
	return attributes
}

func addressIn(data []byte) netip.Addr {
	parsed, _ := netip.AddrFromSlice(data)
	return parsed
}

// listAddresses takes one dump for all interfaces, where package net would take one for each.
func listAddresses([]net.Interface) (addresses []address) {
	dump, _ := syscall.NetlinkRIB(syscall.RTM_GETADDR, syscall.AF_UNSPEC)
	messages, _ := syscall.ParseNetlinkMessage(dump)
	scopes := map[byte]string{
		syscall.RT_SCOPE_HOST: "host",
		syscall.RT_SCOPE_LINK: "link",
		syscall.RT_SCOPE_SITE: "site",
	}
	for _, message := range messages {
		if message.Header.Type != syscall.RTM_NEWADDR || len(message.Data) < syscall.SizeofIfAddrmsg {
			continue
		}
		attributes := attributesOf(&message)
		// On a point-to-point link, IFA_ADDRESS is the peer's.
		own := cmp.Or(addressIn(attributes[syscall.IFA_LOCAL]), addressIn(attributes[syscall.IFA_ADDRESS]))
		bits := message.Data[1]
		scope := message.Data[3]
		link := binary.NativeEndian.Uint32(message.Data[4:])
		found := address{
			Prefix: netip.PrefixFrom(own, int(bits)),
			link:   int(link),
			scope:  cmp.Or(scopes[scope], "global"),
		}
		if broadcast := addressIn(attributes[syscall.IFA_BROADCAST]); broadcast.IsValid() {
			found.broadcast = broadcast.String()
		}
		if found.IsValid() {
			addresses = append(addresses, found)
		}
	}
	return addresses
}

// routeTo asks the kernel as `ip route get` does, so that policy rules count
// and a router's whole table is not read. No route gives the zero route.
func routeTo(destination netip.Addr) route {
	socket, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_RAW|syscall.SOCK_CLOEXEC, syscall.NETLINK_ROUTE)
	if err != nil {
		return route{}
	}
	defer syscall.Close(socket)
	if err := syscall.Sendto(socket, routeRequest(destination), 0,
		&syscall.SockaddrNetlink{Family: syscall.AF_NETLINK}); err != nil {
		return route{}
	}
	reply := make([]byte, 4096)
	size, _, err := syscall.Recvfrom(socket, reply,
		syscall.MSG_DONTWAIT) // The kernel has answered before Sendto returns.
	if err != nil {
		return route{}
	}
	messages, _ := syscall.ParseNetlinkMessage(reply[:size])
	if len(messages) == 0 || messages[0].Header.Type != syscall.RTM_NEWROUTE {
		return route{}
	}
	attributes := attributesOf(&messages[0])
	found := route{
		source:  addressIn(attributes[syscall.RTA_PREFSRC]),
		gateway: addressIn(attributes[syscall.RTA_GATEWAY]),
	}
	if link := attributes[syscall.RTA_OIF]; len(link) == 4 {
		found.link = int(binary.NativeEndian.Uint32(link))
	}
	return found
}

func routeRequest(destination netip.Addr) []byte {
	family := uint8(syscall.AF_INET6)
	raw := destination.AsSlice()
	if destination.Is4() {
		family = syscall.AF_INET
	}
	size := syscall.SizeofNlMsghdr + syscall.SizeofRtMsg + syscall.SizeofRtAttr + len(raw)
	request, _ := binary.Append(nil, binary.NativeEndian, struct { // It fails only on a type without a fixed size.
		syscall.NlMsghdr
		syscall.RtMsg
		syscall.RtAttr
	}{
		syscall.NlMsghdr{Len: uint32(size), Type: syscall.RTM_GETROUTE, Flags: syscall.NLM_F_REQUEST},
		syscall.RtMsg{Family: family, Dst_len: uint8(destination.BitLen())},
		syscall.RtAttr{Len: uint16(syscall.SizeofRtAttr + len(raw)), Type: syscall.RTA_DST},
	})
	return append(request, raw...)
}

// localRoutes lists what the kernel delivers to this node itself. It is told to leave out the
// other tables, which on a router are huge; before Linux 4.20 it sends them all the same.
func localRoutes() (prefixes []netip.Prefix) {
	socket, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_RAW|syscall.SOCK_CLOEXEC, syscall.NETLINK_ROUTE)
	if err != nil {
		return nil
	}
	defer syscall.Close(socket)
	_ = syscall.SetsockoptInt(socket, unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, 1)
	request, _ := binary.Append(nil, binary.NativeEndian, struct { // It fails only on a type without a fixed size.
		syscall.NlMsghdr
		syscall.RtMsg
	}{
		syscall.NlMsghdr{
			Len:   syscall.SizeofNlMsghdr + syscall.SizeofRtMsg,
			Type:  syscall.RTM_GETROUTE,
			Flags: syscall.NLM_F_REQUEST | syscall.NLM_F_DUMP,
		},
		syscall.RtMsg{Table: syscall.RT_TABLE_LOCAL},
	})
	if syscall.Sendto(socket, request, 0, &syscall.SockaddrNetlink{Family: syscall.AF_NETLINK}) != nil {
		return nil
	}
	for reply := make([]byte, 32<<10); ; {
		size, _, err := syscall.Recvfrom(socket, reply, syscall.MSG_DONTWAIT)
		if err != nil {
			return prefixes
		}
		messages, _ := syscall.ParseNetlinkMessage(reply[:size])
		for _, message := range messages {
			if message.Header.Type != syscall.RTM_NEWROUTE || len(message.Data) < syscall.SizeofRtMsg {
				return prefixes
			}
			bits := message.Data[1]
			table := message.Data[4]
			kind := message.Data[7]
			prefix := netip.PrefixFrom(addressIn(attributesOf(&message)[syscall.RTA_DST]), int(bits))
			if table == syscall.RT_TABLE_LOCAL && kind == syscall.RTN_LOCAL && prefix.IsValid() &&
				!slices.Contains(prefixes, prefix) {
				prefixes = append(prefixes, prefix)
			}
		}
	}
}
