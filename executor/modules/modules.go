// Package modules lists the modules that are built into the executor.
package modules

import (
	"slices"

	"github.com/musterfleet/muster/executor/modules/accounts"
	"github.com/musterfleet/muster/executor/modules/acl"
	"github.com/musterfleet/muster/executor/modules/archives"
	"github.com/musterfleet/muster/executor/modules/bridge"
	"github.com/musterfleet/muster/executor/modules/commands"
	"github.com/musterfleet/muster/executor/modules/facts"
	"github.com/musterfleet/muster/executor/modules/files"
	"github.com/musterfleet/muster/executor/modules/firewalls"
	"github.com/musterfleet/muster/executor/modules/net"
	"github.com/musterfleet/muster/executor/modules/packages"
	"github.com/musterfleet/muster/executor/modules/patch"
	"github.com/musterfleet/muster/executor/modules/selinux"
	"github.com/musterfleet/muster/executor/modules/services"
	"github.com/musterfleet/muster/executor/modules/sshkeys"
	"github.com/musterfleet/muster/executor/modules/system"
	"github.com/musterfleet/muster/proto/module"
)

// observable names the modules that [module.Observable] holds for.
var observable = []string{
	"acl", "alternatives", "apt", "apt_key", "apt_repository", "authorized_key", "blockinfile", "command", "copy", "cron",
	"deb822_repository", "debconf", "dpkg_divert", "dpkg_selections", "file", "find", "firewalld", "group", "ini_file",
	"iptables", "known_hosts", "lineinfile", "locale_gen", "modprobe", "mount", "package", "pam_limits", "ping", "replace",
	"seboolean", "sefcontext", "service", "shell", "slurp", "stat", "sysctl", "systemd_service", "timezone", "user",
	"yum_repository",
}

// All returns every built-in module.
func All() []module.Module {
	families := slices.Concat(
		accounts.All(), firewalls.All(), packages.All(), selinux.All(), services.All(), system.All(),
	)
	all := slices.Concat(families, []module.Module{
		acl.Module(),
		archives.Unarchive(),
		bridge.Module(),
		commands.Command(),
		commands.Raw(),
		commands.Script(),
		commands.Shell(),
		facts.Setup(),
		files.Assemble(),
		files.BlockInFile(),
		files.Copy(),
		files.Fetch(),
		files.File(),
		files.Find(),
		files.IniFile(),
		files.LineInFile(),
		files.Replace(),
		files.Slurp(),
		files.Stat(),
		files.Tempfile(),
		net.GetURL(),
		net.Git(),
		net.URI(),
		net.WaitFor(),
		patch.Module(),
		ping(),
		sshkeys.Keypair(),
	})
	for i, m := range all {
		if slices.Contains(observable, m.Name) {
			all[i] = module.Observable(m)
		}
	}
	return all
}
