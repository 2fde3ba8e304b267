package facts

import (
	"cmp"
	"runtime"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// system is a distribution, under the names that playbooks compare with.
type system struct{ id, name, family string }

var knownSystems = [...]system{
	{"debian", "Debian", "Debian"},
	{"raspbian", "Debian", "Debian"},
	{"ubuntu", "Ubuntu", "Debian"},
	{"linuxmint", "Linux Mint", "Debian"},
	{"kali", "Kali", "Debian"},
	{"devuan", "Devuan", "Debian"},
	{"pop", "Pop!_OS", "Debian"},
	{"parrot", "Parrot", "Debian"},
	{"rhel", "RedHat", "RedHat"},
	{"centos", "CentOS", "RedHat"},
	{"fedora", "Fedora", "RedHat"},
	{"rocky", "Rocky", "RedHat"},
	{"almalinux", "AlmaLinux", "RedHat"},
	{"ol", "OracleLinux", "RedHat"},
	{"amzn", "Amazon", "RedHat"},
	{"scientific", "Scientific", "RedHat"},
	{"cloudlinux", "CloudLinux", "RedHat"},
	{
		"eurolinux",
		"EuroLinux",
		"RedHat",
	},
	{"virtuozzo", "Virtuozzo", "RedHat"},
	{"openEuler", "openEuler", "RedHat"},
	{"alinux", "Alibaba", "RedHat"},
	{"alpine", "Alpine", "Alpine"},
	{"sles", "SLES", "Suse"},
	{"sled", "SLED", "Suse"},
	{"sles_sap", "SLES_SAP", "Suse"},
	{"suse", "SUSE", "Suse"},
	{"opensuse-leap", "openSUSE Leap", "Suse"},
	{"opensuse-tumbleweed", "openSUSE Tumbleweed", "Suse"},
	{"opensuse-microos", "openSUSE MicroOS", "Suse"},
	{"sl-micro", "SL-Micro", "Suse"},
	{"arch", "Archlinux", "Archlinux"},
	{"archarm", "Archlinux", "Archlinux"},
	{"manjaro", "Archlinux", "Archlinux"},
	{"gentoo", "Gentoo", "Gentoo"},
	{"flatcar", "Flatcar", "Flatcar"},
	{"nixos", "NixOS", "NixOS"},
}

// osRelease returns the settings of os-release, and where they were.
func (p *probe) osRelease() (release map[string]string, path string) {
	for _, path := range []string{"/etc/os-release", "/usr/lib/os-release"} {
		if text := p.read(path); text != "" {
			return settings(text, "="), path
		}
	}
	return nil, ""
}

// identify gives a derivative that is not listed its own name, and the family of what it is like.
func identify(release map[string]string) system {
	own := system{id: release["ID"], name: capitalize(cmp.Or(release["ID"], "OtherLinux"))}
	for i, id := range append([]string{own.id}, strings.Fields(release["ID_LIKE"])...) {
		if at := slices.IndexFunc(knownSystems[:], func(s system) bool { return s.id == id }); at >= 0 {
			own.family = knownSystems[at].family
			if i == 0 {
				return knownSystems[at]
			}
			return own
		}
	}
	own.family = own.name
	return own
}

func capitalize(word string) string {
	if word == "" {
		return ""
	}
	return strings.ToUpper(word[:1]) + word[1:]
}

func (p *probe) distribution() {
	release, path := p.osRelease()
	if release == nil && runtime.GOOS == "darwin" {
		p.setDistribution(system{name: "MacOSX", family: "Darwin"}, p.output("sw_vers", "-productVersion"),
			uname().release)
		return
	}
	found := identify(release)
	version := release["VERSION_ID"]
	codename := codenameOf(release)
	variety := found.family
	switch {
	case found.id == "debian":
		if point := p.read("/etc/debian_version"); version != "" && strings.HasPrefix(point, version+".") {
			version = point
			p.set("distribution_minor_version", versionPart(point, 1))
		}
	case found.id == "amzn":
		variety = "Amazon"
		p.set("distribution_minor_version", cmp.Or(versionPart(version, 1), unavailable))
	case found.family == "RedHat":
		path = "/etc/redhat-release"
		banner := p.read(path)
		if _, rest, _ := strings.Cut(banner, " release "); found.id == "centos" && versionPart(rest, 1) != "" {
			rest, _, _ = strings.Cut(rest, " ")
			version = versionPart(rest, 0) + "." + versionPart(rest, 1)
		}
		if strings.Contains(release["NAME"], "Stream") {
			codename = "Stream"
		}
	case found.family == "Suse":
		variety = "SUSE"
		codename = cmp.Or(versionPart(version, 1), "0")
		if strings.HasSuffix(p.linkName("/etc/products.d/baseproduct"), "SLES_SAP.prod") {
			found.name = "SLES_SAP"
		}
	case found.family == "Alpine":
		path = "/etc/alpine-release"
		version = cmp.Or(p.read(path), version)
	case found.family == "Archlinux":
		path = "/etc/arch-release"
	}
	p.setDistribution(found, version, codename)
	if release != nil {
		p.set("distribution_file_path", path)
		p.set("distribution_file_variety", variety)
		p.facts.Set("distribution_file_parsed", value.Bool(true))
	}
}

func (p *probe) setDistribution(found system, version, codename string) {
	p.facts.Update(textMap("distribution", found.name, "os_family", found.family, "distribution_release",
		cmp.Or(codename, unavailable), "distribution_version", cmp.Or(version, unavailable),
		"distribution_major_version", cmp.Or(versionPart(version, 0), unavailable)))
}

func codenameOf(release map[string]string) string {
	_, rest, _ := strings.Cut(release["VERSION"], "(")
	bracketed, _, _ := strings.Cut(rest, ")")
	return cmp.Or(release["VERSION_CODENAME"], release["UBUNTU_CODENAME"], bracketed)
}

func versionPart(version string, index int) string {
	if parts := strings.Split(version, "."); index < len(parts) {
		return parts[index]
	}
	return ""
}

// lsb gives what lsb_release would print, where that is installed, without starting it.
func (p *probe) lsb() {
	lsb := &value.Map{}
	if file := settings(p.read("/etc/lsb-release"), "="); file["DISTRIB_ID"] != "" {
		lsb = textMap("id", file["DISTRIB_ID"], "description", file["DISTRIB_DESCRIPTION"],
			"release", file["DISTRIB_RELEASE"], "codename", file["DISTRIB_CODENAME"])
	} else if p.exists("/usr/bin/lsb_release") {
		release, _ := p.osRelease()
		lsb = textMap("id", capitalize(release["ID"]), "description", release["PRETTY_NAME"],
			"release", cmp.Or(release["VERSION_ID"], "n/a"), "codename", cmp.Or(codenameOf(release), "n/a"))
	}
	if lsb.Len() > 0 {
		lsb.Set("major_release", value.Text(versionPart(lsb.Text("release"), 0)))
	}
	p.facts.Set("lsb", lsb)
}
