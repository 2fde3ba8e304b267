package net

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// tcpState names a state by the kernel's number.
func tcpState(number string) string {
	names := []string{
		"",
		"ESTABLISHED",
		"SYN_SENT",
		"SYN_RECV",
		"FIN_WAIT1",
		"FIN_WAIT2",
		"TIME_WAIT",
		"CLOSE",
		"CLOSE_WAIT",
		"LAST_ACK",
		"LISTEN",
		"CLOSING",
	}
	if n, err := strconv.ParseUint(number, 16, 8); err == nil && int(n) < len(names) {
		return names[n]
	}
	return ""
}

func (w *waiting) isDrained(ctx context.Context) (bool, error) {
	own, err := addressesOf(ctx, w.Host)
	if err != nil {
		return false, err
	}
	excluded, err := addressesOf(ctx, w.ExcludeHosts...)
	if err != nil {
		return false, err
	}
	four, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		return false, errors.New("state=drained needs Linux's /proc/net/tcp")
	}
	six, _ := os.ReadFile("/proc/net/tcp6") // IPv6 may be off.
	for line := range strings.Lines(string(four) + string(six)) {
		fields := strings.Fields(line)
		if len(fields) < 4 || !slices.Contains(w.ActiveStates, tcpState(fields[3])) {
			continue
		}
		local := parseSocket(fields[1])
		remote := parseSocket(fields[2])
		ours := slices.ContainsFunc(own,
			func(address netip.Addr) bool { return address.IsUnspecified() || address == local.Addr() })
		if ours && int(local.Port()) == w.Port && !slices.Contains(excluded, remote.Addr()) {
			return false, nil
		}
	}
	return true, nil
}

func addressesOf(ctx context.Context, hosts ...string) (all []netip.Addr, err error) {
	for _, host := range hosts {
		found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			return nil, fmt.Errorf("cannot find the address of %s: %w", host, err)
		}
		for _, address := range found {
			all = append(all, address.Unmap())
		}
	}
	return all, nil
}

// parseSocket reads ADDRESS:PORT in hexadecimal, where each four bytes of the address are in the processor's order.
func parseSocket(text string) netip.AddrPort {
	digits, port, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(digits) // What the kernel did not write gives no address.
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	address, _ := netip.AddrFromSlice(raw)
	number, _ := strconv.ParseUint(port, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(number))
}
