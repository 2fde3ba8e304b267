package facts

import (
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// address is one address of an interface.
type address struct {
	netip.Prefix
	link             int
	broadcast, scope string
}

// route is how the kernel would reach somewhere.
type route struct {
	link            int
	source, gateway netip.Addr
}

func (p *probe) network() {
	links, err := net.Interfaces()
	if err != nil {
		p.warnings = append(p.warnings, "the network interfaces cannot be listed: "+err.Error())
	}
	// Any public address shows the default route. It is only looked up: nothing is sent to it.
	p.describeNetwork(links, listAddresses(links), routeTo(netip.MustParseAddr("8.8.8.8")),
		routeTo(netip.MustParseAddr("2001:4860:4860::8888")))
	reachable := value.NewMap(2).Set("ipv4", value.List{}).Set("ipv6", value.List{})
	for _, prefix := range localRoutes() {
		text := prefix.String()
		if prefix.IsSingleIP() {
			text = prefix.Addr().String()
		}
		appendTo(reachable, address{Prefix: prefix}.family(), value.Text(text))
	}
	p.facts.Set("locally_reachable_ips", reachable)
}

func (p *probe) describeNetwork(links []net.Interface, addresses []address, routes ...route) {
	names := make([]string, len(links))
	p.facts.Set("default_ipv4", &value.Map{}).Set("default_ipv6", &value.Map{}).
		Set("all_ipv4_addresses", value.List{}).Set("all_ipv6_addresses", value.List{})
	byLink := map[int][]address{}
	for _, a := range addresses {
		byLink[a.link] = append(byLink[a.link], a)
	}
	for i, link := range links {
		names[i] = link.Name
		device := p.describeLink(link)
		p.offloads(device, link.Name)
		for _, a := range byLink[link.Index] {
			p.addAddress(device, a)
			for _, r := range routes {
				if r.link == link.Index && r.source == a.Addr() {
					p.facts.Set("default_"+a.family(), describeDefault(device, a, r))
				}
			}
		}
		if name := strings.ReplaceAll(link.Name, ":", "_"); !p.facts.Has(name) {
			p.facts.Set(name, device)
		}
	}
	p.facts.Set("interfaces", value.Texts(names))
}

func (p *probe) addAddress(device *value.Map, a address) {
	switch {
	case a.Addr().Is6():
		appendTo(device, "ipv6", a.describe())
	case device.Has("ipv4"):
		appendTo(device, "ipv4_secondaries", a.describe())
	default:
		device.Set("ipv4", a.describe())
	}
	if !a.Addr().IsLoopback() {
		appendTo(p.facts, "all_"+a.family()+"_addresses", value.Text(a.Addr().String()))
	}
}

func describeDefault(device *value.Map, a address, r route) *value.Map {
	described := a.describe().
		Update(textMap("interface", device.Text("device"), "macaddress", device.Text("macaddress"), "type",
			device.Text("type")))
	mtu, _ := device.Get("mtu")
	described.Set("mtu", mtu)
	if r.gateway.IsValid() {
		described.Set("gateway", value.Text(r.gateway.String()))
	}
	if a.Addr().Is4() {
		described.Set("alias", value.Text(device.Text("device")))
	}
	return described
}

func (a address) family() string {
	if a.Addr().Is4() {
		return "ipv4"
	}
	return "ipv6"
}

func (a address) describe() *value.Map {
	described := textMap("address", a.Addr().String(), "prefix", strconv.Itoa(a.Bits()))
	if a.Addr().Is6() {
		return described.Set("scope", value.Text(a.scope))
	}
	return described.Update(textMap("broadcast", a.broadcast, "netmask", net.IP(net.CIDRMask(a.Bits(), 32)).String(),
		"network", a.Masked().Addr().String()))
}

func (p *probe) describeLink(link net.Interface) *value.Map {
	dir := "/sys/class/net/" + link.Name + "/"
	flags, _ := strconv.ParseUint(p.read(dir+"flags"), 0, 32)
	const promiscuous = 0x100
	device := textMap("device", link.Name, "type", "unknown").Set("mtu", value.Int(link.MTU)).
		Set("promisc", value.Bool(flags&promiscuous != 0)).
		Set("active", value.Bool(link.Flags&net.FlagUp != 0 && p.read(dir+"operstate") != "down"))
	if len(link.HardwareAddr) > 0 {
		device.Set("macaddress", value.Text(link.HardwareAddr.String()))
	}
	kinds := map[string]string{"1": "ether", "32": "infiniband", "512": "ppp", "772": "loopback", "65534": "tunnel"}
	switch kind := kinds[p.read(dir+"type")]; {
	case p.exists(dir + "bridge"):
		device.Update(textMap("type", "bridge", "id", p.read(dir+"bridge/bridge_id"))).
			Set("interfaces", value.Texts(p.list(dir+"brif"))).
			Set("stp", value.Bool(p.read(dir+"bridge/stp_state") == "1"))
	case p.exists(dir + "bonding"):
		mode, _, _ := strings.Cut(p.read(dir+"bonding/mode"), " ")
		device.Update(textMap("type", "bonding", "mode", mode)).
			Set("slaves", value.Texts(strings.Fields(p.read(dir+"bonding/slaves"))))
	case kind != "":
		device.Set("type", value.Text(kind))
	}
	for _, detail := range [...][2]string{{"pciid", "device"}, {"module", "device/driver/module"}} {
		if name := p.linkName(dir + detail[1]); name != "" {
			device.Set(detail[0], value.Text(name))
		}
	}
	if speed := p.read(dir + "speed"); speed != "" {
		device.Set("speed", number(speed))
	}
	return device
}

var offloadLine = regexp.MustCompile(`(?m)^\s*([\w-]+): (o(?:n|ff).*)$`)

// offloads adds what ethtool knows of an interface, where that is installed.
func (p *probe) offloads(device *value.Map, name string) {
	if _, err := p.node.LookPath("ethtool"); err != nil || strings.HasPrefix(name, "-") {
		return
	}
	features := &value.Map{}
	for _, line := range offloadLine.FindAllStringSubmatch(p.output("ethtool", "-k", name), -1) {
		features.Set(strings.ReplaceAll(line[1], "-", "_"), value.Text(line[2]))
	}
	device.Set("features", features)
}
