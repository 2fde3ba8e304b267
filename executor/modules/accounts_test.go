package modules_test

import "testing"

func TestAccountsOnBusyBox(t *testing.T) {
	busybox := rareTool(t, "busybox")
	if movedWithSituations(t, "sh") {
		return
	}
	s := newSandbox(t, `for name in useradd usermod userdel groupadd groupmod groupdel gpasswd chage chpasswd; do
	rm -f /usr/sbin/$name /usr/bin/$name; done
rm -f /etc/gshadow; mkdir /stand-ins
for name in busybox adduser addgroup deluser delgroup chpasswd; do ln -s `+busybox+` /stand-ins/$name; done`)
	for _, step := range []struct{ task, then string }{
		{`group "name": "one", "gid": 4320`, "grep -x one:x:4320: /etc/group"},
		{`group "name": "two", "system": true`, "test $(getent group two | cut -d: -f3) -lt 1000"},
		{
			`user "name": "own", "uid": 4321, "group": "one", "groups": "two", "comment": "Own", "shell": "/bin/sh", "password": "$6$new"`,
			`grep -x own:x:4321:4320:Own:/home/own:/bin/sh /etc/passwd; grep '^own:$6$new:' /etc/shadow; id own | grep two`,
		},
		{
			`user "name": "own", "comment": "Other", "shell": "/bin/false", "home": "/home/new", "password_lock": true,
				"expires": 2000000000, "password_expire_max": 90`,
			`grep -x own:x:4321:4320:Other:/home/new:/bin/false /etc/passwd; grep '^own:!$6$new:.*:90:7::23148:$' /etc/shadow
			test -d /home/new; test $(stat -c %a /etc/shadow) = 640`,
		},
		{`user "name": "own", "password_lock": false, "expires": -1`, `grep '^own:$6$new:.*:90:7:::$' /etc/shadow`},
		{`user "name": "own", "groups": ["one"]`, "! id own | grep two"},
		{`group "name": "one", "gid": 4322`, "test $(id -g own) = 4322"},
		{`user "name": "own", "state": "absent", "remove": true`, "test ! -e /home/new; ! id own"},
		{`group "name": "two", "state": "absent"`, "! getent group two"},
	} {
		if !s.run(step.task).GetChanged() || s.run(step.task).GetChanged() {
			t.Errorf("%s must change the node once", step.task)
		}
		s.sh(step.then)
	}
	s.wantRefusal(`user "name": "nobody", "uid": 4400`, "install the package shadow")
	s.wantRefusal(`user "name": "nobody", "comment": "a:b"`, "has a colon")
	s.wantRefusal(`group "name": "nogroup", "gid": 0`, "is that of root")
}

func TestALocalAccountMayShadowThatOfADirectory(t *testing.T) {
	if movedToRoot(t, "luseradd") {
		return
	}
	s := newSandbox(t, `printf 'passwd: files extrausers\ngroup: files extrausers\n' >/etc/nsswitch.conf; mkdir -p /var/lib/extrausers
echo own:x:4321:4321::/far:/bin/sh >/var/lib/extrausers/passwd; echo team:x:4321: >/var/lib/extrausers/group; id own`)
	for _, task := range []string{
		`group "name": "team", "gid": 4321, "local": true`,
		`user "name": "own", "uid": 4321, "group": "team", "groups": "adm", "shell": "/bin/false", "local": true`,
	} {
		if !s.run(task).GetChanged() || s.run(task).GetChanged() {
			t.Errorf("%s must change the node once", task)
		}
	}
	s.sh("grep '^own:x:4321:4321:.*:/home/own:/bin/false$' /etc/passwd; grep ^team: /etc/group; grep '^adm:.*own' /etc/group")
}
