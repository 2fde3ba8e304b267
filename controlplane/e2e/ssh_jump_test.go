package e2e

import (
	"flag"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

var (
	burstHosts  = flag.Int("burst.hosts", 24, "how many hosts lie behind one sshd")
	burstRounds = flag.Int("burst.rounds", 1, "how often they are all logged in to")
)

// configFor returns an ssh configuration in which the server has the name given.
func (s *sshd) configFor(name string) string {
	return fmt.Sprintf("Host %s\n HostName 127.0.0.1\n Port %d\n IdentityFile %s\n UserKnownHostsFile %s\n",
		name, s.port, s.path("id"), s.path("known_hosts"))
}

// forwardTo returns a new port on loopback that leads to another.
func forwardTo(t *testing.T, port int) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // However it ends, the other side is hung up on.
		_ = to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
			if err != nil {
				_ = near.Close()
				continue
			}
			go pass(near, far)
			go pass(far, near)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

// Every host has a name of its own, so only ssh's configuration tells that they meet at one server.
func TestABurstOfHostsBehindOneServerAllGetIn(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]string{
		"target":       "",
		"ProxyJump":    "ProxyJump bastion",
		"ProxyCommand": "ProxyCommand ssh -F config -q -W %h:%p bastion",
	} {
		t.Run(name, func(t *testing.T) {
			bastion := startSSHD(t, "", "")
			config := bastion.configFor("node* bastion")
			if way != "" {
				// Here the targets differ in their ports too.
				inner := startSSHD(t, "MaxStartups 1000", "")
				config = bastion.configFor("bastion")
				for i := 1; i <= *burstHosts; i++ {
					config += fmt.Sprintf("Host node%d\n Port %d\n HostKeyAlias [127.0.0.1]:%d\n",
						i, forwardTo(t, inner.port), inner.port)
				}
				config += inner.configFor("node*") + way + "\n"
			}
			w := newWorkspace(t, map[string]string{
				"config":   config + "Host *\n BatchMode yes\n KexAlgorithms curve25519-sha256\n",
				"hosts":    fmt.Sprintf("node[1:%d] ansible_ssh_args='-F config'", *burstHosts),
				"play.yml": pingPlay,
			})
			w.run(0, "muster", "run", "-i", "hosts", "play.yml", "-l", "node1") // The others find its upload.
			for range *burstRounds {
				output := w.run(0, "muster", "run", "-i", "hosts", "play.yml")
				if got := strings.Count(output, "ok: [node"); got != *burstHosts {
					t.Errorf("%d hosts answered:\n%s", got, output)
				}
			}
			t.Logf("the server took %d logins", bastion.logins())
			wantNone(t, bastion.read("log"), "MaxStartups")
		})
	}
}

func TestSynchronizeIsPacedAndAnsweredLikeAnyLogin(t *testing.T) {
	t.Parallel()
	needProgram(t, "rsync")
	server := startSSHD(t, "MaxStartups 2", "")
	server.run(0, "ssh-keygen", "-q", "-p", "-a", "1", "-N", "key-phrase-4417", "-f", "id")
	w := newWorkspace(t, map[string]string{
		"hosts":     server.askingInventory(6) + "ansible_private_key_passphrase=key-phrase-4417\n",
		"site/page": "hello",
	})
	w.run(0, "muster", "exec", "-i", "hosts", "all", "-m", "synchronize",
		"-a", "src=site/ dest="+w.path("{{inventory_hostname}}"))
	wantAll(t, w.read("node1/page")+w.read("node6/page"), "hellohello")
}

func TestAJumpHostIsNotSentTheTargetsPassword(t *testing.T) {
	t.Parallel()
	const config = "PasswordAuthentication yes\nAuthorizedKeysFile /etc/authorized_keys"
	bastion := startSSHD(t, config, throwawayAccounts)
	target := startSSHD(t, config, throwawayAccounts)
	w := newWorkspace(t, map[string]string{
		"config": bastion.configFor("open shut") + target.configFor("node") +
			"Host shut node\n PubkeyAuthentication no\nHost *\n User alice\n",
		"hosts":    "node ansible_password=alice-pw-7731 ansible_ssh_args='-F config -J {{ jump }}'",
		"play.yml": pingPlay,
	})
	run := func(code int, variables string) string {
		return w.runWithoutTerminal(code, "run", "-i", "hosts", "play.yml", "-e", variables)
	}
	run(0, "jump=open")
	wantAll(t, target.read("log"), "Accepted password for alice")

	wantAll(t, run(4, "jump=shut"), "A jump host asked for a password", "ansible_sshpass_prompt")
	wantNone(t, bastion.read("log"), "Accepted password")

	run(0, "jump=shut ansible_sshpass_prompt=assword")
	wantAll(t, bastion.read("log"), "Accepted password for alice")
}

func TestAKeysPassphraseCanBeGiven(t *testing.T) {
	t.Parallel()
	const phrase = "key-phrase-4417"
	server := startSSHD(t, "", "")
	server.run(0, "ssh-keygen", "-q", "-p", "-a", "1", "-N", phrase, "-f", "id")
	w := newWorkspace(t, map[string]string{
		"hosts":    server.askingInventory(1),
		"play.yml": pingPlay + "    - debug: {var: 'hostvars[inventory_hostname]'}\n",
		"key.yml":  fmt.Sprintf("ansible_ssh_private_key_file: /dev/null\nansible_private_key: %q", server.read("id")),
	})
	const right, wrong = "ansible_private_key_passphrase=" + phrase, "ansible_private_key_passphrase=not-the-one"
	for _, c := range []struct {
		variables []string
		code      int
		want      string
	}{
		{[]string{right}, 0, "ok: [node1]"},
		{[]string{"ansible_password=" + phrase + " ansible_sshpass_prompt=passphrase"}, 0, "ok: [node1]"},
		{[]string{"@key.yml", right}, 0, "ok: [node1]"},
		{[]string{wrong}, 4, "ansible_private_key_passphrase does not open"},
		{[]string{"@key.yml", wrong}, 4, "give the right one as ansible_private_key_passphrase"},
		{[]string{"ansible_password=" + phrase}, 4, "The key has a passphrase"},
	} {
		args := []string{"run", "-i", "hosts", "play.yml"}
		for _, variables := range c.variables {
			args = append(args, "-e", variables)
		}
		output := w.runWithoutTerminal(c.code, args...)
		wantAll(t, output, c.want)
		wantNone(t, output, phrase, strings.Split(server.read("id"), "\n")[2])
	}
}

func TestOnePassphraseOpensTheKeyForAJumpHostAndItsTarget(t *testing.T) {
	t.Parallel()
	server := startSSHD(t, "", "")
	server.run(0, "ssh-keygen", "-q", "-p", "-a", "1", "-N", "key-phrase-4417", "-f", "id")
	w := newWorkspace(t, map[string]string{
		"config":   server.configFor("node bastion"),
		"hosts":    "node ansible_private_key_passphrase=key-phrase-4417 ansible_ssh_args='-F config -J bastion'",
		"play.yml": pingPlay,
	})
	wantAll(t, w.runWithoutTerminal(0, "run", "-i", "hosts", "play.yml"), "ok: [node]")
}
