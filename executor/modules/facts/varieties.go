package facts

import (
	"cmp"
	"regexp"
	"strings"
)

// This file holds what single distributions say in ways of their own. The results are Ansible's, oddities included,
// because playbooks compare with them.

func (s *system) setting(name string) string { return settings(s.text, "=")[name] }

// find returns what the pattern's group matches in the file, or "".
func (s *system) find(pattern string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(s.text); match != nil {
		return match[1]
	}
	return ""
}

// namedByBanner tells a vendor's own system from the rebuilds, which start the same file with their names.
func namedByBanner(vendor string) func(*probe, *system) {
	return func(_ *probe, s *system) {
		if strings.Contains(s.text, vendor) {
			s.searched = vendor
		} else {
			s.name = strings.Fields(s.text)[0]
		}
	}
}

func slackware(_ *probe, s *system) { s.version = cmp.Or(s.find(`(\w+\.\w+\+?)`), s.version) }

func alpine(_ *probe, s *system) { s.version = s.text }

func namedByOSRelease(_ *probe, s *system) {
	s.name = cmp.Or(s.setting("NAME"), s.name)
	if s.version == unavailable {
		s.version = cmp.Or(s.setting("VERSION"), s.version)
	}
}

func distribSettings(_ *probe, s *system) {
	s.version = cmp.Or(s.find(`DISTRIB_RELEASE="(.+)"`), s.version)
	s.codename = cmp.Or(s.find(`DISTRIB_CODENAME="(.+)"`), s.codename)
}

func centOSStream(_ *probe, s *system) { s.codename = "Stream" }

func amazon(_ *probe, s *system) { s.minor = cmp.Or(versionPart(s.version, 1), unavailable) }

func oldAmazon(_ *probe, s *system) { s.version = cmp.Or(s.find(`\s(\d+)(?:\s|$)`), unavailable) }

func suse(p *probe, s *system) {
	s.name = cmp.Or(s.setting("NAME"), s.name)
	if version := s.find(`(?m)^VERSION_ID="?(\d+\.?\d*)`); version != "" {
		s.version = version
		switch text := strings.ToLower(s.text); {
		case strings.Contains(text, "open"):
			s.codename = versionPart(version, 1)
		case strings.Contains(text, "enterprise"):
			s.codename = cmp.Or(versionPart(version, 1), "0")
		}
	}
	suseProduct(p, s)
}

func oldSUSE(p *probe, s *system) {
	switch text := strings.ToLower(s.text); {
	case strings.Contains(text, "open"):
		s.name = strings.Fields(s.text)[0]
		s.codename = cmp.Or(s.setting("CODENAME"), s.codename)
	case strings.Contains(text, "enterprise"):
		s.name = cmp.Or(map[string]string{"Server": "SLES", "Desktop": "SLED"}[s.find("(Server|Desktop)")], s.name)
		if level := s.setting("PATCHLEVEL"); level != "" {
			s.codename = level
			s.version += "." + level
		}
	}
	suseProduct(p, s)
}

func suseProduct(p *probe, s *system) {
	switch cmp.Or(s.setting("VARIANT_ID"), p.linkName("/etc/products.d/baseproduct")) {
	case "server-sap", "sles-sap", "SLES_SAP.prod":
		s.name = "SLES_SAP"
	case "transactional", "SL-Micro.prod":
		s.name = "SL-Micro"
	}
}

var pointRelease = regexp.MustCompile(`\d+\.(\d+)`)

func debian(p *probe, s *system) {
	s.codename = cmp.Or(s.find(`PRETTY_NAME=.* \((.+?)\)`), s.codename)
	if match := pointRelease.FindStringSubmatch(p.read("/etc/debian_version")); match != nil {
		s.minor = match[1]
	}
}

func rolling(_ *probe, s *system) { s.codename = cmp.Or(s.setting("DISTRIB_RELEASE"), s.codename) }

func devuan(_ *probe, s *system) {
	if words := strings.Fields(s.setting("PRETTY_NAME")); len(words) > 1 {
		s.codename = strings.Trim(words[len(words)-1], "()")
	}
	s.major = cmp.Or(s.setting("VERSION_ID"), s.major)
}

func cumulus(_ *probe, s *system) { s.codename = cmp.Or(s.setting("VERSION"), s.codename) }

func clearLinux(_ *probe, s *system) {
	s.name = s.setting("NAME")
	s.codename = s.setting("ID")
}

func coreOS(_ *probe, s *system) { s.codename = cmp.Or(s.setting("GROUP"), s.codename) }
