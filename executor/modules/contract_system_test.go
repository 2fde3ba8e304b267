package modules_test

import (
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

// No test may load a module into the real kernel.
var modprobeStandIn = "mkdir -p /etc/modprobe.d /etc/modules-load.d\n" + standIn("modprobe",
	`mkdir -p /sys/module/own_net; echo "$*" >/sys/module/own_net/asked`)

var systemCases = []contractCase{
	{
		name:    "rename",
		root:    "hostname",
		given:   "echo old >/etc/hostname",
		task:    `hostname "name": "own.test"`,
		changes: "change the host name to own.test; change the content of /etc/hostname",
		then:    "test $(hostname) = own.test",
	},
	{
		name:    "zone",
		root:    "sh",
		given:   "echo UTC >/etc/timezone",
		task:    `timezone "name": "Asia/Tokyo"`,
		changes: "set the time zone to Asia/Tokyo; change the content of /etc/timezone",
		then:    "test $(date +%Z) = JST",
	},
	{
		name:    "generate",
		root:    "locale-gen",
		given:   "echo '# nb_NO ISO-8859-1' >/etc/locale.gen",
		task:    `locale_gen "name": "nb_NO"`,
		changes: "change the content of /etc/locale.gen; generate locales",
		then:    `holds /etc/locale.gen 'nb_NO ISO-8859-1\n'`,
	},
	{
		name:    "load",
		root:    "sysctl",
		given:   `sysctl -qw net.ipv4.ip_forward=0; printf '# c\nnet.ipv4.ip_forward = 0\n' >f`,
		task:    `sysctl "name": "net.ipv4.ip_forward", "value": true, "sysctl_file": "@/f"`,
		changes: "change the content of @/f; load @/f",
		then:    `holds f '# c\nnet.ipv4.ip_forward=1\n'; grep 1 /proc/sys/net/ipv4/ip_forward`,
	},
	{
		name:    "drifted",
		root:    "sysctl",
		given:   "sysctl -qw net.ipv4.ip_forward=0; echo net.ipv4.ip_forward = 1 >f",
		task:    `sysctl "name": "net.ipv4.ip_forward", "value": 1, "sysctl_file": "@/f", "sysctl_set": true`,
		changes: "set net.ipv4.ip_forward to 1",
	},
	{
		name:    "persistent",
		root:    "sh",
		given:   modprobeStandIn + "echo options own-net a=0 >/etc/modprobe.d/old.conf",
		task:    `modprobe "name": "own-net", "params": "a=1", "persistent": "present"`,
		changes: "load module own-net; create file /etc/modules-load.d/own-net.conf; change the content of /etc/modprobe.d/old.conf; create file /etc/modprobe.d/own-net.conf",
		then:    `holds /sys/module/own_net/asked 'own-net a=1\n'; holds /etc/modprobe.d/own-net.conf 'options own-net a=1\n'`,
	},
	{
		name:    "mounted",
		root:    "mount",
		given:   "echo '# c' >/etc/fstab",
		task:    `mount "path": "/mnt/a b", "src": "own", "fstype": "tmpfs", "opts": "size=1m", "state": "mounted"`,
		changes: "change the content of /etc/fstab; mount /mnt/a b",
		then:    `holds /etc/fstab '# c\nown /mnt/a\\040b tmpfs size=1m 0 0\n'; mountpoint '/mnt/a b'`,
	},
	{
		name:    "absent",
		root:    "mount",
		given:   "echo own /mnt/a tmpfs defaults >/etc/fstab; mkdir /mnt/a; mount /mnt/a",
		task:    `mount "path": "/mnt/a", "state": "absent"`,
		changes: "change the content of /etc/fstab; unmount /mnt/a; remove directory /mnt/a",
	},
	{
		name:    "select",
		root:    "update-alternatives",
		given:   "update-alternatives --quiet --install /opt/own own /bin/false 90",
		task:    `alternatives "name": "own", "path": "/bin/true", "subcommands": [{"name": "own2", "link": "/opt/own2", "path": "/bin/sh"}]`,
		changes: "install /bin/true for own; select /bin/true for own",
		then:    "/opt/own; test -x /opt/own2",
	},
	{
		name:    "rule",
		root:    "iptables",
		task:    `iptables "chain": "OWN", "chain_management": true, "protocol": "tcp", "source": "!127.0.0.1", "destination_port": 22, "ctstate": "NEW", "jump": "DROP"`,
		changes: "run iptables -N OWN; run iptables -A OWN -p tcp '!' -s 127.0.0.1 --destination-port 22 -m conntrack --ctstate NEW -j DROP",
		then:    "iptables -S OWN | grep 'dport 22'",
	},
	{
		name:    "delete",
		root:    "iptables",
		given:   "iptables -A INPUT -i lo -j ACCEPT",
		task:    `iptables "chain": "INPUT", "in_interface": "lo", "jump": "ACCEPT", "state": "absent"`,
		changes: "run iptables -D INPUT -i lo -j ACCEPT",
	},
	{
		name:    "policy",
		root:    "iptables",
		task:    `iptables "chain": "FORWARD", "policy": "DROP"`,
		changes: "run iptables -P FORWARD DROP",
	},
}

func (s *sandbox) wantRefusal(task, message string) {
	s.Helper()
	if result := s.try(task); !result.GetFailed() || !strings.Contains(result.values.Text("msg"), message) {
		s.Errorf("%s said %q, want a failure with %q", task, result.values.Text("msg"), message)
	}
}

func TestSystemModulesRefuseBadInput(t *testing.T) {
	if movedToRoot(t, "apt-get useradd") {
		return
	}
	s := newSandbox(t, debLists+someUser+"ln -s /etc /home/own/.ssh; chown -h own /home/own/.ssh")
	before := s.snapshot()
	for task, message := range map[string]string{
		`apt "name": "--purge"`:                                                   "invalid package spec",
		`apt "name": "lib-"`:                                                      "invalid package spec",
		`apt "name": "li."`:                                                       "No package matching 'li.' is available",
		`apt "name": "app>=3"`:                                                    "no available installation candidate",
		`package "name": "app", "enablerepo": "x"`:                                `apt has no argument "enablerepo"`,
		`apt_repository "repo": "deb a b\ndeb c d"`:                               "invalid repository string",
		`apt_key "id": "00000000", "file": "` + debianKey + `"`:                   "not 00000000",
		`apt_key "file": "/etc/passwd"`:                                           "not an OpenPGP public key",
		`dnf "name": "--nogpgcheck"`:                                              "must not start with a dash",
		`service "name": "../../bin/true", "use": "sysvinit", "state": "started"`: "without a slash",
		`service "name": "no-such", "use": "sysvinit", "state": "started"`:        "Could not find the requested service no-such",
		`cron "name": "a", "job": "b\n* * * * * c"`:                               "line break",
		`user "name": "-r"`:                                                       "must not start with a dash",
		`user "name": "own", "password": "x\nroot:y"`:                             "must be a hash",
		`user "name": "new", "groups": "no-such"`:                                 "Group no-such does not exist",
		`authorized_key "user": "own", "key": "ssh-rsa AAAA"`:                     "does not own",
		`authorized_key "user": "own", "key": "nonsense"`:                         "invalid key specified",
		`timezone "name": "../../../etc/passwd"`:                                  "is not available",
		`hostname "name": "a b"`:                                                  "not a host name",
	} {
		s.wantRefusal(task, message)
		s.wantUntouched(before, task)
	}
}

func TestFailedChangesAreUndone(t *testing.T) {
	if movedToRoot(t, "apt-get mount") {
		return
	}
	s := newSandbox(t, debs+"echo '# c' >/etc/fstab")
	s.wantRefusal(`apt_repository "repo": "deb copy:/no-such ./", "update_cache_retries": 1`,
		"Failed to update apt cache")
	s.wantRefusal(`mount "path": "/mnt/a", "src": "own", "fstype": "tmpfs", "opts": "no-such", "state": "mounted"`,
		"mount failed")
	s.want("ls /etc/apt/sources.list.d; cat /etc/fstab", "# c")
}

func TestSystemModulesGiveFacts(t *testing.T) {
	if movedToRoot(t, "apt-get service useradd") {
		return
	}
	s := newSandbox(t, oldApp+someUser+"rm /etc/init.d/*; "+initScript+"touch /opt/up")
	for task, facts := range map[string]string{
		`package_facts `: `"packages.app.0.version": "1", "packages.lib.0.source": "apt"`,
		`service_facts `: `"services.own": {"name": "own", "state": "running", "source": "sysv"}`,
		`getent "database": "passwd", "key": "own"`:                       `"getent_passwd.own.1": "4321"`,
		`getent "database": "group", "key": "no-such", "fail_key": false`: `"getent_group": {"no-such": null}`,
	} {
		s.wantValues(value.MapFromProto(s.run(task).GetFacts()), facts)
	}
}
