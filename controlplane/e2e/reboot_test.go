package e2e

import (
	"strings"
	"testing"
)

func runOver(t *testing.T, server *sshd, code int, tasks string, files map[string]string) (*workspace, string) {
	t.Helper()
	w := newWorkspace(t, files)
	w.write("hosts", server.inventory(1))
	w.write("play.yml",
		"- hosts: all\n  gather_facts: false\n  tasks:\n"+strings.ReplaceAll(tasks, "$NODE", server.dir))
	return w, w.run(code, "muster", "run", "-i", "hosts", "play.yml")
}

// pretendedBoot kills the executor that starts it, and has the test's sshd refuse logins for a second.
const (
	pretendedBoot = `echo boot >>$1/boots; touch $1/down; (sleep 1; rm $1/down) >/dev/null 2>&1 &
kill -9 $2`
	unlessDown = `ForceCommand [ ! -e $WORK/down ] && eval "$SSH_ORIGINAL_COMMAND"`
)

func TestRebootOutlivesItsStream(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, unlessDown, "")
	server.write("boot.sh", pretendedBoot)
	server.write("boots", "boot\n")
	_, output := runOver(t, server, 0, `
    - reboot: {reboot_command: "sh $NODE/boot.sh $NODE $PPID", boot_time_command: wc -l $NODE/boots}
      register: done
    - assert: {that: done.rebooted}
    - reboot: {reboot_command: /bin/true, boot_time_command: echo same, reboot_timeout: 1}
      ignore_errors: true
    - reboot: {reboot_command: "false", boot_time_command: echo same}
      ignore_errors: true
    - shell: sh $NODE/boot.sh $NODE $PPID
      ignore_errors: true
    - wait_for_connection: {timeout: 60}
    - ping:
`, nil)
	wantAll(t, output, "Timed out waiting for last boot time check (timeout=1)", "Reboot command failed",
		"unreachable=0", "ignored=3")
	if got := server.read("boots"); got != "boot\nboot\nboot\n" {
		t.Errorf("want each command to have run once, got %q", got)
	}
}

func TestWaitingInVainIsAFailure(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, unlessDown, "")
	server.write("down", "")
	_, output := runOver(t, server, 2, "    - wait_for_connection: {timeout: 1}\n", nil)
	wantAll(t, output, "timed out waiting for ping module test", "unreachable=0", "failed=1")
}

func TestRebootSparesTheControlPlane(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, nil)
	wantAll(t,
		w.run(2, "muster", "exec", "localhost", "-m", "reboot", "-a", "reboot_command=/bin/true reboot_timeout=1"),
		"would reboot the control node")
}

func TestRawScriptAndSynchronizeOverSSH(t *testing.T) {
	t.Parallel()
	needProgram(t, "rsync")
	server := startSSHD(t, "", "")
	server.write("my site/stale", "")
	w, output := runOver(t, server, 0, `
    - raw: echo $SSH_CONNECTION a=b
      register: said
    - script: '"my script" {{ said.stdout.split()[-1] }}'
      register: ran
    - assert: {that: ["said.stdout.startswith('127.0.0.1')", "ran.stdout_lines == ['a=b']"]}
    - synchronize: {src: site/, dest: $NODE/my site, delete: true}
      check_mode: true
    - ansible.posix.synchronize: {src: site/, dest: $NODE/my site, delete: true}
    - synchronize: {src: site/, dest: $NODE/my site, delete: true}
    - synchronize: {src: $NODE/my site/, dest: $NODE/twin}
      delegate_to: "{{ inventory_hostname }}"
    - synchronize: {src: $NODE/twin, dest: back/, mode: pull}
`, map[string]string{"files/site/index": "hello", "files/my script": "#!/bin/sh\necho $1"})
	wantAll(t, output, "ok=8", "changed=6")
	if w.read("back/twin/index") != "hello" {
		t.Error("the tree did not make its round trip")
	}
	server.run(1, "test", "-e", "my site/stale")
}
