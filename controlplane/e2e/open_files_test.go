package e2e

import (
	"strings"
	"testing"
)

// withOpenFiles runs muster under a limit on open files, which it cannot raise.
func (w *workspace) withOpenFiles(limit string, args ...string) string {
	w.t.Helper()
	return w.run(0, "sh", append([]string{"-c", "ulimit -n " + limit + `; exec muster "$@"`, "sh"}, args...)...)
}

func TestHostsThatShareAnExecutorStayWithinItsOpenFiles(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, map[string]string{
		"hosts":    "h[001:150] ansible_connection=local",
		"play.yml": "- {hosts: all, gather_facts: false, tasks: [{command: sleep 0.2, delegate_to: localhost}]}",
	})
	output := w.withOpenFiles("256", "run", "-i", "hosts", "play.yml")
	if got := strings.Count(output, "changed: ["); got != 150 {
		t.Errorf("%d hosts ran the command:\n%s", got, output)
	}
}

func TestMoreHostsThanOpenFilesTakeTurnsWithTheirConnections(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, map[string]string{
		"hosts":    "h[01:24] ansible_ssh_executable=./here",
		"here":     "#!/bin/sh\nfor last; do :; done\nexec sh -c \"$last\"\n",
		"play.yml": pingPlay + "    - copy: {content: '{{ inventory_hostname }}', dest: '{{ inventory_hostname }}'}\n",
	})
	w.run(0, "chmod", "+x", "here")
	w.run(0, "muster", "exec", "-i", "hosts", "h01", "-m", "ping") // The others find its upload.
	output := w.withOpenFiles("96", "run", "-i", "hosts", "play.yml")
	if got := strings.Count(output, "ok=2 "); got != 24 || w.read("h24") != "h24" {
		t.Errorf("%d hosts ran both tasks:\n%s", got, output)
	}
}
