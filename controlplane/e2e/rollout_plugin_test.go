package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRolloutUploadsPluginsAndResumesOnlyTheResumable(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{"site.yml": `
- hosts: web
  gather_facts: false
  strategy: free
  tasks:
    - {lab.probe.refuse: {}, register: refused, ignore_errors: true}
    - lab.probe.call: {name: shell, args: {cmd: "echo {{ refused.code }} >> $OUT/{{ inventory_hostname }}"}}
    - lab.probe.misbehave: {how: wait, trace: $OUT/trace}
      when: inventory_hostname == 'b'
    - muster.std.with_rollback:
        snapshot: {shell: echo saved >> $OUT/a}
        run: {shell: "echo began >> $OUT/a; until [ -e $OUT/go ]; do sleep 0.02; done; exit 1"}
        restore: {shell: echo restored >> $OUT/a}
      ignore_errors: true
`})
	project, err := probeProject()
	for _, name := range []string{".muster", "muster.lock"} {
		err = errors.Join(err, os.Symlink(filepath.Join(project, name), f.path(name)))
	}
	if err != nil {
		t.Fatal(err)
	}
	id := f.start("site.yml", "--max-failures", "1")
	f.awaitOut("a", "7 saved began")
	eventually(t, "the plugin's action has begun", func() bool { return f.out("trace") != "" })
	// A run numbers its processes by itself, so the plugin is known by its place in the run's directory.
	pluginRuns := func() bool { return strings.Contains(f.run(0, needProgram(t, "ps"), "-eww", "-o", "args"), "/"+id+"/") }
	if !pluginRuns() {
		t.Fatal("the plugin is not among the machine's processes")
	}
	killAndWait(f.server)
	eventually(t, "the plugin has gone with the server", func() bool { return !pluginRuns() })
	f.startServer()
	f.put("go", "")
	f.await(id, "succeeded")
	f.wantHosts(id, "a:succeeded b:failed")
	f.wantOut("a", "7 saved began restored")
	f.awaitOut("b", "7")
	wantAll(t, f.hosts(id)[1].GetMessage(), "outcome unknown", "not resumable")
	if trace := strings.Fields(f.out("trace")); len(trace) != 3 {
		t.Errorf("the action ran more than once: %v", trace)
	}
}

func TestRolloutOutlivesItsWorkerButNotOneThatAlwaysDies(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{
		"site.yml": webPlay + noteTask(
			"one") + "    - debug: {msg: \"{{ lookup('pipe', first ~ ' || kill -KILL $PPID') }}\"}\n" + noteTask("two"),
	})
	f.rollout(0, "start", "site.yml", "--follow", "-e", `{"first": "! mkdir `+f.shared+`/out/died"}`)
	f.wantOut("a", "one two")
	wantAll(t, f.rollout(2, "start", "site.yml", "--follow", "-e", `{"first": "false"}`), "was lost 3 times")
	f.wantOut("a", "one two one")
}
