package e2e

import (
	"fmt"
	"strings"
	"testing"
)

const unitPath = "/etc/systemd/system/muster-executor.service"

func TestFleetBootstrapOverSSH(t *testing.T) {
	t.Parallel()
	ssh := startSSHD(t, "", "")
	s := startFleetServer(t)
	s.write("hosts", "[web]\nnode1\n[eu:children]\nweb\n[db]\n"+ssh.inventory(2))
	bootstrap := []string{
		"node",
		"bootstrap",
		"-i",
		"hosts",
		"-l",
		"node1",
		"--prefix",
		s.path("root"),
		"--label",
		"via=ssh",
		"-vvv",
	}
	output := s.run(0, "muster", bootstrap...)
	wantAll(t, output, "joined as node1", "changed=4")
	wantNone(t, output, "muster-join.", "node2")
	wantAll(t, s.run(0, "muster", bootstrap...), "already enrolled as node1", "changed=0")
	if tokens := s.run(0, "muster", "node", "token", "list"); strings.Count(tokens, "\n") != 1 {
		t.Errorf("join tokens are left:\n%s", tokens)
	}
	wantAll(t, s.read("root"+unitPath), "\nKillMode=process\n", "\nRestart=always\n")

	service := strings.Fields(awaitMatch(s.workspace, "root"+unitPath, `ExecStart=(.*)`)[0])
	startLogged(s.workspace, "node1.log", s.command(service[0], service[1:]...))
	s.awaitConnected("node1")
	wantAll(t, s.run(0, "muster", "node", "list"), "db,eu,web  via=ssh")

	// The same name from another machine is refused, and the run says why.
	wantAll(t, s.run(2, "muster", "node", "bootstrap", "-i", "hosts", "-l", "node1", "--prefix", s.path("other")),
		"another node is called node1")

	t.Run("systemd accepts the unit", func(t *testing.T) {
		said := newWorkspace(t, nil).run(0, needProgram(t, "systemd-analyze"), "verify", s.path("root"+unitPath))
		if strings.Contains(said, "muster") {
			t.Error(said)
		}
	})
}

// The node is a mount namespace with its own /etc, /usr/local and /var/lib, and a systemctl that only takes notes.
func TestFleetBootstrapBecomesRootAndStartsTheService(t *testing.T) {
	t.Parallel()
	s := startFleetServer(t)
	ssh := startSSHD(
		t,
		"AuthorizedKeysFile /etc/authorized_keys\nSetEnv HOME=/home/bob\n",
		throwawayAccounts+fmt.Sprintf(`
mount -t tmpfs -o mode=755 tmpfs /usr/local; mount -t tmpfs -o mode=755 tmpfs /var/lib; mkdir /usr/local/bin
printf '#!/bin/sh\necho "$(id -un) $*" >>%s\n' >/usr/local/bin/systemctl; chmod +x /usr/local/bin/systemctl
echo 'Defaults secure_path=/usr/local/bin:/usr/bin:/bin' >>/etc/sudoers
`, s.path("systemctl.log")),
	)
	s.write("hosts", ssh.inventory(1))
	for range 2 {
		s.run(0, "muster", "node", "bootstrap", "-i", "hosts", "-e", "ansible_user=bob", "--become")
	}
	const prepare = "root daemon-reload\nroot enable muster-executor\n"
	got := s.read("systemctl.log")
	if got != prepare+"root restart muster-executor\n"+prepare+"root start muster-executor\n" {
		t.Errorf("systemctl was told:\n%s", got)
	}
}
