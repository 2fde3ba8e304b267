package facts

import (
	"cmp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// virtualization names the innermost layer: a container before the machine that it runs on.
func (p *probe) virtualization() {
	var guest, host []string
	container := p.container()
	machine := p.hypervisor()
	if container != "" {
		guest = append(guest, "container", container)
	}
	if machine != "" {
		guest = append(guest, machine)
	}
	if strings.Contains(p.read("/proc/xen/capabilities"), "control_d") {
		host = append(host, "xen")
		machine = ""
	}
	if p.exists("/dev/kvm") {
		host = append(host, "kvm")
	}
	if p.exists("/sys/module/vboxdrv") {
		host = append(host, "virtualbox")
	}
	kind := cmp.Or(container, machine)
	role := "guest"
	if kind == "" && host != nil {
		kind, role = host[0], "host"
	} else if kind == "" {
		kind, role = unavailable, unavailable
	}
	p.facts.Update(textMap("virtualization_type", kind, "virtualization_role", role)).
		Set("virtualization_tech_guest", value.Texts(slices.Compact(guest))).
		Set("virtualization_tech_host", value.Texts(host))
}

func (p *probe) container() string {
	groups := p.read("/proc/1/cgroup")
	switch {
	case strings.Contains(groups, "/docker"), p.exists("/.dockerenv"):
		return "docker"
	case strings.Contains(groups, "/lxc/"):
		return "lxc"
	case strings.Contains(groups, "/containerd.service"):
		return "containerd"
	case p.exists("/run/.containerenv"):
		return "podman"
	case p.exists("/proc/vz") && !p.exists("/proc/bc") && !p.exists("/proc/lve"):
		return "openvz"
	}
	for pair := range strings.SplitSeq(p.read("/proc/1/environ"), "\x00") {
		if name, declared := strings.CutPrefix(pair, "container="); declared {
			if name == "lxc" || name == "podman" {
				return name
			}
			return "container"
		}
	}
	return p.read("/run/systemd/container")
}

func (p *probe) hypervisor() string {
	identity := p.read(firmwareDirectory+"product_name") + "\n" + p.read(firmwareDirectory+"sys_vendor") + "\n" +
		p.read(firmwareDirectory+"bios_vendor")
	for _, sign := range [...]struct{ text, name string }{
		{"oVirt", "oVirt"}, {"RHEV", "RHEV"}, {"VMware", "VMware"}, {"OpenStack", "openstack"}, {"HVM domU", "xen"},
		{"Xen", "xen"},
		{"innotek", "virtualbox"}, {"KubeVirt", "KubeVirt"}, {"Parallels", "parallels"},
		{"Virtual Machine\nMicrosoft", "VirtualPC"},
		{"KVM", "kvm"}, {"Bochs", "kvm"}, {"QEMU", "kvm"}, {"Amazon EC2", "kvm"}, {"DigitalOcean", "kvm"},
		{"Google", "kvm"},
		{"Hetzner", "kvm"}, {"Scaleway", "kvm"}, {"Nutanix", "kvm"}, {"Vultr", "kvm"},
	} {
		if strings.Contains(identity, sign.text) {
			return sign.name
		}
	}
	if p.exists("/proc/xen") {
		return "xen"
	}
	return ""
}
