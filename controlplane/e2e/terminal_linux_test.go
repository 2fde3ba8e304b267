package e2e

import (
	"io"
	"os"
	"regexp"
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

// onTerminal starts muster on a terminal. Wait fails unless it exits with code.
func (w *workspace) onTerminal(args ...string) (terminal *os.File, shown *screen, wait func(code int)) {
	w.t.Helper()
	cmd := w.command("muster", args...)
	terminal, err := pty.Start(cmd)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { _ = terminal.Close() })
	shown, drained := &screen{}, make(chan struct{})
	go func() {
		_, _ = io.Copy(shown, terminal) // It ends with an error when the program has gone.
		close(drained)
	}()
	return terminal, shown, func(code int) {
		w.t.Helper()
		err := cmd.Wait()
		<-drained
		if cmd.ProcessState.ExitCode() != code {
			w.t.Fatal(err, shown)
		}
	}
}

// lasting is what stays on the screen once lines have been erased.
func (s *screen) lasting() string {
	return regexp.MustCompile(`(?m)^.*\r\x1b\[K`).ReplaceAllString(strings.ReplaceAll(s.String(), "\r\n", "\n"), "")
}

func TestATerminalFoldsManyHostsAndAPipeDoesNot(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"linear", "free"} {
		w := newWorkspace(t, map[string]string{"hosts": "h[01:20]", "play.yml": `
- hosts: all
  gather_facts: false
  strategy: ` + strategy + `
  tasks:
    - {name: await, shell: "until [ -e go -o {{ inventory_hostname }} != h20 ]; do sleep 0.02; done", changed_when: inventory_hostname < 'h03'}
    - {name: speak, debug: {msg: "{{ item }}"}, loop: [alike]}
    - {name: break, fail: {msg: "broke \e[2J"}, when: "inventory_hostname in ['h07', 'h08']"}
`})
		w.env = append(w.env, "NO_COLOR=1")
		_, shown, wait := w.onTerminal("run", "-i", "hosts", "-c", "local", "play.yml")
		eventually(t, "it shows its progress",
			func() bool { return strings.Contains(shown.String(), "19/20 hosts, 2 changed") })
		w.write("go", "")
		wait(2)
		wantAll(t, shown.lasting(), "ok: 18 hosts\n", "changed: [h01, h02]\n", "ok: 20 hosts => (item=alike)",
			"skipping: 18 hosts\n", "fatal: [h07]: FAILED! =>", "fatal: [h08]: FAILED! =>",
			"\n16 hosts                   : ok=2    changed=0 ", "\nh08                        : ok=2 ")
		wantNone(t, shown.lasting(), "\x1b", "h19", "/20 hosts")
		piped := w.run(2, "muster", "run", "-i", "hosts", "-c", "local", "play.yml")
		wantAll(t, piped, "ok: [h19]\n", "\nh19 ")
		wantNone(t, piped, "\x1b", " hosts")
	}
}

func TestTheDebuggerRedoesATaskWithChanges(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, map[string]string{"play.yml": `
- hosts: all
  gather_facts: false
  debugger: on_failed
  vars: {dir: /no/such, ansible_password: login-pw-6613}
  tasks:
    - copy: {dest: "{{ dir }}/out", content: old}
`})
	terminal, shown, wait := w.onTerminal("run", "-i", "h,", "-c", "local", "play.yml")
	for i, line := range []string{"p task.args", "p ansible_password", "what", "task_vars['dir'] = playbook_dir", "task.args['content'] = 'new'", "r"} {
		eventually(t, "it asks", func() bool { return strings.Count(shown.String(), "[h] TASK: copy (debug)> ") > i })
		if _, err := terminal.WriteString(line + "\n"); err != nil {
			t.Fatal(err)
		}
	}
	wait(0)
	wantAll(t, shown.String(), "{'dest': '/no/such/out', 'content': 'old'}", "'$REDACTED$'", "redo the task")
	wantAll(t, w.read("out"), "new")
	wantAll(t, w.run(2, "muster", "run", "-i", "h,", "-c", "local", "play.yml"), "no terminal for the debugger")
}

func TestAnswersTypedAtPrivatePromptsAreSecrets(t *testing.T) {
	t.Parallel()
	w := newWorkspace(
		t,
		map[string]string{"pw": "typed-vault-3310", "vars.yml": "vaulted: from-the-vault-6621", "play.yml": `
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
`},
	)
	w.run(0, "muster", "vault", "encrypt", "--vault-password-file", "pw", "vars.yml")
	terminal, shown, wait := w.onTerminal("run", "-i", "h,", "-c", "local", "play.yml", "-J", "-v")
	for _, step := range [][2]string{{"Vault password: ", "typed-vault-3310"}, {"Key: ", "typed-key-4471"}, {"Colour [blue]: ", ""}, {"Code: ", "typed-code-9902"}} {
		eventually(t, "it asks "+step[0], func() bool {
			state, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
			return strings.HasSuffix(shown.String(), step[0]) && err == nil &&
				(state.Lflag&unix.ECHO == 0) == (step[1] != "")
		})
		if _, err := terminal.WriteString(step[1] + "\n"); err != nil {
			t.Fatal(err)
		}
	}
	wait(0)
	wantAll(t, w.read("out"), "typed-key-4471 blue typed-code-9902 from-the-vault-6621")
	wantAll(t, shown.String(), "got $REDACTED$ blue $REDACTED$ $REDACTED$ under $REDACTED$", "\x1b[0;32m")
	wantNone(t, shown.String(), "typed-", "from-the-vault")
}
