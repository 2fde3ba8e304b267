package modules_test

import "testing"

const zypperReset = rpmReset + `
rm -rf /etc/zypp/repos.d /var/lib/zypp /var/cache/zypp/solv/@System; mkdir -p /etc/zypp/repos.d
cp /srv/rpms/own.repo /etc/zypp/repos.d`

const signedForZypper = "cp /srv/rpms/signed.repo /etc/zypp/repos.d; rm -rf /var/cache/zypp/*/signed"

var zypperSituations = []situation{
	{name: "install", has: "tz-1.0", args: `"name": ["web", "tz"]`, want: "+web-2.0", usual: true},
	{name: "present", has: "web-1.0", args: `"name": "web"`, want: nothing, returns: `"name": ["web"], "rc": 0`},
	{name: "unknown", args: `"name": ["web", "unheard"]`, want: refused},
	{name: "broken", args: `"name": "broken"`, want: refused},
	{name: "failing scriptlet", args: `"name": "faulty"`, want: aborted},
	{name: "dependencies", args: `"name": "app"`, want: "+app-1.0 +lib-2.0"},
	{name: "recommended", args: `"name": "app", "disable_recommends": false`, want: "+app-1.0 +extra-1.0 +lib-2.0"},
	{name: "provide", args: `"name": "mta"`, want: "+mailer-2.0"},
	{name: "latest", has: "web-1.0", args: `"name": ["web", "tz"], "state": "latest"`, want: "+tz-2.0 " + webUp},
	{name: "latest already", has: "web-2.0", args: `"name": "web", "state": "latest"`, want: nothing},
	{name: "latest of all", has: "web-1.0 tz-2.0", args: `"name": "*", "state": "latest"`, want: webUp},
	{name: "dist-upgrade", has: "web-1.0", args: `"name": "*", "state": "dist-upgrade"`, want: webUp},
	{name: "dist-upgrade of one", args: `"name": "web", "state": "dist-upgrade"`, want: refused},
	{
		name: "patches", has: "ssl-1.0 web-1.0", args: `"name": "*", "state": "latest", "type": "patch"`,
		want: "+ssl-2.0 -ssl-1.0",
	},
	{name: "version", args: `"name": "web=1.0"`, want: "+web-1.0"},
	{name: "version downgrades", has: "web-2.0", args: `"name": "web=1.0"`, want: webDown},
	{name: "range", args: `"name": "web<2.0"`, want: "+web-1.0"},
	{
		name: "swap", has: "curl-minimal-1.0", args: `"name": ["-curl-minimal", "curl"]`,
		want: "+curl-1.0 -curl-minimal-1.0",
	},
	{name: "absent", has: "web-1.0 tz-1.0", args: `"name": ["web", "unheard"], "state": "absent"`, want: "-web-1.0"},
	{name: "absent already", args: `"name": "web", "state": "absent"`, want: nothing},
	{
		name: "absent with dependents", has: "app-1.0 lib-1.0 tz-1.0", args: `"name": "lib", "state": "absent"`,
		want: "-app-1.0 -lib-1.0",
	},
	{name: "provider stays", has: "curl-minimal-1.0", args: `"name": "curl", "state": "absent"`, want: nothing},
	{
		name: "clean_deps", has: "tz-1.0", given: "zypper -qn install --no-recommends app", want: "-app-1.0 -lib-2.0",
		args: `"name": "app", "state": "absent", "clean_deps": true`,
	},
	{name: "file", args: `"name": "` + ownRPMs + `web-1.0-1.noarch.rpm", "disable_gpg_check": true`, want: "+web-1.0"},
	{name: "file absent", args: `"name": "` + ownRPMs + `web-1.0-1.noarch.rpm", "state": "absent"`, want: refused},
	{
		name: "signed metadata", given: signedForZypper, args: `"name": "sealed", "auto_import_keys": true`,
		want: "+sealed-1.0",
	},
	{name: "update_cache", args: `"name": "web", "update_cache": true`, want: "+web-2.0"},
	{name: "extra words", args: `"name": "web", "extra_args_precommand": "--plus-content testing"`, want: "+web-3.0"},
}

func TestZypperSituations(t *testing.T) {
	if movedWithSituations(t, "zypper "+rpmTools) {
		return
	}
	// Debian keeps rpm's database in the home directory, where zypper does not look.
	// Newer releases of zypper also insist that glibc is installed.
	newSandbox(t, "echo '%_dbpath /var/lib/rpm' >~/.rpmmacros; : >/etc/zypp/systemCheck\n"+rpmRepositories)
	python := "ansible_collections.community.general.plugins.modules.zypper"
	manager{module: "zypper", python: python, reset: zypperReset, list: rpmList}.try(t, zypperSituations)
}
