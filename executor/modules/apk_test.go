package modules_test

import "testing"

// apkRepository has lib 1, and app 1 and 2, which need it. An .apk is two archives in a row, the first without an end.
const apkRepository = `
arch=$(apk --print-arch); mkdir -p /srv/apks/$arch /etc/apk /tmp/build/opt; cd /tmp/build
build() { mkdir -p opt/$1; tar -cz --format=ustar --no-recursion opt opt/$1 >data.gz
	printf 'pkgname = %s\npkgver = %s-r0\narch = %s\nsize = 1\ndatahash = %.64s\n%s\n' $1 $2 $arch "$(sha256sum data.gz)" "$3" >.PKGINFO
	{ tar -c -b1 --format=ustar .PKGINFO | head -c -1024 | gzip; cat data.gz; } >/srv/apks/$arch/$1-$2-r0.apk; }
build lib 1 '#'; build app 1 'depend = lib'; build app 2 'depend = lib'
apk index -q -o /srv/apks/$arch/APKINDEX.tar.gz /srv/apks/$arch/*.apk; echo /srv/apks >/etc/apk/repositories`

const (
	apkReset = `rm -rf /lib/apk /etc/apk/world /opt/*; apk add -q --initdb $has`
	apkList  = "apk info -v | sed s/-r0//"
)

var apkSituations = []situation{
	{name: "add", args: `"name": "app"`, want: "+app-2 +lib-1", returns: `"packages": ["lib", "app"]`, usual: true},
	{name: "present", has: "app=1-r0", args: `"name": "app"`, want: nothing},
	{name: "version", args: `"name": "app=1-r0"`, want: "+app-1 +lib-1"},
	{
		name: "a dependency is asked for", has: "app", args: `"name": "lib"`, want: elsewhere,
		then: "grep -x lib /etc/apk/world",
	},
	{name: "unknown", args: `"name": "unheard"`, want: refused},
	{name: "latest", has: "app=1-r0", args: `"name": "app", "state": "latest"`, want: "+app-2 -app-1"},
	{name: "latest already", has: "app", args: `"name": "app", "state": "latest"`, want: nothing},
	{
		name: "upgrade", has: "app=1-r0", given: "echo app >/etc/apk/world", args: `"upgrade": true`,
		want: "+app-2 -app-1",
	},
	{name: "upgrade of nothing", has: "app", args: `"upgrade": true`, want: nothing},
	{name: "absent already", has: "lib", args: `"name": ["app", "unheard"], "state": "absent"`, want: nothing},
	{name: "absent but needed", has: "app", args: `"name": "lib", "state": "absent"`, want: refused, usual: true},
}

func TestApkSituations(t *testing.T) {
	apk := rareTool(t, "apk")
	if movedWithSituations(t, "tar") {
		return
	}
	s := newSandbox(t, standIn("apk", "exec "+apk+` --allow-untrusted "$@"`)+apkRepository)
	python := "ansible_collections.community.general.plugins.modules.apk"
	manager{module: "apk", python: python, reset: apkReset, list: apkList}.try(t, apkSituations)

	s.sh("has=app\n" + apkReset)
	s.wantValues(packageFacts.ask(s, `"manager": "apk"`, false).values,
		`"ansible_facts.packages.app": [{"name": "app", "version": "2", "release": "r0", "source": "apk"}]`)
	if !*underAnsible { // Ansible's check mode fails on every removal.
		s.wantValues(s.run(`apk "name": "app", "state": "absent"`).values, `"packages": ["app", "lib"]`)
		s.want(apkList, "")
	}
}
