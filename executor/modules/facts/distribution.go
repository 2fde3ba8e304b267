package facts

import (
	"cmp"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// families lists the distributions of each family, under the names that playbooks compare with.
// Any other is a family of its own.
var families = map[string][]string{
	"Archlinux":  {"Antergos", "Manjaro"},
	"ClearLinux": {"Clear Linux Mix", "Clear Linux OS"},
	"Darwin":     {"MacOSX"},
	"Debian": {
		"Cumulus Linux", "Deepin", "Devuan", "Kali", "KDE neon", "Linux Mint", "Linux Mint Debian Edition", "Neon",
		"OSMC", "Pardus GNU/Linux", "Parrot", "Pop!_OS", "Raspbian", "SteamOS", "Ubuntu", "Univention Corporate Server",
		"Uos",
	},
	"Gentoo":   {"Funtoo"},
	"Mandrake": {"Mandriva"},
	"RedHat": {
		"Alibaba", "AlmaLinux", "Amazon", "Amzn", "Ascendos", "CentOS", "CloudLinux", "EulerOS", "EuroLinux", "Fedora",
		"Kylin Linux Advanced Server", "MIRACLE", "OEL", "openEuler", "OracleLinux", "OVS", "PSBM", "RHEL", "Rocky",
		"Scientific", "SLC", "TencentOS", "Virtuozzo", "XenServer",
	},
	"Suse": {
		"ALP-Dolomite", "openSUSE", "openSUSE Leap", "openSUSE MicroOS", "openSUSE Tumbleweed", "SL-Micro", "SLED",
		"SLES", "SLES_SAP", "SuSE", "SUSE_LINUX",
	},
}

func familyOf(distribution string) string {
	for family, members := range families {
		if slices.Contains(members, distribution) {
			return family
		}
	}
	return distribution
}

// system is a distribution as the facts describe it.
type system struct {
	identity
	name, major, minor string
	// searched is the vendor's name, if its banner was known by that.
	searched string
	// sign is what it was known by, and text what that file holds.
	sign
	text string
}

// sign is a file by which a distribution is known.
type sign struct {
	variety, path string
	// holds is a pattern that the file must match.
	holds string
	// named is the distribution. If it is empty, refine gives one, or else it is the variety.
	named  string
	refine func(p *probe, s *system)
}

const (
	osReleasePath  = "/etc/os-release"
	lsbReleasePath = "/etc/lsb-release"
	// anything stands for a file that counts even when it is empty.
	anything = "^"
)

// signs is in the order of precedence, since derivatives keep the files and the words of their parents.
func signs() []sign {
	return slices.Concat([]sign{
		{variety: "Altlinux", path: "/etc/altlinux-release", refine: namedByBanner("ALT")},
		{variety: "OracleLinux", path: "/etc/oracle-release", refine: namedByBanner("Oracle Linux")},
		{variety: "Slackware", path: "/etc/slackware-version", holds: "Slackware", refine: slackware},
		{variety: "CentOS", path: "/etc/centos-release", holds: "CentOS Stream", refine: centOSStream},
		{variety: "CentOS", path: "/etc/centos-release", holds: "TencentOS Server", named: "TencentOS"},
		{variety: "RedHat", path: "/etc/redhat-release", refine: namedByBanner("Red Hat")},
		{variety: "VMwareESX", path: "/etc/vmware-release", holds: anything},
		{variety: "OpenWrt", path: "/etc/openwrt_release", holds: "OpenWrt", refine: distribSettings},
		{variety: "Amazon", path: osReleasePath, holds: "Amazon", refine: amazon},
		{variety: "Amazon", path: "/etc/system-release", holds: "Amazon", refine: oldAmazon},
		{variety: "Alpine", path: "/etc/alpine-release", refine: alpine},
		{variety: "Archlinux", path: "/etc/arch-release", holds: anything},
		{variety: "Archlinux", path: osReleasePath, holds: "Arch Linux"},
		{variety: "SUSE", path: osReleasePath, holds: "(?i)suse", refine: suse},
		{variety: "SUSE", path: "/etc/SuSE-release", holds: "(?i)suse", refine: oldSUSE},
	}, debianSigns(osReleasePath), debianSigns(lsbReleasePath), []sign{
		{variety: "Mandriva", path: lsbReleasePath, holds: "Mandriva", refine: distribSettings},
		{variety: "SMGL", path: "/etc/sourcemage-release", refine: namedByBanner("Source Mage GNU/Linux")},
		{variety: "ClearLinux", path: "/usr/lib/os-release", holds: `(?m)^NAME="Clear Linux`, refine: clearLinux},
		{variety: "Coreos", path: "/etc/coreos/update.conf", refine: coreOS},
		{variety: "Flatcar", path: osReleasePath, holds: `(?m)^ID="?flatcar`},
		{variety: "NA", path: osReleasePath, refine: namedByOSRelease},
	})
}

func debianSigns(path string) []sign {
	list := []sign{
		{holds: "Debian|Raspbian", refine: debian},
		{holds: "Ubuntu", named: "Ubuntu"},
		{holds: "SteamOS", named: "SteamOS"},
		{holds: "Kali", named: "Kali", refine: rolling},
		{holds: "Parrot", named: "Parrot", refine: rolling},
		{holds: "Devuan", named: "Devuan", refine: devuan},
		{holds: "Cumulus", named: "Cumulus Linux", refine: cumulus},
		{holds: "Mint", named: "Linux Mint"},
		{holds: "UOS|[Uu]os", named: "Uos"},
		{holds: "[Dd]eepin", named: "Deepin"},
		{holds: "LMDE", named: "Linux Mint Debian Edition"},
	}
	for i := range list {
		list[i].variety = "Debian"
		list[i].path = path
	}
	return list
}

func (p *probe) system() system {
	s := system{identity: p.identify()}
	s.name = cmp.Or(map[string]string{"amzn": "Amazon", "ol": "Oracle", "": "OtherLinux"}[s.id], capitalize(s.id))
	s.version = cmp.Or(s.version, unavailable)
	s.major = versionPart(s.version, 0)
	for _, sign := range signs() {
		text := p.read(sign.path)
		if text == "" && (sign.holds != anything || !p.exists(sign.path)) {
			continue
		}
		if !regexp.MustCompile(sign.holds).MatchString(text) || sign.variety == "Coreos" && s.id != "coreos" {
			continue
		}
		s.sign = sign
		s.text = text
		s.name = cmp.Or(sign.named, sign.variety)
		if sign.refine != nil {
			sign.refine(p, &s)
		}
		break
	}
	return s
}

func (p *probe) distribution() {
	var s system
	if runtime.GOOS == "darwin" && p.root == "" {
		s.name = "MacOSX"
		s.version = p.output("sw_vers", "-productVersion")
		s.major = versionPart(s.version, 0)
		s.codename = uname().release
	} else {
		s = p.system()
	}
	p.facts.Update(textMap("distribution", s.name, "os_family", familyOf(s.name), "distribution_release", s.codename,
		"distribution_version", s.version, "distribution_major_version", s.major))
	if s.minor != "" {
		p.set("distribution_minor_version", s.minor)
	}
	if s.path == "" {
		return
	}
	p.set("distribution_file_path", s.path)
	p.set("distribution_file_variety", s.variety)
	if s.holds != anything {
		p.facts.Set("distribution_file_parsed", value.Bool(true))
	}
	if s.searched != "" {
		p.set("distribution_file_search_string", s.searched)
	}
}

func capitalize(word string) string {
	if word == "" {
		return ""
	}
	return strings.ToUpper(word[:1]) + word[1:]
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
		release := p.osRelease()
		lsb = textMap("id", capitalize(release["ID"]), "description", release["PRETTY_NAME"],
			"release", cmp.Or(release["VERSION_ID"], "n/a"), "codename", cmp.Or(codenameOf(release), "n/a"))
	}
	if lsb.Len() > 0 {
		lsb.Set("major_release", value.Text(versionPart(lsb.Text("release"), 0)))
	}
	p.facts.Set("lsb", lsb)
}
