package facts

import (
	"runtime"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// packageManager goes by the family first: other systems' managers are often installed as tools.
func (p *probe) packageManager() {
	family := p.packagingFamily()
	name := "unknown"
	if family == "RedHat" && p.exists("/run/ostree-booted") {
		p.set("pkg_mgr", "atomic_container")
		return
	}
	for _, manager := range [...]struct{ name, path, family string }{
		{"apt", "/usr/bin/apt-get", "Debian"}, {"dnf", "/usr/bin/dnf", "RedHat"},
		{"dnf", "/usr/bin/microdnf", "RedHat"},
		{"yum", "/usr/bin/yum", "RedHat"}, {"zypper", "/usr/bin/zypper", "Suse"}, {"apk", "/sbin/apk", "Alpine"},
		{"pacman", "/usr/bin/pacman", "Archlinux"}, {"portage", "/usr/bin/emerge", "Gentoo"},
		{"urpmi", "/usr/sbin/urpmi", "Mandrake"}, {"swupd", "/usr/bin/swupd", "ClearLinux"},
		{"sorcery", "/usr/sbin/sorcery", "SMGL"}, {"apt_rpm", "/usr/bin/apt-get", "Altlinux"},
		{"xbps", "/usr/bin/xbps-install", ""},
		{"opkg", "/bin/opkg", ""}, {"homebrew", "/opt/homebrew/bin/brew", ""}, {"homebrew", "/usr/local/bin/brew", ""},
		{"macports", "/opt/local/bin/port", ""},
	} {
		if (name == "unknown" || manager.family == family) && p.exists(manager.path) {
			name = manager.name
			if p.linkName(manager.path) == "dnf5" {
				name = "dnf5"
			}
			if manager.family == family {
				break
			}
		}
	}
	p.set("pkg_mgr", name)
}

// packagingFamily is os_family, but counts a derivative that has a family of its own with what it is like.
func (p *probe) packagingFamily() string {
	release := p.osRelease()
	likes := map[string]string{
		"debian": "Debian", "ubuntu": "Debian", "rhel": "RedHat", "fedora": "RedHat", "suse": "Suse", "arch": "Archlinux",
	}
	for id := range strings.FieldsSeq(release["ID"] + " " + release["ID_LIKE"]) {
		if family, known := likes[id]; known {
			return family
		}
	}
	return familyOf(p.system().name)
}

func (p *probe) serviceManager() { p.set("service_mgr", p.initSystem()) }

func (p *probe) initSystem() string {
	// A first process called init, or a shell in a container, says nothing about the services.
	switch first := p.read("/proc/1/comm"); {
	case first == "openrc-init":
		return "openrc"
	case first != "" && first != "init" && !strings.HasSuffix(first, "sh"):
		return first
	case runtime.GOOS == "darwin":
		return "launchd"
	case p.exists("/run/systemd/system"):
		return "systemd"
	case p.exists("/sbin/initctl") && p.exists("/etc/init"):
		return "upstart"
	case p.exists("/sbin/openrc"):
		return "openrc"
	case p.linkName("/sbin/init") == "systemd":
		return "systemd"
	case p.exists("/etc/init.d"):
		return "sysvinit"
	}
	return "service"
}

func (p *probe) systemd() {
	if !p.exists("/run/systemd/system") {
		return
	}
	heading, features, _ := strings.Cut(p.output("systemctl", "--version"), "\n")
	if version, found := strings.CutPrefix(heading, "systemd "); found {
		p.facts.Set("systemd", textMap("features", features).Set("version", number(version)))
	}
}

func (p *probe) selinux() {
	p.facts.Set("selinux_python_present", value.Bool(true)) // Roles test it before they trust the status.
	enforce := p.read("/sys/fs/selinux/enforce")
	if enforce == "" {
		p.facts.Set("selinux", textMap("status", "disabled"))
		return
	}
	config := settings(p.read("/etc/selinux/config"), "=")
	mode := "permissive"
	if enforce == "1" {
		mode = "enforcing"
	}
	p.facts.Set(
		"selinux",
		textMap("status", "enabled", "mode", mode, "config_mode", config["SELINUX"], "type", config["SELINUXTYPE"]).
			Set("policyvers", number(p.read("/sys/fs/selinux/policyvers"))),
	)
}

func (p *probe) apparmor() {
	status := "disabled"
	if p.exists("/sys/kernel/security/apparmor") {
		status = "enabled"
	}
	p.facts.Set("apparmor", textMap("status", status))
}

func (p *probe) fips() {
	p.facts.Set("fips", value.Bool(p.read("/proc/sys/crypto/fips_enabled") == "1"))
}

// PackageManager returns the fact pkg_mgr.
func PackageManager() string {
	p := &probe{facts: &value.Map{}}
	p.packageManager()
	return p.facts.Text("pkg_mgr")
}

// ServiceManager returns the fact service_mgr.
func ServiceManager() string { return (&probe{}).initSystem() }

// Codename returns the name of the distribution's release, or "".
func Codename() string {
	return codenameOf((&probe{}).osRelease())
}
