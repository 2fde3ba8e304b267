package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// sshd is an OpenSSH server on loopback, for the user who runs the test.
type sshd struct {
	*workspace
	port int
}

func freePort(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// startSSHD starts a server whose logins have the home "home" in its directory.
// Config comes before the defaults. A set-up script, if given, runs first as
// root, in the namespaces of mounts and processes that the server then lives in.
func startSSHD(t *testing.T, config, setUp string) *sshd {
	t.Helper()
	server := needProgram(t, "sshd")
	needProgram(t, "ssh")
	s := &sshd{newWorkspace(t, map[string]string{"home/.keep": ""}), freePort(t)}
	for _, key := range []string{"id", "hostkey"} {
		s.run(0, needProgram(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key)
	}
	s.write("known_hosts", fmt.Sprintf("[127.0.0.1]:%d %s", s.port, s.read("hostkey.pub")))
	s.write("sshd_config", strings.ReplaceAll(config+`
ListenAddress 127.0.0.1:`+strconv.Itoa(s.port)+`
HostKey $WORK/hostkey
AuthorizedKeysFile $WORK/id.pub
PidFile none
StrictModes no
PasswordAuthentication no
SetEnv HOME=$WORK/home
`, "$WORK", s.dir))

	argv := []string{server, "-D", "-E", s.path("log"), "-f", s.path("sshd_config")}
	if setUp != "" {
		needRoot(t)
	}
	if os.Geteuid() == 0 { // As root it wants /run/sshd, which must not be made on this machine.
		script := "set -e; mount -t tmpfs -o mode=755 tmpfs /run; mkdir /run/sshd\n" + setUp + "\nexec \"$@\""
		unshare := []string{needProgram(t, "unshare"), "--mount"}
		if setUp != "" {
			// The accounts of all tests have the same numbers, and usermod refuses one that it sees any process of.
			unshare = append(unshare, "--pid", "--mount-proc", "--kill-child")
		}
		argv = slices.Concat(unshare, []string{"sh", "-c", script, "sh"}, argv)
	}
	cmd := s.command(argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	startUntilCleanup(t, cmd)
	eventually(t, "sshd listens", func() bool { return strings.Contains(s.read("log"), "Server listening") })
	return s
}

func startUntilCleanup(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// inventory names the hosts node1, node2 and so on, each with a connection of its own.
func (s *sshd) inventory(hosts int) string {
	var out strings.Builder
	for i := 1; i <= hosts; i++ {
		fmt.Fprintf(&out, "node%d ansible_ssh_extra_args=\"-o SendEnv=NODE%d\"\n", i, i)
	}
	me, err := user.Current()
	if err != nil {
		s.t.Fatal(err)
	}
	fmt.Fprintf(&out,
		"[all:vars]\nansible_host=127.0.0.1\nansible_port=%d\nansible_user=%s\nansible_ssh_private_key_file=%s\n",
		s.port, me.Username, s.path("id"))
	fmt.Fprintf(&out, "ansible_ssh_common_args=-F /dev/null -o BatchMode=yes -o UserKnownHostsFile=%s\n",
		s.path("known_hosts"))
	return out.String()
}

// askingInventory is [sshd.inventory] for an ssh that may ask questions.
func (s *sshd) askingInventory(hosts int) string {
	return strings.Replace(s.inventory(hosts), "-o BatchMode=yes", "", 1)
}

// runWithoutTerminal keeps muster from asking whoever runs the tests.
func (w *workspace) runWithoutTerminal(code int, args ...string) string {
	w.t.Helper()
	return w.run(code, needProgram(w.t, "setsid"), append([]string{"--wait", "muster"}, args...)...)
}

func (s *sshd) logins() int { return strings.Count(s.read("log"), "Accepted ") }

// throwawayAccounts is a set-up script that gives the namespace its own /etc,
// with the users alice, who sudoes with the password "alice-pw-7731", bob, who
// needs none, and carol, who has no home.
const throwawayAccounts = `
mount -t tmpfs tmpfs /mnt; mkdir /mnt/upper /mnt/work
mount -t overlay -o lowerdir=/etc,upperdir=/mnt/upper,workdir=/mnt/work overlay /etc
for dir in /home /var/tmp /var/log /var/mail /var/lib/sudo; do [ ! -d $dir ] || mount -t tmpfs tmpfs $dir; done
export PATH=$PATH:/usr/sbin
useradd -m -s /bin/sh alice; useradd -m -s /bin/sh -p '*' bob; useradd -M -s /usr/sbin/nologin carol
chmod 700 /home/alice /home/bob
usermod -p "$(openssl passwd -6 alice-pw-7731)" alice
printf 'alice ALL=(ALL) ALL\nbob ALL=(ALL) NOPASSWD: ALL\n' >/etc/sudoers
cp id.pub /etc/authorized_keys
`
