package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func echoes(t *testing.T, terminal *os.File) bool {
	t.Helper()
	state, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
	if err != nil {
		t.Fatal(err)
	}
	return state.Lflag&unix.ECHO != 0
}

func TestTheQuestionsOfManyLoginsComeOneAtATime(t *testing.T) {
	t.Parallel()
	const (
		hosts      = 10
		aboutKey   = "Are you sure you want to continue connecting"
		passphrase = "Enter passphrase for key"
	)
	server := startSSHD(t, "", "")
	server.write("known_hosts", "")
	server.run(0, "ssh-keygen", "-q", "-p", "-a", "1", "-N", "key-phrase-4417", "-f", "id")
	// To ssh they are three servers. The last is to be refused.
	var inventory strings.Builder
	for i := range hosts {
		fmt.Fprintf(&inventory, "node%d ansible_ssh_extra_args='-o SendEnv=N%[1]d -o HostKeyAlias=server%d'\n", i, i%3)
	}
	w := newWorkspace(t, map[string]string{
		"hosts":    inventory.String() + server.askingInventory(0),
		"play.yml": pingPlay,
	})
	terminal, shown, wait := w.onTerminal("run", "-i", "hosts", "play.yml", "--no-fold")

	phrases := []string{"mistyped-phrase", "key-phrase-4417"}
	for asked := 1; asked <= 3+2; asked++ {
		questions := func() int {
			return strings.Count(shown.String(), aboutKey) + strings.Count(shown.String(), passphrase)
		}
		eventually(t, "it asks", func() bool { return questions() >= asked })
		screen := shown.String()
		if questions() > asked {
			t.Fatalf("a question came before the last had its answer:\n%s", screen)
		}
		answer := "yes"
		if strings.LastIndex(screen, passphrase) > strings.LastIndex(screen, aboutKey) {
			eventually(t, "it hides what is typed", func() bool { return !echoes(t, terminal) })
			answer, phrases = phrases[0], phrases[1:]
		} else if strings.HasPrefix(screen[strings.LastIndex(screen, "of host '"):], "of host 'server2") {
			answer = "no"
		}
		if _, err := io.WriteString(terminal, answer+"\n"); err != nil {
			t.Fatal(err)
		}
	}
	eventually(t, "it ends without another question", func() bool { return strings.Contains(shown.String(), "RECAP") })
	wait(4)
	if refused := strings.Count(shown.String(), "UNREACHABLE"); refused != 3 || server.logins() != hosts-3 {
		t.Errorf("%d hosts were refused, and %d logged in to:\n%s", refused, server.logins(), shown)
	}
	wantNone(t, shown.String(), "-phrase")
}
