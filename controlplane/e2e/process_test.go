package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// startRun starts muster as a terminal would: in a process group of its own.
func startRun(w *workspace, args ...string) (*exec.Cmd, *bytes.Buffer) {
	w.t.Helper()
	output := &bytes.Buffer{}
	cmd := w.command("muster", append([]string{"run"}, args...)...)
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	startUntilCleanup(w.t, cmd)
	return cmd, output
}

func isRunning(pid string) bool {
	output, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output()
	return len(output) > 0 && output[0] != 'Z'
}

const longPlay = `
- hosts: all
  gather_facts: false
  tasks:
    - muster.std.merge_configs: {sources: [part], dest: "{{ playbook_dir }}/merged"}
      notify: reload
    - copy:
        content: new
        dest: "{{ playbook_dir }}/out/target"
        validate: sh -c 'sleep 600 & echo $! $$ $PPID > {{ playbook_dir }}/pids.tmp; mv {{ playbook_dir }}/pids.tmp {{ playbook_dir }}/pids; wait' %s
      ignore_errors: true
    - command: touch {{ playbook_dir }}/never
  handlers:
    - {name: reload, debug: {}}
`

func TestSignalsLeaveNoProcessOrTemporaryFile(t *testing.T) {
	t.Parallel()
	needProgram(t, "ps")
	for _, c := range []struct {
		name   string
		signal syscall.Signal
		ssh    bool
	}{{"Ctrl-C", syscall.SIGINT, false}, {"Ctrl-C over ssh", syscall.SIGINT, true}, {"SIGKILL", syscall.SIGKILL, false}, {"SIGKILL over ssh", syscall.SIGKILL, true}} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorkspace(t, map[string]string{
				"play.yml":   longPlay,
				"part":       "x",
				"out/target": "old",
				"hosts":      "node1 ansible_connection=local",
			})
			if c.ssh {
				w.write("hosts", startSSHD(t, "", "").inventory(1))
			}
			temporary := t.TempDir()
			w.env = append(w.env, "TMPDIR="+temporary)
			cmd, output := startRun(w, "-i", "hosts", "play.yml")
			eventually(t, "the task runs", func() bool { return w.read("pids") != "" })
			children, _ := exec.Command("pgrep", "-P", strconv.Itoa(cmd.Process.Pid)).Output()
			if len(strings.Fields(string(children))) < 2 {
				t.Fatalf("want a connection and a plugin, got the children %q", children)
			}

			if err := syscall.Kill(-cmd.Process.Pid, c.signal); err != nil {
				t.Fatal(err)
			}
			if err := cmd.Wait(); c.signal == syscall.SIGINT {
				if cmd.ProcessState.ExitCode() != 99 {
					t.Errorf("exit: %v", err)
				}
				wantAll(t, output.String(), "the task was cancelled", "PLAY RECAP", "failed=1", "never ran: reload",
					"1/2 resources updated")
				if left, _ := os.ReadDir(temporary); len(left) > 0 {
					t.Errorf("left behind: %v", left)
				}
			}
			for _, pid := range strings.Fields(w.read("pids") + string(children)) {
				eventually(t, "process "+pid+" has gone", func() bool { return !isRunning(pid) })
			}
			if files, _ := os.ReadDir(w.path("out")); len(files) != 1 || w.read("out/target") != "old" {
				t.Errorf("the destination holds %v", files)
			}
			if ran, _ := filepath.Glob(w.path("never")); ran != nil {
				t.Error("a later task ran")
			}
		})
	}
}

func TestMetricsAreServedDuringARun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, map[string]string{"part": "x", "play.yml": `
- hosts: all
  gather_facts: false
  tasks:
    - muster.std.merge_configs: {sources: [part], dest: "{{ playbook_dir }}/merged"}
    - {command: "true", not_if: "true"}
    - debug: {msg: "{{ 'example-token' | register_secret }}"}
    - shell: echo >waiting; until test -e go; do sleep 0.05; done
`})
	address := "127.0.0.1:" + strconv.Itoa(freePort(t))
	cmd, output := startRun(w, "-i", "h,", "-c", "local", "play.yml", "--metrics-listen", address, "--metrics-file",
		"muster.prom")
	eventually(t, "the last task runs", func() bool { return w.read("waiting") != "" })
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	wantAll(t, string(page), `muster_task_results_total{status="changed"} 1`,
		`muster_guard_skips_total{guard="not_if"} 1`, "muster_redactions_total 1",
		`muster_module_duration_seconds_count{module="copy"} 1`,
		`muster_plugin_duration_seconds_count{action="muster.std.merge_configs"} 1`)

	w.write("go", "")
	if err := cmd.Wait(); err != nil {
		t.Fatal(err, output)
	}
	wantAll(t, w.read("muster.prom"), `muster_task_results_total{status="changed"} 2`,
		"muster_resources_updated_total 2")
}

func TestHostsRunTogetherUnlessForksSaysOtherwise(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, map[string]string{
		"meet.yml": "- hosts: all\n  gather_facts: false\n  tasks:\n    - shell: echo >>arrived; until test $(wc -l <arrived) = 12; do sleep 0.05; done\n      timeout: 60\n",
		"turn.yml": "- hosts: all\n  gather_facts: false\n  tasks:\n    - shell: mkdir busy && sleep 0.02 && rmdir busy\n",
		"hosts":    "h[1:12] ansible_connection=local\n",
	})
	w.run(0, "muster", "run", "-i", "hosts", "meet.yml")
	w.run(0, "muster", "run", "-i", "hosts", "turn.yml", "-f", "1")
}

// Every run, and every local executor, pays for what packages do as they start.
func TestPackagesAllocateLittleAtTheStart(t *testing.T) {
	t.Parallel()
	if racing() {
		t.Skip("the detector allocates too; the quick suite runs this test")
	}
	const most = 512 << 10
	trace := newWorkspace(t, nil).run(0, "env", "GODEBUG=inittrace=1", "muster", "--version")
	packages := regexp.MustCompile(`(?m)^init (\S+) .* (\d+) bytes`).FindAllStringSubmatch(trace, -1)
	if len(packages) == 0 {
		t.Fatal(trace)
	}
	for _, found := range packages {
		if size, _ := strconv.Atoi(found[2]); size > most {
			t.Errorf("%s allocates %d bytes; put that off with sync.OnceValue", found[1], size)
		}
	}
}
