package facts

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// identity is what a distribution says of itself, whichever it is.
type identity struct {
	id, version string
	// codename may be empty on purpose, as Fedora's is, and so is "NA" when there is none.
	codename string
}

// osRelease returns the settings of os-release.
func (p *probe) osRelease() map[string]string {
	return settings(cmp.Or(p.read("/etc/os-release"), p.read("/usr/lib/os-release")), "=")
}

// identify asks os-release, then lsb_release, then the first file like /etc/redhat-release.
func (p *probe) identify() identity {
	release := p.osRelease()
	banner := sync.OnceValue(p.banner)
	lsb := sync.OnceValue(p.askLSB) // It is slow, and seldom needed.
	found := identity{id: release["ID"], version: release["VERSION_ID"]}
	if found.id == "" {
		found.id = cmp.Or(lsb()["Distributor ID"], banner().id)
	}
	found.id = strings.ReplaceAll(strings.ToLower(found.id), " ", "_")

	versions := []string{found.version}
	if found.version == "" {
		versions = append(versions, lsb()["Release"])
	}
	wantsDetail := found.id == "debian" || found.id == "centos"
	if found.version == "" || wantsDetail {
		versions = append(versions, banner().version, parseBanner(release["PRETTY_NAME"]).version)
	}
	if found.id == "debian" || slices.Contains(strings.Fields(release["ID_LIKE"]), "debian") {
		versions = append(versions, p.read("/etc/debian_version"))
	}
	found.version = cmp.Or(versions...)
	for _, version := range versions {
		if wantsDetail && strings.Count(version, ".") > strings.Count(found.version, ".") {
			found.version = version
		}
	}
	if parts := strings.Split(found.version, "."); found.id == "centos" && len(parts) > 2 {
		found.version = parts[0] + "." + parts[1]
	}

	codename, stated := statedCodename(release)
	if !stated && found.id == "ubuntu" {
		codename = lsb()["Codename"]
	}
	if !stated && codename == "" {
		codename = nicknameIn(release["VERSION"])
	}
	if !stated && codename == "" {
		codename = cmp.Or(lsb()["Codename"], banner().codename, unavailable)
	}
	found.codename = codename
	return found
}

func statedCodename(release map[string]string) (codename string, stated bool) {
	codename, stated = release["VERSION_CODENAME"]
	if !stated {
		codename, stated = release["UBUNTU_CODENAME"]
	}
	return codename, stated
}

func codenameOf(release map[string]string) string {
	return cmp.Or(release["VERSION_CODENAME"], release["UBUNTU_CODENAME"], nicknameIn(release["VERSION"]))
}

var nickname = regexp.MustCompile(`\((\D+)\)|,\s*(\D+)`)

// nicknameIn finds the words in "9.4 (Blue Onyx)" and "14.04 LTS, Trusty Tahr".
func nicknameIn(version string) string {
	found := nickname.FindStringSubmatch(version)
	if found == nil {
		return ""
	}
	return found[1] + found[2]
}

func (p *probe) askLSB() map[string]string {
	const program = "/usr/bin/lsb_release"
	if p.node == nil || !p.exists(program) {
		return nil
	}
	return settings(p.output(p.root+program, "-a"), ":")
}

var (
	bannerName = regexp.MustCompile(`^(\w+)[-_](?:release|version)$`)
	// bannerVersion takes the last word that starts with a digit.
	bannerVersion = regexp.MustCompile(`^.*[^\d.+a-z-](\d[\d.+a-z-]*)(?: LTS)?`)
	// otherBanners are named like a distribution's banner, but are not one.
	otherBanners = []string{"debian", "lsb", "oem", "os", "system", "plesk", "iredmail", "board", "ec2"}
)

func (p *probe) banner() identity {
	for _, name := range p.list("/etc") {
		match := bannerName.FindStringSubmatch(name)
		if match == nil || slices.Contains(otherBanners, match[1]) {
			continue
		}
		if line, _, _ := strings.Cut(p.read("/etc/"+name), "\n"); line != "" {
			found := parseBanner(line)
			found.id = match[1]
			return found
		}
	}
	return identity{}
}

// parseBanner reads a line like "CentOS Linux release 7.9.2009 (Core)".
func parseBanner(line string) identity {
	line, rest, _ := strings.Cut(line, "(")
	match := bannerVersion.FindStringSubmatch(line)
	if match == nil {
		return identity{}
	}
	found := identity{version: match[1]}
	if end := strings.LastIndex(rest, ")"); end >= 0 && strings.TrimSpace(line[len(match[0]):]) == "" {
		found.codename = rest[:end]
	}
	return found
}
