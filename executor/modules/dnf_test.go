package modules_test

import (
	"cmp"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"testing"
	"time"
)

const (
	rpmTools = "rpmbuild rpmsign createrepo_c gpg ip"
	rpmReset = `rm -rf "$(rpm -E %_dbpath)"; rpm --initdb
files=; for p in $has; do files="$files /srv/rpms/own/noarch/$p-1.noarch.rpm"; done
test -z "$files" || rpm -i --nodeps $files 2>/dev/null`
	rpmList = `rpm -qa --qf '%{NAME}-%{VERSION}\n' | grep -v ^gpg-pubkey || :`
	// dnfReset has the settings of Red Hat Enterprise Linux.
	dnfReset = rpmReset + `
rm -rf /var/lib/dnf /usr/lib/sysimage/libdnf5 /etc/dnf/modules.* /etc/yum.repos.d/* /var/cache/*dnf*/signed* /srv/got
cp /srv/rpms/own.repo /etc/yum.repos.d
printf '[main]\ngpgcheck=1\nbest=True\nskip_if_unavailable=False\nplugins=0\n' >/etc/dnf/dnf.conf
dnf() { command "$(command -v dnf5 >/dev/null && echo dnf5 || echo dnf-3)" -qy "$@" >/dev/null; }`

	signedRepo = "cp /srv/rpms/signed.repo /etc/yum.repos.d"
	excludeWeb = "echo excludepkgs=web >>/etc/dnf/dnf.conf"
	ownRPMs    = "/srv/rpms/own/noarch/"
	webUp      = "+web-2.0 -web-1.0"
	webDown    = "+web-1.0 -web-2.0"
)

var dnfSituations = []situation{
	{name: "install", args: `"name": "web"`, want: "+web-2.0", returns: `"results": ["Installed: web-2.0-1.noarch"]`},
	{name: "present", has: "web-1.0", args: `"name": "web"`, want: nothing, returns: `"msg": "Nothing to do"`},
	{name: "one of two", has: "web-1.0", args: `"name": ["web", "tz"]`, want: "+tz-2.0"},
	{name: "commas in a list", args: `"name": ["web, tz", "ssl"]`, want: "+ssl-2.0 +tz-2.0 +web-2.0"},
	{name: "spaces", args: `"name": "web tz"`, want: refused},
	{name: "no names", args: `"name": []`, want: nothing},
	{name: "architecture", args: `"name": "web.noarch"`, want: "+web-2.0"},
	{name: "other case", has: "web-1.0", args: `"name": "WEB", "state": "absent"`, want: nothing},
	{
		name: "unknown", args: `"name": ["web", "unheard"]`, want: refused, usual: true,
		returns: `"failures": ["No package unheard available."], "rc": 1,
			"msg": "Failed to install some of the specified packages"`,
	},
	{name: "dependencies", args: `"name": "app"`, want: "+app-1.0 +extra-1.0 +lib-2.0"},
	{name: "no weak dependencies", args: `"name": "app", "install_weak_deps": false`, want: "+app-1.0 +lib-2.0"},
	{name: "failing scriptlet", args: `"name": "faulty"`, want: aborted},

	{name: "latest installs", args: `"name": "web", "state": "latest"`, want: "+web-2.0"},
	{name: "latest upgrades", has: "web-1.0 tz-1.0", args: `"name": "web", "state": "latest"`, want: webUp},
	{name: "latest already", has: "web-2.0", args: `"name": "web", "state": "latest"`, want: nothing},
	{
		name: "latest does both", has: "web-1.0", args: `"name": ["web", "tz"], "state": "latest"`,
		want: "+tz-2.0 " + webUp,
	},
	{name: "latest of all", has: "web-1.0 tz-2.0", args: `"name": "*", "state": "latest"`, want: webUp},
	{name: "latest of all already", has: "web-2.0", args: `"name": "*", "state": "latest"`, want: nothing},
	{name: "latest unknown", args: `"name": "unheard", "state": "latest"`, want: refused},
	{name: "latest kernel", has: "kernel-1.0", args: `"name": "kernel", "state": "latest"`, want: "+kernel-2.0"},
	{
		name: "latest obsoletes", has: "oldname-1.0", args: `"name": "oldname", "state": "latest"`,
		want: "+newname-2.0 -oldname-1.0",
	},
	{
		name: "latest by epoch", has: "dated-2.0", args: `"name": "dated", "state": "latest"`,
		want: "+dated-1.0 -dated-2.0",
	},

	{name: "version", args: `"name": "web-1.0"`, want: "+web-1.0"},
	{name: "version upgrades", has: "web-1.0", args: `"name": "web-2.0"`, want: webUp},
	{name: "version in full", has: "web-1.0", args: `"name": "web-0:1.0-1.noarch"`, want: nothing},
	{name: "version is latest", has: "web-1.0", args: `"name": "web-1.0", "state": "latest"`, want: nothing},
	{name: "version unknown", has: "web-1.0", args: `"name": "web-0.5"`, want: refused},
	{name: "downgrade not allowed", has: "web-2.0", args: `"name": ["web-1.0", "tz"]`, want: "+tz-2.0"},
	{name: "downgrade", has: "web-2.0", args: `"name": "web-1.0", "allow_downgrade": true`, want: webDown},
	{
		name: "downgrade by epoch", has: "dated-1.0", args: `"name": "dated-2.0"`, want: nothing,
		fault5: "+dated-2.0 -dated-1.0",
	},
	{
		name: "downgrade of a kernel", has: "kernel-2.0", args: `"name": "kernel-1.0", "allow_downgrade": true`,
		want: "+kernel-1.0",
	},
	{
		name: "downgrade of a dependency", has: "lib-2.0", args: `"name": "lib-devel"`, usual: true,
		want: "+lib-1.0 +lib-devel-1.0 -lib-2.0",
	},

	{name: "range installs", args: `"name": "web >= 1.0"`, want: "+web-2.0"},
	{name: "range is met", has: "web-1.0", args: `"name": "web >= 1.0"`, want: nothing, want5: webUp, usual: true},
	{name: "range upgrades", has: "web-1.0", args: `"name": "web > 1.0"`, want: webUp},
	{name: "range below", args: `"name": "web < 2.0"`, want: "+web-1.0"},
	{name: "range downgrades", has: "web-2.0", args: `"name": "web < 2.0"`, want: webDown},
	{name: "range latest", has: "web-1.0", args: `"name": "web >= 1.0", "state": "latest"`, want: webUp},
	{name: "range absent", has: "web-1.0", args: `"name": "web < 2.0", "state": "absent"`, want: "-web-1.0"},
	{name: "range absent already", has: "web-2.0", args: `"name": "web < 2.0", "state": "absent"`, want: nothing},

	{name: "glob", args: `"name": "web*"`, want: "+web-2.0 +web-docs-2.0"},
	{name: "glob in part", has: "web-1.0", args: `"name": "web*"`, want: "+web-2.0 +web-docs-2.0 -web-1.0"},
	{name: "glob of versions", has: "web-2.0", args: `"name": "web-1.*"`, want: webDown},
	{
		name: "glob latest", has: "web-1.0", args: `"name": "web*", "state": "latest"`,
		want: "+web-2.0 +web-docs-2.0 -web-1.0",
	},
	{
		name: "glob latest of none", args: `"name": "web*", "state": "latest"`, want: "+web-2.0 +web-docs-2.0",
		fault5: refused,
	},
	{
		name: "glob absent", has: "web-1.0 web-docs-1.0 tz-1.0", args: `"name": "web*", "state": "absent"`,
		want: "-web-1.0 -web-docs-1.0",
	},
	{name: "glob absent already", has: "tz-1.0", args: `"name": "web*", "state": "absent"`, want: nothing},
	{name: "glob unknown", args: `"name": "unheard*"`, want: refused},

	{name: "provide", args: `"name": "mta"`, want: "+mailer-2.0"},
	{
		name: "provide is there", has: "mailer-1.0", args: `"name": "mta"`, want: nothing,
		want5: "+mailer-2.0 -mailer-1.0",
	},
	{
		name: "provide latest", has: "mailer-1.0", args: `"name": "mta", "state": "latest"`,
		want: "+mailer-2.0 -mailer-1.0",
	},
	{name: "provide absent", has: "mailer-1.0", args: `"name": "mta", "state": "absent"`, want: "-mailer-1.0"},
	{name: "provider in the way", has: "curl-minimal-1.0", args: `"name": "curl"`, want: refused},
	{
		name: "provider swapped", has: "curl-minimal-1.0", args: `"name": "curl", "allowerasing": true`,
		want: "+curl-1.0 -curl-minimal-1.0",
	},
	{
		name: "provider swapped for latest", has: "curl-minimal-1.0",
		args: `"name": "curl", "state": "latest", "allowerasing": true`, want: "+curl-1.0 -curl-minimal-1.0",
	},
	{
		name: "provider stays", has: "curl-minimal-1.0", args: `"name": "curl", "state": "absent"`, want: nothing,
		want5: "-curl-minimal-1.0", usual: true,
	},
	{name: "path", args: `"name": "/usr/bin/hammer"`, want: "+tool-2.0"},
	{name: "path is there", has: "tool-1.0", args: `"name": "/usr/bin/hammer"`, want: nothing},
	{
		name: "path latest", has: "tool-1.0", args: `"name": "/usr/bin/hammer", "state": "latest"`,
		want: "+tool-2.0 -tool-1.0",
	},
	{name: "path absent", has: "tool-1.0", args: `"name": "/usr/bin/hammer", "state": "absent"`, want: "-tool-1.0"},
	{name: "program is no name", has: "tool-1.0", args: `"name": "hammer", "state": "absent"`, want: nothing},

	{name: "absent", has: "web-1.0 tz-1.0", args: `"name": ["web", "unheard"], "state": "removed"`, want: "-web-1.0"},
	{name: "absent already", args: `"name": "web", "state": "absent"`, want: nothing},
	{name: "absent in another version", has: "web-2.0", args: `"name": "web-1.0", "state": "absent"`, want: nothing},
	{
		name: "absent with dependents", has: "app-1.0 lib-1.0", args: `"name": "lib", "state": "absent"`,
		want: "-app-1.0 -lib-1.0", want5: refused,
	},
	{
		name: "absent leaves dependencies", given: "dnf install app", args: `"name": "app", "state": "absent"`,
		want: "-app-1.0",
	},
	{
		name: "absent but protected", has: "web-1.0", given: "echo protected_packages=web >>/etc/dnf/dnf.conf",
		args: `"name": "web", "state": "absent"`, want: refused,
	},
	{
		name: "autoremove with a name", given: "dnf install app", args: `"name": "app", "autoremove": true`,
		want: "-app-1.0 -extra-1.0 -lib-2.0",
	},
	{
		name: "autoremove alone", given: "dnf install app web; rpm -e app", args: `"autoremove": true`,
		want: "-extra-1.0 -lib-2.0",
	},
	{
		name: "autoremove with another name", given: "dnf install app web; rpm -e app",
		args: `"name": "web", "autoremove": true`, want: "-extra-1.0 -lib-2.0 -web-2.0",
	},
	{name: "autoremove of nothing", given: "dnf install app", args: `"autoremove": true`, want: nothing},
	{name: "autoremove with present", args: `"name": "web", "state": "present", "autoremove": true`, want: refused},

	{
		name: "update_only", has: "web-1.0", args: `"name": ["web", "tz"], "state": "latest", "update_only": true`,
		want: webUp,
	},
	{
		name: "update_only glob", has: "web-1.0", args: `"name": "web*", "state": "latest", "update_only": true`,
		want: webUp, usual: true,
	},
	{name: "update_only present", args: `"name": "web", "update_only": true`, want: nothing},
	{
		name: "update_only present and old", has: "web-1.0", args: `"name": "web", "update_only": true`, want: webUp,
		want5: nothing,
	},
	{name: "update_only unknown", args: `"name": "unheard", "state": "latest", "update_only": true`, want: nothing},

	{
		name: "security", has: "ssl-1.0 tz-1.0 web-1.0", args: `"name": "*", "state": "latest", "security": true`,
		want: "+ssl-2.0 -ssl-1.0",
	},
	{
		name: "security finds none", has: "web-1.0", args: `"name": "*", "state": "latest", "security": true`,
		want: nothing,
	},
	{
		name: "security by name", has: "ssl-1.0 web-1.0",
		args: `"name": ["ssl", "web"], "state": "latest", "security": true`,
		want: "+ssl-2.0 -ssl-1.0",
	},
	{
		name: "security installs", args: `"name": "web", "state": "latest", "security": true`, want: refused,
		want5: nothing,
	},
	{
		name: "security without advisories", has: "web-1.0", want: nothing,
		args: `"name": "*", "state": "latest", "security": true, "disablerepo": "own", "enablerepo": "testing"`,
	},
	{
		name: "bugfix", has: "ssl-1.0 tz-1.0", args: `"name": "*", "state": "latest", "bugfix": true`,
		want: "+tz-2.0 -tz-1.0",
	},
	{
		name: "bugfix and security", has: "ssl-1.0 tz-1.0 web-1.0", want: "+ssl-2.0 +tz-2.0 -ssl-1.0 -tz-1.0",
		args: `"name": "*", "state": "latest", "bugfix": true, "security": true`,
	},

	{name: "group", args: `"name": "@tools"`, want: "+editor-1.0 +tool-2.0"},
	{name: "group by its name", args: `"name": ["@Some tools", "tz"]`, want: "+editor-1.0 +tool-2.0 +tz-2.0"},
	{
		name: "group whose packages are there", has: "editor-1.0 tool-2.0", args: `"name": "@tools"`, want: nothing,
		want5: elsewhere,
	},
	{name: "group latest installs", args: `"name": "@Some tools", "state": "latest"`, want: "+editor-1.0 +tool-2.0"},
	{
		name: "group latest", given: "dnf install @serving; dnf downgrade web",
		args: `"name": "@serving", "state": "latest"`,
		want: webUp,
	},
	{
		name: "group absent", given: "dnf install @tools", args: `"name": "@Some tools", "state": "absent"`,
		want: "-editor-1.0 -tool-2.0",
	},
	{name: "group absent already", has: "tool-1.0", args: `"name": "@tools", "state": "absent"`, want: nothing},
	{name: "group unknown", args: `"name": "@unheard"`, want: refused},
	{name: "environment", args: `"name": "@Whole office"`, want: "+editor-1.0 +tool-2.0 +web-2.0"},
	{name: "module", args: `"name": "@node:1/default"`, want: "+node-1.0", want5: refused},
	{
		name: "module absent", given: "dnf module install node:1/default || :",
		args: `"name": "@node:1", "state": "absent"`, want: "-node-1.0", want5: nothing,
		then: "! grep -rs stream=1 /etc/dnf/modules.d",
	},

	{name: "file", args: `"name": "` + ownRPMs + `web-1.0-1.noarch.rpm", "disable_gpg_check": true`, want: "+web-1.0"},
	{name: "file is unsigned", args: `"name": "` + ownRPMs + `web-1.0-1.noarch.rpm"`, want: aborted},
	{
		name: "file is there", has: "web-1.0", args: `"name": "` + ownRPMs + `web-1.0-1.noarch.rpm"`, want: nothing,
		want5: elsewhere,
	},
	{name: "file is older", has: "web-2.0", args: `"name": "` + ownRPMs + `web-1.0-1.noarch.rpm"`, want: nothing},
	{
		name: "file downgrades", has: "web-2.0", want: webDown,
		args: `"name": "` + ownRPMs + `web-1.0-1.noarch.rpm", "allow_downgrade": true, "disable_gpg_check": true`,
	},
	{name: "file is missing", args: `"name": "/srv/unheard.rpm"`, want: refused},
	{
		name: "file absent", has: "web-1.0", args: `"name": "` + ownRPMs + `web-1.0-1.noarch.rpm", "state": "absent"`,
		want: refused,
	},
	{
		name: "URL", has: "web-1.0", want: webUp,
		args: `"name": "http://127.0.0.1:8080/own/noarch/web-2.0-1.noarch.rpm", "disable_gpg_check": true`,
	},
	{name: "URL is missing", args: `"name": "http://127.0.0.1:8080/unheard.rpm"`, want: refused},

	{
		name: "signed metadata", given: signedRepo, args: `"name": ["sealed", "web"]`, want: "+sealed-1.0 +web-2.0",
		usual: true,
	},
	{name: "signed metadata elsewhere", given: signedRepo, args: `"name": "web"`, want: "+web-2.0"},
	{
		name: "signed by another", args: `"name": "sealed"`, want: refused,
		given: "grep -v gpgkey /srv/rpms/signed.repo >/etc/yum.repos.d/signed.repo",
	},
	{name: "unsigned", given: "sed -i /gpgcheck/d /etc/yum.repos.d/own.repo", args: `"name": "web"`, want: aborted},
	{
		name: "unsigned is accepted", given: "sed -i /gpgcheck/d /etc/yum.repos.d/own.repo",
		args: `"name": "web", "disable_gpg_check": true`, want: "+web-2.0",
	},

	{name: "enablerepo", args: `"name": "web", "enablerepo": "test*"`, want: "+web-3.0"},
	{name: "enablerepo alone", args: `"name": "tz", "disablerepo": "*", "enablerepo": "testing"`, want: refused},
	{
		name: "enablerepo unknown", args: `"name": "web", "enablerepo": ["unheard,testing"], "disablerepo": "gone"`,
		want: "+web-3.0", fault5: "+web-2.0",
	},
	{name: "exclude", has: "web-1.0 tz-1.0", args: `"name": "*", "state": "latest", "exclude": "t*"`, want: webUp},
	{name: "excluded", given: excludeWeb, args: `"name": "web"`, want: refused},
	{name: "excludes disabled", given: excludeWeb, args: `"name": "web", "disable_excludes": "all"`, want: "+web-2.0"},
	{name: "broken", args: `"name": ["broken", "web"]`, want: refused},
	{name: "broken is skipped", args: `"name": ["broken", "web"], "skip_broken": true`, want: "+web-2.0"},
	{
		name: "unknown is skipped", args: `"name": ["unheard", "web"], "skip_broken": true`, want: "+web-2.0",
		want5: refused,
	},
	{
		name: "skip_broken upgrades", has: "web-1.0", args: `"name": "web", "state": "latest", "skip_broken": true`,
		want: webUp,
	},
	{name: "best", has: "stuck-1.0 web-1.0", args: `"name": "*", "state": "latest"`, want: refused},
	{name: "nobest", has: "stuck-1.0 web-1.0", args: `"name": "*", "state": "latest", "nobest": true`, want: webUp},
	{name: "best is off", args: `"name": "stuck", "best": false`, want: "+stuck-1.0"},
	{
		name: "download", args: `"name": "web", "download_only": true, "download_dir": "/srv/got"`, want: elsewhere,
		returns: `"results": ["Downloaded: web-2.0-1.noarch"]`, then: "test -f /srv/got/web-2.0-1.noarch.rpm",
	},
	{name: "update_cache", args: `"update_cache": true`, want: nothing, returns: `"msg": "Cache updated"`},
	{
		name: "conf_file", given: `printf '[main]\nplugins=0\nexcludepkgs=web-2.0\n' >/srv/other.conf`,
		args: `"name": "web", "conf_file": "/srv/other.conf"`, want: "+web-1.0",
	},
	{name: "conf_file is missing", args: `"name": "web", "conf_file": "/srv/unheard.conf"`, want: refused},
	{
		name: "installroot", given: "rm -rf /srv/guest; mkdir /srv/guest", has: "web-1.0", want: elsewhere,
		args: `"name": "web", "installroot": "/srv/guest", "releasever": "1"`, then: "rpm --root /srv/guest -q web-2.0",
	},
	{
		name: "list updates", has: "web-1.0", args: `"list": "updates"`, want: nothing,
		returns: `"results.0.name": "web", "results.0.version": "2.0", "results.0.epoch": "0", "results.0.repo": "own",
			"results.0.yumstate": "available"`,
	},
	{
		name: "list installed", has: "dated-1.0", args: `"list": "installed"`, want: nothing,
		returns: `"results.0.epoch": "1", "results.0.yumstate": "installed"`,
	},
	{
		name: "list repos", args: `"list": "repos"`, want: nothing,
		returns: `"results.0": {"repoid": "own", "state": "enabled"}`,
	},
}

// yum 3 cannot be had, so its commands go to the yum of dnf 4, which takes the same.
func TestYum(t *testing.T) {
	if movedToRoot(t, "dnf rpmbuild createrepo_c") {
		return
	}
	s := newSandbox(t, oldRPM+"mv /usr/bin/dnf-3 /opt/dnf; rm /usr/bin/dnf\n"+standIn("yum", `exec /opt/dnf "$@"`))
	const task = `dnf "name": "app", "state": "latest"`
	s.wantValues(s.run(task).values, `"results": ["Installed: app-2-1.noarch", "Removed: app-1-1.noarch"]`)
	if s.run(task).GetChanged() {
		t.Error("the second run changed something")
	}
	s.wantValues(s.run(`dnf "list": "installed"`).values, `"results.0.envra": "0:app-2-1.noarch"`)
}

// The expected values are Ansible's, which -ansible proves. A root that has dnf5 is tested with that.
func TestDnfSituations(t *testing.T) {
	if movedWithSituations(t, "dnf "+rpmTools) {
		return
	}
	newSandbox(t, rpmRepositories+"ip link set lo up")
	listener, err := net.Listen("tcp", "127.0.0.1:8080")
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: http.FileServer(http.Dir("/srv/rpms")), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	dnf := manager{module: "dnf", python: "ansible.modules.dnf", reset: dnfReset, list: rpmList}
	situations := slices.Clone(dnfSituations)
	if _, err := exec.LookPath("dnf5"); err == nil {
		dnf.python = "ansible.modules.dnf5"
		for i, c := range situations {
			situations[i].want = cmp.Or(c.want5, c.want)
			if *underAnsible && c.fault5 != "" {
				situations[i].want = c.fault5
			}
		}
	}
	dnf.try(t, situations)
}
