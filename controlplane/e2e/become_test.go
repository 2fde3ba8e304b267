package e2e

import (
	"fmt"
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

// becomeServer starts a server with [doasAccounts], and after them the account app and a further set-up script.
func becomeServer(t *testing.T, setUp string) *sshd {
	t.Helper()
	needProgram(t, "sudo")
	const app = "useradd -m -s /bin/sh app; echo 'export FROM=profile' >/home/app/.profile\n"
	return startSSHD(t, "AuthorizedKeysFile /etc/authorized_keys\nSetEnv LC_ALL=C LANGUAGE=de",
		doasAccounts+app+setUp)
}

func TestBecomeRecipes(t *testing.T) {
	t.Parallel()
	server := becomeServer(t, `
for name in strict guarded narrow; do useradd -m -s /bin/sh -p "$(openssl passwd -6 shared-pw-5512)" $name; done
cat >>/etc/sudoers <<END
Defaults:strict,guarded requiretty,use_pty
strict ALL=(ALL) NOPASSWD: ALL
guarded ALL=(ALL) ALL
narrow ALL=(root) NOPASSWD: $(command -v su) - app -c *
END`)
	w := newWorkspace(t, map[string]string{
		"large": strings.Repeat("\x03\r\n\x00", 1<<18),
		"play.yml": `
- hosts: all
  gather_facts: false
  become: true
  become_user: app
  tasks:
    - {copy: {src: large, dest: "/home/app/{{ inventory_hostname }}"}}
    - {shell: "find /etc/passwd >/dev/null && echo $(id -un) ${FROM-none} ${LANGUAGE-unset}", register: seen}
    - debug: {msg: "{{ inventory_hostname }} saw {{ seen.stdout }}."}
`,
	})
	const (
		ofAlice = "ansible_user=alice ansible_become_password=alice-pw-7731 "
		shared  = " ansible_become_password=shared-pw-5512"
		sudoSu  = " ansible_become_method=su ansible_become_exe='sudo su -'"
	)
	recipes := []struct{ host, variables, want string }{
		{"plain", "ansible_user=bob", "plain saw app none de."},
		{"login", "ansible_user=bob ansible_become_flags=-i", "login saw app profile de."},
		{"shell", ofAlice + "ansible_become_flags='-H -s'", "shell saw app none de."},
		{"joined", ofAlice + "ansible_become_flags=-Hni", "joined saw app profile de."},
		{"narrow", "ansible_user=narrow" + sudoSu, "narrow saw app profile unset."},
		{"unasked", "ansible_user=narrow" + sudoSu + shared, "unasked saw app profile unset."},
		{"asked", ofAlice + sudoSu, "asked saw app profile unset."},
		{"strict", "ansible_user=strict", "strict saw app none de."},
		{"guarded", "ansible_user=guarded" + shared, "guarded saw app none de."},
		{"missing", "ansible_user=guarded", "Missing sudo password"},
		{"wrong", "ansible_user=guarded ansible_become_password=not-the-one", "Incorrect sudo password"},
		{"stranger", "ansible_user=bob ansible_become_method=su ansible_become_user=ghost", "ghost does not exist"},
	}
	var hosts strings.Builder
	for _, recipe := range recipes {
		// Each has an executor of its own, since sudo remembers for whom it has taken a password.
		fmt.Fprintf(&hosts, "%s %s ansible_ssh_extra_args=-oSendEnv=%[1]s\n", recipe.host, recipe.variables)
	}
	w.write("hosts", hosts.String()+server.inventory(0))
	output := w.run(2, "muster", "run", "-i", "hosts", "play.yml")
	for _, recipe := range recipes {
		wantAll(t, output, recipe.want)
	}
	wantNone(t, output, "-pw-", "[muster ")
}

func TestNoTaskCanTellThatAChildIsKept(t *testing.T) {
	t.Parallel()
	server := becomeServer(t, `
echo 'Defaults env_file=/etc/environment' >>/etc/sudoers
echo 'root ALL=(ALL) ALL' >>/etc/sudoers`)
	w := newWorkspace(t, map[string]string{
		"hosts":          server.inventory(1),
		"library/who.py": "from ansible.module_utils.basic import AnsibleModule\nAnsibleModule({}).exit_json()\n",
		"play.yml": `
- hosts: all
  gather_facts: false
  become: true
  vars: {ansible_user: bob}
  tasks:
    - {shell: echo $PPID, become_user: app, register: first}
    - {stat: {path: /etc}}
    - {shell: echo $PPID, become_user: app, register: second}
    - assert: {that: first.stdout == second.stdout}

    - user: {name: app, groups: carol, append: true}
    - {shell: id -Gn | grep carol, become_user: app}
    - shell: echo ADDED=later >>/etc/environment
    - shell: test "$ADDED" = later
    - {shell: echo 'export FROM=edit' >>.profile, become_user: app, become_flags: -i}
    - {shell: test "$FROM" = edit, become_user: app, become_flags: -i}

    - {who: , become_user: app}
    - user: {name: app, home: /home/moved, move_home: true}
    - {ping: , become_user: app}
    - command: /usr/sbin/usermod --uid 4711 app
    - {ping: , become_user: app}
    - {command: /usr/sbin/userdel app, vars: {ansible_user: alice, ansible_become_password: alice-pw-7731}}

    - lineinfile: {path: /etc/sudoers, regexp: ^bob, state: absent}
    - {ping: , register: revoked, ignore_errors: true}
    - assert: {that: revoked is failed}
`,
	})
	needProgram(t, "ansible")
	w.run(0, "muster", "run", "-i", "hosts", "play.yml")
}

func TestRemoteTmpServesBecomeAndScriptsWhereAllElseIsNoexec(t *testing.T) {
	t.Parallel()
	needProgram(t, "sudo")
	server := startSSHD(t, "AuthorizedKeysFile /etc/authorized_keys\nSetEnv LC_ALL=C", throwawayAccounts+`
mkdir -m 1777 /mnt/programs
mount --bind /tmp /tmp; mount -t tmpfs tmpfs /dev/shm
for dir in /home /var/tmp /tmp /dev/shm; do mount -o remount,bind,noexec $dir; done`)
	w := newWorkspace(t, map[string]string{"hosts": server.inventory(1), "who.sh": "#!/bin/sh\nid -un\n"})
	run := func(code int, variables string) string {
		return w.run(code, "muster", "exec", "-i", "hosts", "all", "-m", "script", "-a", "who.sh",
			"-b", "--become-user", "alice", "-e", "ansible_user=bob "+variables)
	}
	wantAll(t, run(4, ""), "noexec", "set ansible_remote_tmp")
	wantAll(t, run(2, "ansible_remote_tmp=/mnt/programs/only/bob"), "cannot become alice", "set ansible_remote_tmp")
	wantAll(t, run(0, "ansible_remote_tmp=/mnt/programs"), `"alice"`)
}

// sudo's log of input shows all that the other user's process is sent.
func TestTheUserThatATaskBecomesIsNotSentThePassword(t *testing.T) {
	t.Parallel()
	server := becomeServer(t, `echo 'Defaults>app log_input,!compress_io,iolog_dir=/home/iolog' >>/etc/sudoers`)
	w := newWorkspace(t, map[string]string{
		"hosts": server.inventory(1),
		"play.yml": `
- hosts: all
  gather_facts: false
  become: true
  tasks:
    - {command: echo marker-5521, become_user: app}
    - {shell: "cat /home/iolog/*/*/*/stdin | grep -aoE 'marker-552[0-9]|alice-pw-773[0-9]' | sort -u", register: sent}
    - debug: {msg: "app was sent {{ sent.stdout_lines | join(' and ') }}."}
`,
	})
	const login = "ansible_user=alice ansible_become_password=alice-pw-7731"
	wantAll(t, w.run(0, "muster", "run", "-i", "hosts", "play.yml", "-e", login), "app was sent marker-5521.")
}

func TestObservingAheadMakesNoLoginAndALoginVoidsIt(t *testing.T) {
	t.Parallel()
	server := becomeServer(t, `echo 'echo login >>~/logins' >>/home/app/.profile; chmod 755 /home/app`)
	w := newWorkspace(t, map[string]string{
		"hosts": server.inventory(1),
		"play.yml": `
- hosts: all
  gather_facts: false
  become_user: app
  become_flags: -i
  vars: {ansible_user: bob}
  tasks:
    - ping:
    - ping:
    - {stat: {path: /home/app/logins}, register: before}
    - {ping: , become: true, when: before is defined}
    - {stat: {path: /home/app/logins}, register: after}
    - assert: {that: [not before.stat.exists, after.stat.exists]}

    # The change retires the child that has read the profile, and the host never gets to the task after it.
    - become: true
      block:
        - ping:
        - ping:
        - {copy: {content: new, dest: /home/app/conf}, failed_when: true}
        - ping:
      rescue:
        - {command: wc -l /home/app/logins, become: false, register: logins}
        - debug: {var: logins.stdout}
`,
	})
	wantAll(t, w.run(0, "muster", "run", "-i", "hosts", "play.yml"), "All assertions passed", "1 /home/app/logins")
}
