package modules_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/musterfleet/muster/proto/value"
)

// debs makes apt's only source a directory with lib 1, and app 1 and 2, which need it. Only dpkg counts as installed.
const debs = `
printf 'Package: dpkg\nStatus: install ok installed\nVersion: 1.21\nArchitecture: %s\nMaintainer: x\nDescription: x\n\n' $(dpkg --print-architecture) >/var/lib/dpkg/status
rm -rf /etc/apt/*.d/* /etc/apt/preferences /var/lib/apt/* /var/lib/dpkg/triggers/*; mkdir -p /srv/debs /var/lib/apt/lists/partial
deb() { mkdir -p /tmp/$1$2/DEBIAN /tmp/$1$2/etc; echo $2 >/tmp/$1$2/etc/$1.conf; echo /etc/$1.conf >/tmp/$1$2/DEBIAN/conffiles
	printf "Package: $1\nVersion: $2\nArchitecture: all\nMaintainer: x\n${3}Description: x\n" >/tmp/$1$2/DEBIAN/control
	f=/srv/debs/$1$2.deb; dpkg-deb -Znone -b /tmp/$1$2 $f >/dev/null
	{ cat /tmp/$1$2/DEBIAN/control; printf 'Filename: %s\nSize: %s\nSHA256: %.64s\n\n' $1$2.deb $(wc -c <$f) "$(sha256sum $f)"; } >>/srv/debs/Packages; }
deb lib 1; deb app 1 'Depends: lib\n'; deb app 2 'Depends: lib\n'
echo 'deb [trusted=yes] copy:/srv/debs ./' >/etc/apt/sources.list
`

const (
	debLists = debs + "apt-get update -qq\n"
	oldApp   = debLists + "apt-get install -qqy app=1 >/dev/null\n"
	// rpms does the same for dnf, with app 1 and 2.
	rpms = `
mkdir -p /etc/yum.repos.d /etc/dnf/vars; echo 1 >/etc/dnf/vars/releasever
for v in 1 2; do printf "Name: app\nVersion: $v\nRelease: 1\nSummary: x\nLicense: x\nBuildArch: noarch\n%%description\nx\n%%files\n" >/tmp/app.spec
	rpmbuild --quiet -bb -D '_rpmdir /srv/rpms' /tmp/app.spec; done
createrepo_c -q /srv/rpms; printf '[own]\nname=own\nbaseurl=file:///srv/rpms\ngpgcheck=0\n' >/etc/yum.repos.d/own.repo
`
	oldRPM     = rpms + "rpm -i /srv/rpms/noarch/app-1-1.noarch.rpm 2>/dev/null\n"
	debianKey  = "/usr/share/keyrings/debian-archive-bookworm-stable.gpg"
	keyID      = "4D64FEC119C2029067D6E791F8D2585B8783D481"
	rsaKey     = "/usr/share/keyrings/debian-archive-bookworm-automatic.gpg"
	rsaKeyID   = "B8B80B5B623EAB6AD8775C45B7C5D7D6350947F8"
	pythonCode = `mkdir -p w/tiny-1.dist-info; cd w; printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1\n' >tiny-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >tiny-1.dist-info/WHEEL; touch tiny.py tiny-1.dist-info/RECORD
python3 -m zipfile -c /opt/tiny-1-py3-none-any.whl *`
)

const keyInOldKeyring = "rm -f /etc/apt/trusted.gpg.d/*; cp " + debianKey + " /etc/apt/trusted.gpg\n"

func aptRelease(version string) string {
	return `printf 'Package: apt\nStatus: install ok installed\nVersion: ` + version + `\n' >/var/lib/dpkg/status`
}

// Debian has no apk. TestApkSituations takes a real one.
var apkStandIn = "mkdir -p /etc/apk; echo 'musl curl=8.1-r0' >/etc/apk/world\n" + standIn("apk", `case "$*" in
*"add jq --simulate") echo '(1/1) Installing jq (1.7.1-r0)';;
*"add jq") echo jq >>/etc/apk/world;;
*"info --installed curl") grep -q curl /etc/apk/world;;
*"del --purge curl --simulate") echo '(1/1) Purging curl (8.1-r0)';;
*"del --purge curl") echo musl >/etc/apk/world;;
*) exit 9;; esac`)

var packageCases = []contractCase{
	{
		name:    "install",
		root:    "apt-get",
		given:   debLists + "echo exit 7 >/usr/sbin/policy-rc.d",
		task:    `package "name": "app", "state": "present", "install_recommends": false, "policy_rc_d": 101`,
		changes: "install lib, app",
		then:    `holds /etc/app.conf '2\n'; holds /usr/sbin/policy-rc.d "exit 7\n"`,
	},
	{
		name:  "present is not latest",
		root:  "apt-get",
		given: oldApp,
		task:  `apt "name": ["app", "ap*", "lib>=1"]`,
		then:  "apt-mark showmanual | grep -x lib",
	},
	{
		name:    "latest",
		root:    "apt-get",
		given:   oldApp,
		task:    `apt "name": ["app", "lib"], "state": "latest"`,
		changes: "install app",
		then:    `holds /etc/app.conf '2\n'`,
	},
	{
		name:    "version",
		root:    "apt-get",
		given:   debLists,
		task:    `apt "pkg": "app=1*"`,
		changes: "install lib, app",
		then:    `holds /etc/app.conf '1\n'`,
	},
	{name: "upgrade", root: "apt-get", given: oldApp, task: `apt "upgrade": true`, changes: "install app"},
	{
		name:    "purge",
		root:    "apt-get",
		given:   oldApp,
		task:    `apt "name": "a*,other", "state": "absent", "purge": true, "autoremove": true`,
		changes: "purge app, lib",
		then:    "test ! -e /etc/lib.conf",
	},
	{
		name:    "file",
		root:    "apt-get",
		given:   debLists,
		task:    `apt "deb": "/srv/debs/app1.deb"`,
		changes: "install lib, app",
		then:    `holds /etc/app.conf '1\n'`,
	},
	{
		name:    "stale lists",
		root:    "apt-get",
		given:   debs + "touch -d yesterday /var/lib/apt/lists",
		task:    `apt "cache_valid_time": 60`,
		changes: "renew the lists of packages",
		returns: `"cache_updated": true`,
		then:    "apt-cache show app",
	},
	{
		name:    "hold",
		root:    "apt-get",
		given:   oldApp,
		task:    `dpkg_selections "name": "app", "selection": "hold"`,
		changes: "select hold for app",
		returns: `"before": "install"`,
		then:    "apt-mark showhold | grep -x app",
	},
	{name: "dpkg", task: `package_facts "manager": "auto"`, root: "dpkg"},
	{
		name:    "boolean",
		root:    "debconf-show",
		task:    `debconf "name": "own", "question": "own/on", "vtype": "boolean", "value": true`,
		changes: "answer own/on",
		then:    "debconf-show own | grep 'own/on: true'",
	},
	{
		name:    "password",
		root:    "debconf-show",
		task:    `debconf "name": "own", "question": "own/word", "vtype": "password", "value": "open sesame"`,
		changes: "answer own/word",
	},

	{
		name:    "add",
		root:    "apt-get",
		given:   debs + ": >/etc/apt/sources.list",
		task:    `apt_repository "repo": "deb  [trusted=yes] copy:/srv/debs ./"`,
		changes: "create file /etc/apt/sources.list.d/copy_srv_debs.list; renew the lists of packages",
		then:    "apt-cache show app",
	},
	{
		name:    "enable",
		root:    "apt-get",
		given:   `printf '# deb http://a.test/d s main # why\r\n' >/etc/apt/sources.list`,
		task:    `apt_repository "repo": "deb http://a.test/d s main", "update_cache": false`,
		changes: "change the content of /etc/apt/sources.list",
		then:    `holds /etc/apt/sources.list 'deb http://a.test/d s main # why\n'`,
	},
	{
		name:    "remove",
		root:    "apt-get",
		given:   "echo deb http://a.test/d s main >/etc/apt/sources.list.d/a.list",
		task:    `apt_repository "repo": "deb http://a.test/d s main", "state": "absent", "update_cache": false`,
		changes: "remove file /etc/apt/sources.list.d/a.list",
	},
	{
		name:    "with a key",
		root:    "apt-get",
		given:   "mkdir -p /etc/apt/keyrings",
		task:    `deb822_repository "name": "Own Debs", "uris": "http://a.test/d", "suites": ["s", "t"], "enabled": false, "signed_by": "file://` + debianKey + `"`,
		changes: "create file /etc/apt/keyrings/own-debs.gpg; create file /etc/apt/sources.list.d/own-debs.sources",
		returns: `"repo": "Enabled: no\nX-Repolib-Name: Own Debs\nSigned-By: /etc/apt/keyrings/own-debs.gpg\nSuites: s t\nTypes: deb\nURIs: http://a.test/d\n"`,
	},
	{
		name:    "armored keyring",
		root:    "gpg",
		task:    `apt_key "file": "` + debianKey + `", "keyring": "@/k.asc"`,
		changes: "create file @/k.asc",
		returns: `"id": "F8D2585B8783D481"`,
		then:    "gpg --show-keys k.asc | grep " + keyID,
	},
	{
		name:    "where apt looks",
		root:    "apt-get",
		given:   "rm -f /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d/*",
		task:    `apt_key "file": "` + debianKey + `"`,
		changes: "create file /etc/apt/trusted.gpg.d/F8D2585B8783D481.gpg",
		then:    "cmp /etc/apt/trusted.gpg.d/* " + debianKey + "; test ! -e /etc/apt/trusted.gpg",
	},
	{
		name:  "in the old keyring of an old apt",
		root:  "apt-get",
		given: keyInOldKeyring + aptRelease("2.6.1"),
		task:  `apt_key "file": "` + debianKey + `"`,
	},
	{
		name:    "in the old keyring of a new apt",
		root:    "apt-get",
		given:   keyInOldKeyring + aptRelease("3.0.3"),
		task:    `apt_key "file": "` + debianKey + `"`,
		changes: "create file /etc/apt/trusted.gpg.d/F8D2585B8783D481.gpg",
	},
	{
		name:    "out of the old keyring",
		root:    "apt-get",
		given:   keyInOldKeyring + aptRelease("3.0.3"),
		task:    `apt_key "id": "` + keyID + `", "state": "absent"`,
		changes: "remove file /etc/apt/trusted.gpg",
	},
	{
		name:    "one of two",
		root:    "gpg",
		given:   "cat " + rsaKey + " " + debianKey + " >k.gpg",
		task:    `apt_key "id": "0x350947f8", "keyring": "@/k.gpg", "state": "absent"`,
		changes: "change the content of @/k.gpg",
		then:    "cmp k.gpg " + debianKey,
	},

	{
		name:    "install",
		root:    "dnf rpmbuild createrepo_c",
		given:   rpms,
		task:    `dnf "name": "app"`,
		changes: "install app",
		returns: `"results": ["Installed: app-2-1.noarch"]`,
	},
	{
		name:    "latest",
		root:    "dnf rpmbuild createrepo_c",
		given:   oldRPM,
		task:    `dnf "name": "app", "state": "latest"`,
		changes: "install app",
		then:    "rpm -q app-2",
	},
	{
		name:    "remove",
		root:    "dnf rpmbuild createrepo_c",
		given:   oldRPM,
		task:    `package "use": "yum", "name": "app,other", "state": "absent"`,
		changes: "remove app",
		then:    "! rpm -q app",
	},
	{
		name:    "install",
		root:    "zypper rpmbuild createrepo_c",
		given:   "echo '%_dbpath /var/lib/rpm' >~/.rpmmacros" + rpms + "zypper -q addrepo -G /srv/rpms own; zypper -q refresh",
		task:    `zypper "name": "app"`,
		changes: "install app",
		then:    "rpm -q app-2",
	},
	{
		name:    "import",
		root:    "rpm",
		task:    `rpm_key "key": "` + rsaKey + `", "fingerprint": "` + rsaKeyID + `"`,
		changes: "import the key " + rsaKeyID,
		then:    "rpm -q gpg-pubkey-350947f8",
	},
	{
		name:    "erase",
		root:    "rpm gpg",
		given:   "gpg -q --import " + rsaKey + "; gpg -a --export >k; rpm --import k",
		task:    `rpm_key "key": "350947F8", "state": "absent"`,
		changes: "remove the key 350947F8",
		then:    "! rpm -q gpg-pubkey",
	},
	{
		name:    "beside another",
		given:   `printf '[a]\nname=a\n[b]\nname=b\n' >f.repo`,
		task:    `yum_repository "name": "a", "file": "f", "reposdir": "@", "description": "A", "baseurl": ["http://x", "http://y"], "gpgcheck": false`,
		changes: "change the content of @/f.repo",
		then:    `holds f.repo '[a]\nbaseurl = http://x\n\thttp://y\ngpgcheck = 0\nname = A\n\n[b]\nname=b\n'`,
	},
	{
		name:    "the last",
		given:   `printf '[a]\r\nname=a\r\n' >a.repo`,
		task:    `yum_repository "name": "a", "reposdir": "@", "state": "absent"`,
		changes: "remove file @/a.repo",
	},

	{
		name:    "add",
		root:    "sh",
		given:   apkStandIn,
		task:    `apk "name": ["curl", "jq"]`,
		changes: "run apk add jq",
		returns: `"packages": ["jq"]`,
	},
	{
		name:    "delete",
		root:    "sh",
		given:   apkStandIn,
		task:    `apk "name": ["curl", "jq"], "state": "absent"`,
		changes: "run apk del --purge curl",
	},
	{
		name:    "new environment",
		root:    "python3",
		given:   pythonCode,
		task:    `pip "name": "tiny>0,<2", "virtualenv": "/opt/env", "virtualenv_command": "python3 -m venv", "extra_args": "--no-index -f /opt"`,
		changes: "create virtual environment /opt/env; install tiny>0,<2",
		then:    "/opt/env/bin/python -Bc 'import tiny'",
	},
}

func TestConvergedAptStartsNoProcess(t *testing.T) {
	if movedToRoot(t, "apt-get") {
		return
	}
	s := newSandbox(t, debLists+"apt-get install -qqy app lib >/dev/null")
	// Process IDs are handed out in order, and here only to this test. Its threads take some too.
	others := func() int {
		threads, _ := os.ReadDir("/proc/self/task")
		last, _ := os.ReadFile("/proc/sys/kernel/ns_last_pid")
		id, _ := value.Convert(value.Text(last), value.TypeInt)
		return int(id.(value.Int)) - len(threads)
	}
	for _, task := range []string{`apt "name": ["app=2", "lib"], "update_cache": true, "cache_valid_time": 600`, `package "name": "app", "state": "latest"`, `apt "name": "other", "state": "absent"`} {
		if before := others(); s.run(task).GetChanged() || others() != before {
			t.Errorf("%s changed something or started a process", task)
		}
	}
	if before := others(); s.run(`apt "upgrade": "dist"`).GetChanged() || others() == before {
		t.Error("an upgrade asks apt-get, and that must be seen")
	}
}

func TestAptWaitsForTheLock(t *testing.T) {
	if movedToRoot(t, "apt-get") {
		return
	}
	s := newSandbox(t, debLists)
	lock, err := os.OpenFile("/var/lib/dpkg/lock-frontend", os.O_RDWR|os.O_CREATE, 0o640)
	if err == nil {
		err = syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
	}
	if err != nil {
		t.Fatal(err)
	}
	s.wantRefusal(`apt "name": "lib", "lock_timeout": 0`, "Could not get lock")
	time.AfterFunc(time.Second, func() { lock.Close() })
	s.run(`apt "name": "lib"`)
	s.want("cat /etc/lib.conf", "1")
}
