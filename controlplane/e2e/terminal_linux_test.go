package e2e

import (
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// screen is what a program has shown on its terminal.
type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func TestAnswersTypedAtPrivatePromptsAreSecrets(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, map[string]string{"pw": "typed-vault-3310", "vars.yml": "vaulted: from-the-vault-6621", "play.yml": `
- hosts: all
  gather_facts: false
  vars_files: [vars.yml]
  vars_prompt:
    - {name: private_answer, prompt: Key}
    - {name: public_answer, prompt: Colour, private: false, default: blue}
  tasks:
    - {pause: {prompt: Code, echo: false}, register: code}
    - copy: {content: "{{ private_answer }} {{ public_answer }} {{ code.user_input }} {{ vaulted }}", dest: out, mode: "0600"}
    - debug: {msg: "got {{ lookup('file', 'out') }} under {{ lookup('file', 'pw') }}"}
`})
	w.run(0, "muster", "vault", "encrypt", "--vault-password-file", "pw", "vars.yml")
	cmd := w.command("muster", "run", "-i", "h,", "-c", "local", "play.yml", "-J", "-v")
	terminal, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	shown, drained := &screen{}, make(chan struct{})
	go func() {
		_, _ = io.Copy(shown, terminal) // It ends with an error when the program has gone.
		close(drained)
	}()
	for _, step := range [][2]string{{"Vault password: ", "typed-vault-3310"}, {"Key: ", "typed-key-4471"}, {"Colour [blue]: ", ""}, {"Code: ", "typed-code-9902"}} {
		eventually(t, "it asks "+step[0], func() bool {
			state, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
			return strings.HasSuffix(shown.String(), step[0]) && err == nil && (state.Lflag&unix.ECHO == 0) == (step[1] != "")
		})
		if _, err := terminal.WriteString(step[1] + "\n"); err != nil {
			t.Fatal(err)
		}
	}
	if err := cmd.Wait(); err != nil {
		t.Fatal(err, shown)
	}
	<-drained
	wantAll(t, w.read("out"), "typed-key-4471 blue typed-code-9902 from-the-vault-6621")
	wantAll(t, shown.String(), "got $REDACTED$ blue $REDACTED$ $REDACTED$ under $REDACTED$", "\x1b[0;32m")
	wantNone(t, shown.String(), "typed-", "from-the-vault")
}
