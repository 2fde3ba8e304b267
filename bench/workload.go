package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"
)

// writeWorkload writes site.yml: file, copy, template, lineinfile and a guarded
// command in equal parts, beneath the directory that the variable state names.
func (l *lab) writeWorkload(tasks int) {
	l.write("app.conf.j2",
		"name={{ inventory_hostname }}\n{% for key, value in settings | dictsort %}\n{{ key }}={{ value }}\n{% endfor %}\n")
	var play strings.Builder
	play.WriteString(`- hosts: all
  gather_facts: false
  vars:
    root: "{{ playbook_dir }}/{{ state | default('muster') }}/{{ inventory_hostname }}"
    settings: {port: 8080, workers: 4, log_level: info}
  tasks:
`)
	for round := range tasks / 5 {
		fmt.Fprintf(&play, `    - file: {path: "{{ root }}/%[1]d", state: directory, mode: "0755"}
    - copy: {content: "round %[1]d\n", dest: "{{ root }}/%[1]d/motd", mode: "0644"}
    - template: {src: app.conf.j2, dest: "{{ root }}/%[1]d/app.conf", mode: "0644"}
    - lineinfile: {path: "{{ root }}/%[1]d/limits", regexp: "^nofile", line: nofile=4096, create: true}
    - command: {cmd: "touch {{ root }}/%[1]d/done", creates: "{{ root }}/%[1]d/done"}
`, round)
	}
	l.write("site.yml", play.String())
	l.write("local.ini", "localhost ansible_connection=local\n")
}

func localWorkload(l *lab) {
	l.writeWorkload(200)
	l.write("ansible.cfg", "[connection]\npipelining = true\n")
	l.compare("local.ini", "localhost", nil)
}

// compare converges all hosts under muster, and the sample host under Ansible too,
// and checks that both left the same. Then it times both on muster's state, in
// which neither may find anything to change. Any logins are timed in turn with muster.
func (l *lab) compare(inventory, sample string, logins func()) {
	changed := regexp.MustCompile(`changed=[1-9]`)
	pass := func(cmd *exec.Cmd, converged bool) {
		if changed.MatchString(output(cmd)) == converged {
			check(fmt.Errorf("%s: only the first run should change something", cmd))
		}
	}
	ours := func() *exec.Cmd {
		cmd := l.command("muster", "run", "-i", inventory, "site.yml")
		cmd.Env = append(cmd.Env, "ANSIBLE_CONFIG="+l.path("empty.cfg")) // It logs in afresh every time.
		return cmd
	}
	l.write("empty.cfg", "")
	pass(ours(), false)
	pass(l.ansible("-i", inventory, "site.yml", "-e", "state=ansible", "-l", sample), false)
	ansible := race(1, func() { pass(l.ansible("-i", inventory, "site.yml"), true) })[0]
	work := []func(){func() { pass(ours(), true) }}
	if logins != nil {
		work = append(work, logins)
	}
	raced := race(9, work...)
	muster := raced[0]
	state := snapshot(l.path("muster/" + sample))
	if !maps.Equal(state, snapshot(l.path("ansible/"+sample))) {
		check(errors.New("muster and Ansible left different states"))
	}
	row("same state", "%d paths on %s", len(state), sample)
	row(l.ansibleVersion(), "%s", ansible)
	row("muster", "%s", muster)
	row("ratio", "%.0fx", ansible.over(muster))
	if logins != nil {
		row("the logins alone", "%s; muster takes %.2fx that", raced[1], muster.over(raced[1]))
	}
	if cmd := l.mitogen("-i", inventory, "site.yml"); cmd == nil {
		row("Mitogen", "left out; install Debian's ansible-mitogen and ansible-core")
	} else {
		mitogen := race(1, func() { pass(cmd, true) })[0]
		versions := output(
			l.command("dpkg-query", "-W", "-f", "${Package} ${Version} ", "ansible-mitogen", "ansible-core"))
		row("Mitogen", "%s, %.0fx; %s", mitogen, mitogen.over(muster), versions)
	}
}

// snapshot maps each path beneath root to its mode and content.
func snapshot(root string) map[string]string {
	state := map[string]string{}
	check(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		check(err)
		content, _ := os.ReadFile(path) // A directory has none.
		state[path[len(root):]] = must(entry.Info()).Mode().String() + string(content)
		return nil
	}))
	return state
}

const sshHosts = 20

func (l *lab) writeSSHInventory(port int) {
	var inventory strings.Builder
	for i := range sshHosts { // Distinct arguments, so that no tool can serve two hosts over one connection.
		fmt.Fprintf(&inventory, "node%d ansible_ssh_extra_args=\"-o SendEnv=NODE%[1]d\"\n", i)
	}
	l.write("ssh.ini", inventory.String()+fmt.Sprintf(`[all:vars]
ansible_host=127.0.0.1
ansible_port=%d
ansible_ssh_private_key_file=%[2]s/id
ansible_ssh_common_args=-o UserKnownHostsFile=%[2]s/known_hosts
ansible_control_path=%[2]s/{{ inventory_hostname }}.sock
`, port, l.dir))
}

func sshWorkload(l *lab) {
	l.writeWorkload(50)
	port, stop := l.startSSHD()
	defer stop()
	l.writeSSHInventory(port)
	l.write("ansible.cfg", fmt.Sprintf(
		"[defaults]\nforks = %d\n[connection]\npipelining = true\n[ssh_connection]\nssh_args = -o ControlMaster=auto -o ControlPersist=60s\n",
		sshHosts))
	l.compare("ssh.ini", "node0", func() {
		var all sync.WaitGroup
		failures := make([]error, sshHosts)
		for i := range sshHosts {
			all.Go(func() {
				failures[i] = l.command("ssh", "-p", fmt.Sprint(port), "-i", "id", "-o",
					"UserKnownHostsFile=known_hosts", "127.0.0.1", "true").
					Run()
			})
		}
		all.Wait()
		check(errors.Join(failures...))
	})
}

func (l *lab) startSSHD() (port int, stop func()) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	port = listener.Addr().(*net.TCPAddr).Port
	check(listener.Close())
	for _, key := range []string{"id", "hostkey"} {
		output(l.command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key))
	}
	l.write("known_hosts", fmt.Sprintf("[127.0.0.1]:%d %s", port, must(os.ReadFile(l.path("hostkey.pub")))))
	l.write("home/.keep", "")
	l.write("sshd_config", fmt.Sprintf(`ListenAddress 127.0.0.1:%d
HostKey %[2]s/hostkey
AuthorizedKeysFile %[2]s/id.pub
PidFile none
StrictModes no
PasswordAuthentication no
MaxStartups 500
SetEnv HOME=%[2]s/home
Subsystem sftp internal-sftp
`, port, l.dir))
	argv := []string{"/usr/sbin/sshd", "-D", "-E", l.path("sshd.log"), "-f", l.path("sshd_config")}
	if os.Geteuid() == 0 { // As root it wants /run/sshd, which is not ours to make.
		argv = append(
			[]string{
				"unshare",
				"--mount",
				"sh",
				"-c",
				`mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd && exec "$@"`,
				"sh",
			},
			argv...)
	}
	server := l.command(argv[0], argv[1:]...)
	check(server.Start())
	stop = func() {
		sockets, _ := filepath.Glob(l.path("*.sock")) // Ansible's connections outlive it.
		for _, socket := range sockets {
			_ = exec.Command("ssh", "-S", socket, "-O", "exit", "127.0.0.1").Run()
		}
		_ = server.Process.Kill()
		_ = server.Wait()
	}
	for range 100 {
		if log, _ := os.ReadFile(l.path("sshd.log")); strings.Contains(string(log), "Server listening") {
			return port, stop
		}
		time.Sleep(100 * time.Millisecond)
	}
	stop()
	panic(failure{errors.New("sshd did not start; install openssh-server")})
}
