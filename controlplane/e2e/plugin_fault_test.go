package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// probeProject is a project with testdata/probe installed, built once for all tests.
var probeProject = sync.OnceValues(func() (string, error) {
	project := filepath.Join(binDir, "probe")
	output, err := exec.Command(filepath.Join(binDir, "muster"), "plugin", "install", "--project", project, "testdata/probe").
		CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return project, nil
})

// localPlay is a workspace whose play.yml runs tasks on the hosts, all of them this machine.
func localPlay(t *testing.T, hosts, tasks string) *workspace {
	t.Helper()
	t.Parallel()
	return newWorkspace(t, map[string]string{
		"hosts":    hosts + " ansible_connection=local\n",
		"play.yml": "- hosts: all\n  gather_facts: false\n  tasks:" + strings.ReplaceAll(tasks, "\n", "\n  ") + "\n",
	})
}

func probePlay(t *testing.T, hosts, tasks string) *workspace {
	t.Helper()
	w := localPlay(t, hosts, tasks)
	project, err := probeProject()
	if err == nil {
		err = errors.Join(os.Symlink(filepath.Join(project, ".muster"), w.path(".muster")),
			os.Symlink(filepath.Join(project, "muster.lock"), w.path("muster.lock")))
	}
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func playHosts(w *workspace, code int, args ...string) string {
	w.t.Helper()
	return w.run(code, "muster", append([]string{"run", "-i", "hosts", "play.yml"}, args...)...)
}

// wantTraceGone waits for the end of the processes that lab.probe.misbehave traced, and returns its temporary
// directory.
func wantTraceGone(w *workspace) string {
	w.t.Helper()
	needProgram(w.t, "ps")
	trace := strings.Fields(w.read("trace"))
	if len(trace) != 3 {
		w.t.Fatalf("want one attempt, got %q", trace)
	}
	eventually(w.t, "the plugin and its child have gone",
		func() bool { return !isRunning(trace[0]) && !isRunning(trace[1]) })
	return trace[2]
}

func TestAPluginFaultFailsOneTaskAndTheNextCallStartsAfresh(t *testing.T) {
	t.Parallel()
	const flooded = "the plugin lab.probe flooded its output"
	for how, c := range map[string]struct {
		timeout int
		want    string
	}{
		"panic":               {0, "lab.probe.misbehave: the plugin lab.probe panicked: out of cheese"},
		"crash":               {0, "the plugin lab.probe exited (exit status 2): panic: out of cheese"},
		"exit":                {0, "the plugin lab.probe exited (exit status 3): giving up"},
		"hang":                {2, "Timed out after 2 second(s). lab.probe.misbehave: the plugin lab.probe hung"},
		"freeze":              {2, "the plugin lab.probe hung"},
		"flood":               {0, flooded},
		"flood without lines": {0, flooded},
		"flood the log":       {0, flooded},
	} {
		t.Run(how, func(t *testing.T) {
			w := probePlay(t, "web1", fmt.Sprintf(`
- {lab.probe.look: {}, register: before}
- {lab.probe.misbehave: {how: %s, trace: "{{ playbook_dir }}/trace"}, timeout: %d, ignore_errors: true}
- {lab.probe.look: {}, register: after}
- assert: {that: before.pid != after.pid}`, how, c.timeout))
			output := playHosts(w, 0)
			wantAll(t, output, c.want, "ignored=1")
			wantNone(t, output, "goroutine ")
			if _, err := os.Stat(wantTraceGone(w)); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("the temporary directory is left: %v", err)
			}
		})
	}
}

func TestAPluginThatStopsWhenToldKeepsItsProcess(t *testing.T) {
	w := probePlay(t, "web1", `
- {lab.probe.look: {}, register: before}
- {lab.probe.misbehave: {how: wait, trace: "{{ playbook_dir }}/trace"}, timeout: 1, ignore_errors: true}
- {lab.probe.look: {}, register: after}
- assert: {that: before.pid == after.pid}`)
	wantAll(t, playHosts(w, 0), "Timed out after 1 second(s). lab.probe.misbehave was cancelled")
}

func TestOneHostsPanicSparesTheOthersInThePlugin(t *testing.T) {
	w := probePlay(t, "web[1:2]", `
- lab.probe.call: "{{ slow if inventory_hostname == 'web1' else faulty }}"
  vars:
    slow: {name: shell, args: {cmd: "until [ -e {{ playbook_dir }}/trace ]; do sleep 0.1; done; sleep 1.5"}}
    faulty: {name: misbehave, args: {how: panic, trace: "{{ playbook_dir }}/trace"}}`)
	wantAll(t, playHosts(w, 2), "changed: [web1]", "fatal: [web2]", "panicked: out of cheese")
}

func TestAPluginThatCannotStartFailsItsTask(t *testing.T) {
	t.Parallel()
	for how, want := range map[string]string{
		"future": "the plugin lab.probe speaks version 99 of the plugin protocol, and this muster speaks version 1",
		"exit":   "the plugin lab.probe ended before the handshake (exit status 7): no licence",
		"hang":   "Timed out after 3 second(s). lab.probe.look",
	} {
		t.Run(how, func(t *testing.T) {
			w := probePlay(t, "web1", "\n- ping:\n- {lab.probe.look: {}, timeout: 3}")
			w.env = append(w.env, "PROBE_START="+how)
			wantAll(t, playHosts(w, 2), "ok: [web1]", want)
		})
	}
}

func TestAFaultyFilterNamesItsPlugin(t *testing.T) {
	w := probePlay(t, "web1", "\n- debug: {msg: \"{{ 'x' | lab.probe.explode }}\"}")
	wantAll(t, playHosts(w, 2), "play.yml:4:", "the plugin lab.probe panicked: out of cheese")
}

func TestNoPluginOutlivesAKilledMuster(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"hang", "freeze"} {
		t.Run(how, func(t *testing.T) {
			w := probePlay(t, "web1", "\n- lab.probe.misbehave: {how: "+how+", trace: \"{{ playbook_dir }}/trace\"}")
			w.env = append(w.env, "TMPDIR="+t.TempDir())
			cmd, _ := startRun(w, "-i", "hosts", "play.yml")
			eventually(t, "the action runs", func() bool { return strings.HasSuffix(w.read("trace"), "\n") })
			if err := cmd.Process.Kill(); err != nil {
				t.Fatal(err)
			}
			wantTraceGone(w)
		})
	}
}

func TestAPluginGetsOnlyItsOwnEnvironmentAndNoInput(t *testing.T) {
	w := probePlay(t, "web1", `
- {lab.probe.look: {}, register: seen}
- debug: {msg: "input=({{ seen.input }}) {{ seen.environment | sort | join(' ') }} fact={{ looked_at }}"}`)
	long := filepath.Join(t.TempDir(), strings.Repeat("t", 200))
	if err := os.Mkdir(long, 0o700); err != nil {
		t.Fatal(err)
	}
	w.env = append(w.env, "PROBE_WANTED=1", "AWS_SECRET_ACCESS_KEY=1", "TMPDIR="+long)
	wantAll(t, w.run(0, "sh", "-c", "echo for muster only | muster run -i hosts play.yml"),
		"input=() MUSTER_PLUGIN PROBE_WANTED fact=web1")
}

func TestA50MBVariableAndResultPass(t *testing.T) {
	w := probePlay(t, "web1", `
- {lab.probe.echo: {variable: large}, register: echoed, vars: {large: "{{ lookup('file', 'large') }}"}}
- debug: {msg: "length={{ echoed.value | length }}"}`)
	w.write("large", strings.Repeat("x", 50<<20))
	wantAll(t, playHosts(w, 0), fmt.Sprint("length=", 50<<20))
}

func TestAllThatAPluginSaysIsMasked(t *testing.T) {
	w := probePlay(t, "web1", `
- {lab.probe.leak: {password: hunter2-hunter2}, ignore_errors: true}
- {lab.probe.leak: {password: hunter2-hunter2, panic: true}, ignore_errors: true}`)
	output := strings.ReplaceAll(playHosts(w, 0, "-vvv"), "....", "")
	for _, channel := range []string{"stderr", "log", "warning", "error", "panic"} {
		wantAll(t, output, channel+" $REDACTED$ and $REDACTED$")
	}
	wantAll(t, output, "stdout", "lab.probe: a line before the handshake")
	wantNone(t, output, "hunt", "ter2", "minted", "-token")
}

func TestOnePluginProcessServes1000HostsAtOnce(t *testing.T) {
	w := probePlay(t, "web[1:1000]", `
- {lab.probe.gather: {hosts: 1000}, register: answer, failed_when: answer.ping != inventory_hostname, timeout: 120}`)
	if served := strings.Count(playHosts(w, 0), "ok: [web"); served != 1000 {
		t.Errorf("%d hosts were served", served)
	}
}

func TestAPluginHandsOnResultsAndFailuresWhole(t *testing.T) {
	w := probePlay(t, "web1", `
- {lab.probe.call: {name: shell, args: {cmd: echo partly; exit 4}}, register: shell, ignore_errors: true}
- {lab.probe.call: {name: copy, args: {dets: x}}, register: typo, ignore_errors: true}
- {lab.probe.call: {name: set_fact, args: {ordered: {z: 1, a: "{{ '{{' }} data"}}}}
- {lab.probe.echo: {variable: ordered}, register: echoed}
- {lab.probe.refuse: {}, register: refused, ignore_errors: true}
- debug: {msg: "{{ shell.rc }} {{ shell.stdout }} / {{ echoed.value }} / {{ refused.msg }} {{ refused.code }}"}
- assert: {that: "'did you mean' in typo.msg"}`)
	wantAll(t, playHosts(w, 0), "4 partly / {'z': 1, 'a': '{{ data'} / not today 7")
}

func TestNamesThatLeadNowhereStopTheCompile(t *testing.T) {
	w := probePlay(t, "web1", "\n- lab.probe.round:\n- lab.probe.moved:\n- lab.probe.gone:\n- lab.probe.eccho:")
	wantAll(t, playHosts(w, 4), "go round in a circle",
		"has moved to other.plugin.thing, whose plugin is not installed", "has been removed: use lab.probe.echo",
		`did you mean "lab.probe.echo"?`)
}

func TestCtrlCLetsAnActionCleanUp(t *testing.T) {
	w := localPlay(t, "web1", `
- muster.std.with_rollback:
    snapshot: {shell: "cp db db.bak chdir={{ playbook_dir }}"}
    run: {shell: "echo v2 > db; sleep 600 chdir={{ playbook_dir }}"}
    restore: {shell: "sleep 3; cp db.bak db chdir={{ playbook_dir }}"}`)
	w.write("db", "v1\n")
	cmd, output := startRun(w, "-i", "hosts", "play.yml")
	eventually(t, "the migration runs", func() bool { return w.read("db") == "v2\n" })
	if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 99 || w.read("db") != "v1\n" {
		t.Errorf("exit: %v, and the database is %q", err, w.read("db"))
	}
	wantAll(t, output.String(), "migration failed, rollback applied: it was cancelled")
}
