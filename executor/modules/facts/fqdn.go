package facts

import (
	"context"
	"net"
	"slices"
	"strings"
	"time"
)

// qualify finds the name's address, and then that address's first name with a dot.
func (p *probe) qualify(name string) string {
	names := p.namesInHosts(name)
	if names == nil {
		names = p.namesFromResolver(name)
	}
	if len(names) == 0 {
		return name
	}
	return names[max(0, slices.IndexFunc(names, func(alias string) bool { return strings.Contains(alias, ".") }))]
}

// namesInHosts answers without a process where /etc/hosts leaves the resolver no choice.
func (p *probe) namesInHosts(name string) []string {
	if sources := strings.Fields(settings(p.read("/etc/nsswitch.conf"), ":")["hosts"]); len(sources) > 0 &&
		sources[0] != "files" {
		return nil
	}
	namesAt := map[string][]string{}
	var addresses []string
	for line := range strings.Lines(p.read("/etc/hosts")) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		if namesAt[fields[0]] == nil {
			namesAt[fields[0]] = fields[1:]
		}
		if slices.ContainsFunc(fields[1:], func(alias string) bool { return strings.EqualFold(alias, name) }) {
			addresses = append(addresses, fields[0])
		}
	}
	// The resolver prefers IPv6's loopback to all others, even on a node where getent would hide it.
	loopback := strings.Repeat("0", 31) + "1"
	if slices.Contains(addresses, "::1") && strings.Contains(p.read("/proc/net/if_inet6"), loopback) {
		return namesAt["::1"]
	}
	if addresses = slices.Compact(addresses); len(addresses) == 1 {
		return namesAt[addresses[0]]
	}
	return nil
}

// namesFromResolver gives up in time for the other facts to be reported.
func (p *probe) namesFromResolver(name string) []string {
	limited := *p
	if deadline, has := p.ctx.Deadline(); has {
		var cancel context.CancelFunc
		limited.ctx, cancel = context.WithTimeout(p.ctx, time.Until(deadline)*4/5)
		defer cancel()
	}
	names := limited.lookUpNames(name)
	if limited.ctx.Err() != nil {
		p.warnings = append(p.warnings, "fqdn and domain come from the host name alone, as the resolver did not "+
			"answer in time; list the name in /etc/hosts, or raise gather_timeout")
	}
	return names
}

// lookUpNames prefers getent, which knows all sources of nsswitch.conf. Go knows only the file and DNS.
func (p *probe) lookUpNames(name string) []string {
	if _, err := p.node.LookPath("getent"); err == nil {
		found := strings.Fields(p.output("getent", "ahosts", name))
		if len(found) == 0 {
			return nil
		}
		line, _, _ := strings.Cut(p.output("getent", "hosts", found[0]), "\n")
		fields := strings.Fields(line)
		return fields[min(1, len(fields)):]
	}
	addresses, err := net.DefaultResolver.LookupHost(p.ctx, name)
	if err != nil {
		return nil
	}
	names, _ := net.DefaultResolver.LookupAddr(p.ctx, addresses[0]) // An address need not have a name.
	for i := range names {
		names[i] = strings.TrimSuffix(names[i], ".")
	}
	return names
}
