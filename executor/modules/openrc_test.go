package modules_test

import (
	"path/filepath"
	"testing"
)

// openRC unpacks the packages in the current directory, and makes the services db, and app, which needs it.
const openRC = `
for deb in *.deb; do dpkg-deb --fsys-tarfile $deb | tar -x --keep-directory-symlink -C /; done
rm -rf /etc/init.d/* /etc/runlevels/*/*
for name in db app; do
	printf '#!/sbin/openrc-run\ncommand=/bin/sleep\ncommand_args=600\ncommand_background=yes\npidfile=/run/%s.pid\n' $name >/etc/init.d/$name
	printf 'extra_started_commands=reload\nreload() { touch /run/reloaded; }\n' >>/etc/init.d/$name
	chmod +x /etc/init.d/$name
done
echo 'depend() { need db; }' >>/etc/init.d/app
echo 'rc_cgroup_mode=none' >/etc/rc.conf
mkdir -p /run/openrc; echo default >/run/openrc/softlevel; rc-status --all`

const (
	openRCReset = `for name in app db; do rc-service -q $name stop || rc-service -q $name zap; done >/dev/null 2>&1
rm -f /etc/runlevels/*/*; for name in $has; do rc-service -q $name start; done >/dev/null 2>&1`
	openRCList = `for name in app db; do rc-service $name status >/dev/null 2>&1 && echo $name; done
cd /etc/runlevels; find * -type l`
	// Debian starts daemons with dpkg's program, which leaves out the record by which OpenRC notices a crash.
	crashDB = `mkdir -p /run/openrc/daemons/db; printf 'exec=/bin/sleep\npidfile=/run/lost.pid\n' >/run/openrc/daemons/db/001
kill $(cat /run/db.pid); rm /run/db.pid; rc-service db status 2>&1 | grep -q crashed`
)

var openRCSituations = []situation{
	{name: "start", args: `"name": "app", "state": "started"`, want: "+app +db"},
	{name: "started", has: "db", args: `"name": "db", "state": "started"`, want: nothing},
	{name: "stop", has: "app", args: `"name": "db", "state": "stopped"`, want: "-app -db"},
	{name: "stopped", args: `"name": "db", "state": "stopped"`, want: nothing},
	{
		name: "restart brings dependents back", has: "app", given: "cp /run/app.pid /run/old", usual: true,
		args: `"name": "db", "state": "restarted"`, want: elsewhere, then: "! cmp -s /run/app.pid /run/old",
	},
	{name: "reload", has: "db", args: `"name": "db", "state": "reloaded"`, want: elsewhere, then: "rm /run/reloaded"},
	{
		name: "start after a crash", has: "db", given: crashDB, args: `"name": "db", "state": "started"`, want: "+db",
		usual: true,
	},
	{name: "enable", args: `"name": "db", "enabled": true`, want: "+default/db"},
	{name: "enable at boot", args: `"name": "db", "enabled": true, "runlevel": "boot"`, want: "+boot/db"},
	{
		name: "disable", given: "rc-update -q add db default", args: `"name": "db", "enabled": false`,
		want: "-default/db",
	},
}

func TestOpenRCSituations(t *testing.T) {
	debs, _ := filepath.Glob(filepath.Join(*toolsDirectory, "openrc*.deb"))
	need(t, debs != nil, "the .deb files of openrc, librc1 and libeinfo1 in the directory that MUSTER_TEST_TOOLS names")
	if movedWithSituations(t, "dpkg-deb") {
		return
	}
	s := newSandbox(t, "cd "+*toolsDirectory+openRC+"\nln -sf /sbin/openrc-init /sbin/init")
	manager{module: "service", python: "ansible.modules.service", reset: openRCReset, list: openRCList}.
		try(t, openRCSituations)

	s.sh("has=db\n" + openRCReset + "\nrc-update -q add db default")
	facts := manager{module: "service_facts", python: "ansible.modules.service_facts"}.ask(s, "", false)
	s.wantValues(facts.values, `"ansible_facts.services.db.state": "started", "ansible_facts.services.db.runlevels": ["default"],
		"ansible_facts.services.app.state": "stopped", "ansible_facts.services.app.runlevels": null`)
	if !*underAnsible {
		s.run(`service "name": "app", "enabled": true, "runlevels": ["boot", "default"]`)
		s.sh("test -L /etc/runlevels/boot/app -a -L /etc/runlevels/default/app")
	}
}
