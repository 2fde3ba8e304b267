package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const pingPlay = "- hosts: all\n  gather_facts: false\n  tasks:\n    - ping:\n"

func pingOver(t *testing.T, server *sshd, code int, args ...string) string {
	t.Helper()
	w := newWorkspace(t, map[string]string{"hosts": server.inventory(1), "play.yml": pingPlay})
	return w.run(code, "muster", append([]string{"run", "-i", "hosts", "play.yml"}, args...)...)
}

func cachedExecutor(t *testing.T, server *sshd) (string, os.FileInfo) {
	t.Helper()
	stamps, _ := filepath.Glob(server.path("home/.cache/muster/executor-*.ok"))
	if len(stamps) != 1 {
		t.Fatalf("want one cached executor, got %v", stamps)
	}
	path := strings.TrimSuffix(stamps[0], ".ok")
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, info
}

func TestSSHUploadsOnceAndMendsADamagedCache(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, "", "")
	pingOver(t, server, 0)
	path, first := cachedExecutor(t, server)
	if dir, _ := os.Stat(filepath.Dir(path)); dir.Mode().Perm() != 0o700 {
		t.Errorf("the cache has mode %v", dir.Mode())
	}
	pingOver(t, server, 0)
	if _, second := cachedExecutor(t, server); !os.SameFile(first, second) || server.logins() != 2 {
		t.Errorf("want one upload and two logins, got %d logins", server.logins())
	}

	later := time.Now().Add(2 * time.Second)
	server.write("damaged", "#!/bin/sh\necho tampered >&2; exit 1\n")
	server.run(0, "cp", "damaged", path)
	if err := os.Chtimes(path, later, later); err != nil {
		t.Fatal(err)
	}
	pingOver(t, server, 0)
	if _, mended := cachedExecutor(t, server); mended.Size() != first.Size() {
		t.Errorf("the cached executor has %d bytes, not %d", mended.Size(), first.Size())
	}
}

func TestSSHGetsPastBannersAndChattyProfiles(t *testing.T) {
	t.Parallel()
	server := startSSHD(t,
		"Banner $WORK/banner\nForceCommand printf 'Welcome!\\nno newline'; echo noise >&2; eval \"$SSH_ORIGINAL_COMMAND\"",
		"")
	server.write("banner", "Authorised use only\n")
	wantAll(t, pingOver(t, server, 0), "ok: [node1]")
}

func TestSSHNamesWhyALoginGivesNoExecutor(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ config, want string }{
		"no shell":       {"ForceCommand echo This account is currently not available.", "This account is currently not available."},
		"endless output": {"ForceCommand yes", "quieten the shell profile"},
		"wrong key":      {"AuthorizedKeysFile none", "Permission denied"},
		"other platform": {"ForceCommand PATH=$WORK/bin:$PATH; eval \"$SSH_ORIGINAL_COMMAND\"", "GOOS=linux GOARCH=riscv64 go build"},
	} {
		t.Run(name, func(t *testing.T) {
			server := startSSHD(t, c.config, "")
			server.write("bin/uname", "#!/bin/sh\necho Linux riscv64\n")
			server.run(0, "chmod", "+x", "bin/uname")
			wantAll(t, pingOver(t, server, 4), "UNREACHABLE!", c.want)
		})
	}
}

func TestSSHChecksHostKeys(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, "", "")
	server.write("known_hosts", "")
	wantAll(t, pingOver(t, server, 4), "Host key verification failed", "known_hosts")
	server.write("known_hosts", fmt.Sprintf("[127.0.0.1]:%d %s", server.port, server.read("id.pub")))
	wantAll(t, pingOver(t, server, 4), "Host key verification failed")
	if server.logins() != 0 {
		t.Error("it logged in all the same")
	}
}

func TestSSHWithANoexecHome(t *testing.T) {
	t.Parallel()
	const home = "mount -t tmpfs -o noexec tmpfs home; mount -t tmpfs tmpfs /var/tmp\n"
	wantAll(t, pingOver(t, startSSHD(t, "", home), 0), "ok: [node1]")

	nowhere := startSSHD(t, "SetEnv HOME=$WORK/home TMPDIR=$WORK/home",
		home+"for dir in /var/tmp /dev/shm; do mount -t tmpfs -o noexec tmpfs $dir; done")
	wantAll(t, pingOver(t, nowhere, 4), "noexec", "ansible_remote_tmp")
	wantAll(t, pingOver(t, nowhere, 0, "-e", "ansible_remote_tmp="+nowhere.path("programs")), "ok: [node1]")
}

func TestADeadHostIsUnreachableAndTheOthersGoOn(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, "", "")
	w := newWorkspace(t, map[string]string{
		"hosts":    fmt.Sprintf("dead ansible_port=%d\n", freePort(t)) + server.inventory(1),
		"play.yml": pingPlay + "    - command: touch {{ playbook_dir }}/{{ inventory_hostname }}.done\n",
	})
	output := w.run(4, "muster", "run", "-i", "hosts", "play.yml")
	wantAll(t, output, "fatal: [dead]: UNREACHABLE!", "Connection refused", "ok=0    changed=0    unreachable=1",
		"ok=2    changed=1    unreachable=0")
}

func TestSSHRetriesWhenTheServerShedsLogins(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, "MaxStartups 3", "")
	w := newWorkspace(t, map[string]string{"hosts": server.inventory(8), "play.yml": pingPlay})
	w.run(0, "muster", "run", "-i", "hosts", "play.yml")
	if server.logins() != 8 {
		t.Errorf("got %d logins", server.logins())
	}
}

func TestAShedLoginWaitsForMustersOwnSlowOnes(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, "MaxStartups 1", "")
	w := newWorkspace(t, map[string]string{"hosts": server.inventory(2), "play.yml": pingPlay})
	// ssh runs this twice while it holds the server's one place, which is longer than all the pauses between tries.
	w.run(0, "muster", "run", "-i", "hosts", "play.yml", "-e",
		`{"ansible_ssh_args": "-o 'KnownHostsCommand /bin/sleep 3'"}`)
	if server.logins() != 2 {
		t.Errorf("got %d logins", server.logins())
	}
}

func TestBecomeAndPasswords(t *testing.T) {
	t.Parallel()
	needProgram(t, "sudo")
	// The search for leaks runs outside the node's namespace, to see the processes of both sides. It also sees those of
	// other tests, which give the usual password as an argument.
	const ownPassword = "\nusermod -p \"$(openssl passwd -6 alice-pw-9046)\" alice\n"
	server := startSSHD(t, "AuthorizedKeysFile /etc/authorized_keys\nPasswordAuthentication yes\nSetEnv LC_ALL=C",
		throwawayAccounts+ownPassword)
	w := newWorkspace(t, map[string]string{
		"hosts": strings.Replace(server.inventory(1), "-o BatchMode=yes", "", 1), "password": "alice-pw-9046\n",
		"play.yml": `
- hosts: all
  gather_facts: false
  tasks:
    - {command: id -un, register: login}
    - {shell: "id -un; echo $PPID", register: first, become: true, not_if: test $(id -u) != 0}
    - {shell: "id -un; echo $PPID", register: second, become: true}
    - {copy: {src: large, dest: /var/tmp/large}, become: true, become_user: carol}
    - {stat: {path: /var/tmp/large, get_mime: false}, register: large}
    - {shell: "for p in $(pgrep 'muster|executor|sudo|^ssh$'); do cat /proc/$p/cmdline /proc/$p/environ; done 2>/dev/null | grep -ac 'pw-904[6]' || true", register: leaks, delegate_to: localhost}
    - debug:
        msg: >-
          {{ login.stdout }} became {{ first.stdout_lines[0] }}, same child: {{ first.stdout == second.stdout }},
          {{ large.stat.pw_name }} got {{ large.stat.size }}, leaks: {{ leaks.stdout }}
`, "large": strings.Repeat("x", 3<<20),
	})
	run := func(code int, args ...string) string {
		return w.run(code, "muster", append([]string{"run", "-i", "hosts", "play.yml", "-vvv"}, args...)...)
	}
	const rest = " became root, same child: True, carol got 3145728, leaks: 0"
	wantAll(t, run(0, "-e", "ansible_user=bob"), "bob"+rest)
	wantAll(t, run(0, "-e", "ansible_user=bob planted=alice-pw-9046"), "leaks: 1")
	wantAll(t, run(2, "-e", "ansible_user=alice"), "Missing sudo password")
	wantAll(t, run(2, "-e", "ansible_user=alice ansible_become_password=not-the-one"), "Incorrect sudo password")

	output := run(0, "-e", "ansible_user=alice", "--become-password-file", "password",
		"--connection-password-file", "password", "-e", "ansible_ssh_extra_args=-oPubkeyAuthentication=no")
	wantAll(t, output, "alice"+rest)
	wantNone(t, output, "alice-pw")
	wantAll(t, server.read("log"), "Accepted password for alice")
}
