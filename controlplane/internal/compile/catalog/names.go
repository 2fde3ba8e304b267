package catalog

import (
	"slices"

	"github.com/musterfleet/muster/proto/ansiblename"
)

// otherNames lists what else Ansible and its collections call a built-in module.
var otherNames = map[string][]string{
	"systemd_service": {"systemd"},
	"dnf":             {"yum", "dnf5"},
	"acl":             {"ansible.posix.acl"},
	"authorized_key":  {"ansible.posix.authorized_key"},
	"firewalld":       {"ansible.posix.firewalld"},
	"mount":           {"ansible.posix.mount"},
	"patch":           {"ansible.posix.patch"},
	"seboolean":       {"ansible.posix.seboolean"},
	"selinux":         {"ansible.posix.selinux"},
	"synchronize":     {"ansible.posix.synchronize"},
	"sysctl":          {"ansible.posix.sysctl"},
	"alternatives":    {"community.general.alternatives"},
	"apk":             {"community.general.apk"},
	"dpkg_divert":     {"community.general.dpkg_divert"},
	"ini_file":        {"community.general.ini_file"},
	"locale_gen":      {"community.general.locale_gen"},
	"modprobe":        {"community.general.modprobe"},
	"pam_limits":      {"community.general.pam_limits"},
	"sefcontext":      {"community.general.sefcontext"},
	"timezone":        {"community.general.timezone"},
	"ufw":             {"community.general.ufw"},
	"zypper":          {"community.general.zypper"},
	"openssh_keypair": {"community.crypto.openssh_keypair"},
}

// OtherNames lists the names that a built-in module has beside its own.
func OtherNames(name string) []string { return slices.Clone(otherNames[name]) }

// OwnName returns the name under which muster lists what a task calls name.
func OwnName(name string) string {
	name = ansiblename.Short(name)
	for own, others := range otherNames {
		if slices.Contains(others, name) {
			return own
		}
	}
	return name
}
