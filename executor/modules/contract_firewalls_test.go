package modules_test

import "os"

// inGuest reports whether the tests of controlplane/e2e run this one, in a copy of their guest's files.
func inGuest() bool {
	_, err := os.Stat("/.guest")
	return err == nil
}

const (
	// freshUFW does not load ufw's kernel settings, since a network namespace does not hold them all.
	freshUFW = "cp /usr/share/ufw/user*.rules /usr/share/ufw/ufw.conf /etc/ufw; sed -i /^IPT_SYSCTL/d /etc/default/ufw\n"

	runningFirewalld = `sed -i s/^IPv6_rpfilter=.*/IPv6_rpfilter=no/ /etc/firewalld/firewalld.conf
mkdir /run/dbus; dbus-daemon --system; firewalld >/dev/null 2>&1
until firewall-cmd --state; do test $((tries+=1)) -lt 60; sleep 1; done
`
)

var firewallCases = []contractCase{
	{
		name:    "rule",
		root:    "ufw",
		given:   freshUFW,
		task:    `ufw "rule": "allow", "port": 22, "src": "2001:db8::/32", "comment": "for $us", "logging": "high"`,
		changes: `run ufw allow from 2001:db8::/32 to any port 22 comment 'for $us'; run ufw logging high`,
		returns: `"msg": "Status: inactive"`,
		then:    "grep 'tuple ### allow any 22 ' /etc/ufw/user6.rules; grep LOGLEVEL=high /etc/ufw/ufw.conf",
	},
	{
		name:    "default",
		root:    "ufw",
		given:   freshUFW,
		task:    `ufw "default": "reject", "direction": "outgoing"`,
		changes: "run ufw default reject outgoing",
		then:    `grep 'OUTPUT_POLICY="REJECT"' /etc/default/ufw`,
	},
	{
		name:    "a default that was never loaded",
		root:    "ufw",
		guest:   true,
		given:   freshUFW + "ufw logging off; ufw -f enable; iptables -P INPUT ACCEPT",
		task:    `ufw "state": "enabled", "default": "deny"`,
		changes: "run ufw default deny",
		then:    "iptables -S INPUT | grep 'P INPUT DROP'",
	},
	{
		name:    "offline",
		root:    "firewall-cmd",
		guest:   true,
		task:    `firewalld "service": "ssh", "zone": "work", "state": "disabled", "permanent": true`,
		changes: "remove service ssh in the saved zone work",
		then:    "! grep ssh /etc/firewalld/zones/work.xml",
	},
	{
		name:    "running",
		root:    "firewall-cmd",
		guest:   true,
		given:   runningFirewalld,
		task:    `firewalld "port": "81/tcp", "state": "enabled", "permanent": true, "immediate": true`,
		changes: "add port 81/tcp in the saved zone public; add port 81/tcp in the running zone public",
		then:    "firewall-cmd --query-port 81/tcp; grep 81 /etc/firewalld/zones/public.xml",
	},
}
