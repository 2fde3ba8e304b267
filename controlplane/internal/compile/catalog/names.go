package catalog

import (
	"slices"

	"github.com/musterfleet/muster/proto/ansiblename"
)

// otherNames lists what else Ansible and its collections call a built-in module.
var otherNames = map[string][]string{
	"systemd_service": {"systemd"},
	"dnf":             {"yum", "dnf5"},
	"authorized_key":  {"ansible.posix.authorized_key"},
	"mount":           {"ansible.posix.mount"},
	"synchronize":     {"ansible.posix.synchronize"},
	"sysctl":          {"ansible.posix.sysctl"},
	"alternatives":    {"community.general.alternatives"},
	"apk":             {"community.general.apk"},
	"ini_file":        {"community.general.ini_file"},
	"locale_gen":      {"community.general.locale_gen"},
	"modprobe":        {"community.general.modprobe"},
	"timezone":        {"community.general.timezone"},
	"zypper":          {"community.general.zypper"},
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
