package e2e

import (
	"strings"
	"testing"
)

// doasAccounts adds to [throwawayAccounts] a password for root, and the same rules for doas as for sudo.
const doasAccounts = throwawayAccounts + `
usermod -p "$(openssl passwd -6 root-pw-2291)" root
printf 'permit alice\npermit nopass bob\n' >/etc/doas.conf
`

func TestBecomeThroughSuAndDoas(t *testing.T) {
	t.Parallel()
	needProgram(t, "doas")
	server := startSSHD(t, "AuthorizedKeysFile /etc/authorized_keys\nSetEnv LC_ALL=C", doasAccounts)
	w := newWorkspace(t, map[string]string{"hosts": server.inventory(1)})
	for _, c := range []struct {
		method, user, password string
		code                   int
		want                   string
	}{
		{"su", "bob", "root-pw-2291", 0, "rc=0 >>\nroot\n"},
		{"su", "bob", "", 2, "Missing su password"},
		{"su", "bob", "not-the-one", 2, "Incorrect su password"},
		{"doas", "bob", "", 0, "rc=0 >>\nroot\n"},
		{"community.general.doas", "alice", "alice-pw-7731", 0, "rc=0 >>\nroot\n"},
		{"doas", "alice", "", 2, "Missing doas password"},
		{"doas", "alice", "not-the-one", 2, "Incorrect doas password"},
	} {
		wantAll(
			t,
			w.run(c.code, "muster", "exec", "-i", "hosts", "all", "-a", "id -un", "-b", "--become-method", c.method,
				"-e", "ansible_user="+c.user+" ansible_become_password="+c.password),
			c.want,
		)
	}
}

func TestResetConnectionGivesNewGroupsEvenOverASharedConnection(t *testing.T) {
	t.Parallel()
	needProgram(t, "sudo")
	server := startSSHD(t, "AuthorizedKeysFile /etc/authorized_keys\nSetEnv LC_ALL=C", throwawayAccounts)
	sharing := "-o ControlMaster=auto -o ControlPersist=3 -o ControlPath=" + sharedDirectory(
		t) + "/socket -o BatchMode=yes"
	w := newWorkspace(
		t,
		map[string]string{"hosts": strings.Replace(server.inventory(1), "-o BatchMode=yes", sharing, 1), "play.yml": `
- hosts: all
  gather_facts: false
  tasks:
    - {command: /usr/sbin/usermod -aG carol bob, become: true}
    - {command: id -Gn, register: before}
    - meta: reset_connection
    - {command: id -Gn, register: after}
    - debug: {msg: "{{ before.stdout }}, then {{ after.stdout }}."}
`},
	)
	wantAll(t, w.run(0, "muster", "run", "-i", "hosts", "play.yml", "-e", "ansible_user=bob"), "bob, then bob carol.")
}
