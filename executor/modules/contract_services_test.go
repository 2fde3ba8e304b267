package modules_test

import (
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

const (
	initScript = `printf '#!/bin/sh\n### BEGIN INIT INFO\n# Provides: own\n# Default-Start: 2 3\n# Default-Stop: 0\n### END INIT INFO
case $1 in start) echo "$*" >/opt/up;; stop) rm /opt/up;; status) test -e /opt/up && echo running || exit 3;; esac\n' >/etc/init.d/own; chmod +x /etc/init.d/own; `
	unitFile     = `printf '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n' >/usr/lib/systemd/system/own.service; `
	indirectUnit = `printf '[Service]\nExecStart=/bin/true\n[Install]\nAlso=own.service\n' >/usr/lib/systemd/system/front.service; `
)

// A throwaway root has no running systemd, so this one keeps the state of a unit in a file.
var bootedSystemd = "mkdir -p /run/systemd/system\n" + standIn("systemctl", `case $1 in
show) echo LoadState=loaded; test -e /opt/up && echo ActiveState=active || echo ActiveState=inactive;;
start | reload) echo $1 >/opt/up;;
stop) rm /opt/up;;
daemon-reload) ;;
*) exit 9;; esac`)

// other is an alias of own.service, which runs. The answers are those of systemd 252.
var aliasedUnit = "mkdir -p /run/systemd/system\n" + standIn("systemctl", `case $* in
"show other") printf 'Id=own.service\nLoadState=loaded\nActiveState=active\n';;
"show --property=ActiveState -- other.service") echo ActiveState=active;;
list-unit-files*) echo other.service alias -;;
"is-enabled --full other") echo alias;;
"is-enabled --full own.service") test -e /opt/on && echo enabled || echo disabled;;
"enable own.service") touch /opt/on;;
*) exit 1;; esac`)

var serviceCases = []contractCase{
	{
		name:    "start",
		root:    "update-rc.d",
		given:   initScript,
		task:    `sysvinit "name": "own", "state": "started", "enabled": true, "args": "'a b'"`,
		changes: "enable own; start own",
		returns: `"status.enabled.changed": true, "status.started.changed": true, "status.started.rc": 0`,
		then:    `holds /opt/up 'start a b\n'; test -L /etc/rc2.d/S01own`,
	},
	{
		name:    "stop a script",
		root:    "update-rc.d",
		given:   initScript + "touch /opt/up; update-rc.d own defaults",
		task:    `service "name": "own", "use": "sysvinit", "state": "stopped", "enabled": false`,
		changes: "disable own; stop own",
		returns: `"state": "stopped", "enabled": false`,
		then:    "test ! -e /opt/up",
	},
	{
		name:         "restart",
		root:         "sh",
		given:        initScript + "touch /opt/up",
		task:         `sysvinit "name": "own", "state": "restarted", "sleep": 0`,
		changes:      "restart own",
		changesAgain: "a restart always acts",
	},
	{name: "enable", root: "systemctl", given: unitFile, task: `systemd_service "name": "own", "enabled": true`,
		changes: "enable own", then: "test -L /etc/systemd/system/multi-user.target.wants/own.service"},
	{
		name:    "mask",
		root:    "systemctl",
		given:   unitFile,
		task:    `service "name": "own", "use": "systemd", "masked": true`,
		changes: "mask own",
		then:    "test /etc/systemd/system/own.service -ef /dev/null",
	},
	{
		name:    "unmask and disable",
		root:    "systemctl",
		given:   unitFile + "systemctl enable own; systemctl mask own",
		task:    `systemd_service "name": "own", "masked": false, "enabled": false`,
		changes: "unmask own; disable own",
		then:    "test ! -L /etc/systemd/system/multi-user.target.wants/own.service",
	},
	{
		name:    "enable through another unit",
		root:    "systemctl",
		given:   unitFile + indirectUnit,
		task:    `systemd_service "name": "front", "enabled": true`,
		changes: "enable front",
		then:    "test -L /etc/systemd/system/multi-user.target.wants/own.service",
	},
	{
		name:    "disable through another unit",
		root:    "systemctl",
		given:   unitFile + indirectUnit + "systemctl enable front",
		task:    `systemd_service "name": "front", "enabled": false`,
		changes: "disable front",
		then:    "test ! -L /etc/systemd/system/multi-user.target.wants/own.service",
	},
	{
		name:    "enable by an alias",
		root:    "sh",
		given:   aliasedUnit,
		task:    `systemd_service "name": "other", "enabled": true`,
		changes: "enable own.service",
	},
	{
		name:    "start a unit",
		root:    "sh",
		given:   bootedSystemd,
		task:    `service "name": "own", "state": "started", "daemon_reload": true`,
		changes: "start own",
		returns: `"status.ActiveState": "inactive"`,
	},
	{
		name:    "stop",
		root:    "sh",
		given:   bootedSystemd + "touch /opt/up",
		task:    `systemd_service "unit": "own", "state": "stopped"`,
		changes: "stop own",
	},
	{name: "scripts", root: "service", given: "rm /etc/init.d/*; " + initScript, task: `service_facts `},

	{
		name:    "job",
		root:    "crontab",
		given:   `echo '1 1 * * * other' | crontab -u nobody -`,
		task:    `cron "name": "own", "user": "nobody", "hour": 3, "job": "true"`,
		changes: "change the cron table of nobody",
		returns: `"jobs": ["own"]`,
		then:    `crontab -u nobody -l >t; holds t '1 1 * * * other\n#Ansible: own\n* 3 * * * true\n'`,
	},
	{
		name: "under a header",
		root: "sh",
		// So do the crontab programs of SUSE and the BSDs.
		given: "touch /opt/table\n" + standIn("crontab", `test $1 = -l && exec cat /opt/table
printf '# DO NOT EDIT THIS FILE - edit the master and reinstall.\n# (- installed on today)\n# (Cron version 4)\n' >/opt/table
cat >>/opt/table`) + "echo A=1 | crontab -",
		task:    `cron "name": "B", "env": true, "value": "2"`,
		changes: "change the cron table of root",
		then:    `tail -n +4 /opt/table >t; holds t 'B="2"\nA=1\n'`,
	},
	{
		name:    "disabled in a file",
		given:   `printf '#Ansible: own\r\n* * * * * root a\r\n' >f`,
		task:    `cron "name": "own", "user": "root", "cron_file": "@/f", "job": "b", "minute": 5, "disabled": true`,
		changes: "change the content of @/f",
		then:    `holds f '#Ansible: own\n#5 * * * * root b\n'`,
	},
	{
		name:    "variable",
		given:   `printf 'A=1\nC=3\n' >f`,
		task:    `cron "name": "B", "env": true, "value": "2", "insertafter": "A", "cron_file": "@/f"`,
		changes: "change the content of @/f",
		returns: `"envs": ["A", "B", "C"]`,
		then:    `holds f 'A=1\nB="2"\nC=3\n'`,
	},
	{
		name:    "the last job",
		given:   `printf '#Ansible: own\n* * * * * root a\n' >f`,
		task:    `cron "name": "own", "cron_file": "@/f", "state": "absent"`,
		changes: "remove file @/f",
	},
}

func TestAnAliasHasTheStateOfItsUnit(t *testing.T) {
	if movedToRoot(t, "sh") {
		return
	}
	s := newSandbox(t, aliasedUnit+standIn("service", ""))
	services := value.MapFromProto(s.run(`service_facts `).GetFacts()).Map("services")
	s.wantValues(services.Map("other.service"), `"state": "active", "status": "alias"`)
}

func TestServiceFactsAskChkconfig(t *testing.T) {
	if movedToRoot(t, "sh") {
		return
	}
	s := newSandbox(t, initScript+"touch /opt/up\n"+standIn("service", "echo Configured devices: lo eth0 eth1")+
		standIn("chkconfig", `printf 'own  \t0:off\t1:off\t2:on\t3:on\t4:on\t5:on\t6:off\n\nxinetd based services:\n\techo:\toff\n'`))
	s.wantValues(value.MapFromProto(s.run(`service_facts `).GetFacts()),
		`"services": {"own": {"name": "own", "state": "running", "status": "enabled", "source": "sysv"}}`)
}
