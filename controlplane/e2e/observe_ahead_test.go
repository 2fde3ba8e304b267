package e2e

import (
	"strings"
	"testing"
)

const notingPlugins = `
from ansible.plugins.lookup import LookupBase

def note(path):
    with open(path, "a") as log:
        log.write("acted\n")
    return [path]

class FilterModule:
    def filters(self):
        return {"note": note}

class LookupModule(LookupBase):
    def run(self, terms, variables=None, **options):
        return note(terms[0])
`

func TestObservingAheadLeavesPipesAndPythonTheirTurn(t *testing.T) {
	t.Parallel()
	needAnsible(t)
	const quiet = "    - ping:\n    - ping:\n    - ping:\n"
	w := newWorkspace(t, map[string]string{
		"filter_plugins/mine.py": notingPlugins,
		"lookup_plugins/env.py":  notingPlugins,
		"play.yml": "- hosts: all\n  gather_facts: false\n  tasks:\n" + strings.Join([]string{
			"",
			"    - copy: {content: \"{{ lookup('file', '/dev/stdin') }}\", dest: piped}\n",
			"    - debug: {msg: \"{{ (playbook_dir ~ '/filtered') | note }}\"}\n" +
				"    - {stat: {path: filtered, get_mime: false}, register: s, failed_when: not s.stat.exists}\n",
			"    - ping: {data: \"{{ lookup('env', playbook_dir ~ '/looked-up') }}\"}\n",
		}, quiet),
	})
	w.run(0, "sh", "-c", "echo hello | muster run -i a, -c local --observe-ahead always play.yml")
	for name, want := range map[string]string{"piped": "hello", "filtered": "acted\n", "looked-up": "acted\n"} {
		if got := w.read(name); got != want {
			t.Errorf("%s holds %q, and not %q", name, got, want)
		}
	}
}

func TestAnInitScriptIsAskedForItsStatusOnlyInItsTurn(t *testing.T) {
	t.Parallel()
	needRoot(t)
	w := newWorkspace(t, map[string]string{
		"app": "#!/bin/sh\necho $1 >>$(dirname $(readlink -f $0))/calls\n",
		"play.yml": `
- hosts: all
  gather_facts: false
  tasks:
    - ping:
    - ping:
    - {stat: {path: calls}, register: before}
    - service: {name: app, state: started, use: sysvinit}
      when: before is defined
    - {stat: {path: calls}, register: after}
    - assert: {that: [not before.stat.exists, after.stat.exists]}
    - ping:
    - ping:
    - {ping: , failed_when: true}
    - service: {name: app, state: started, use: sysvinit}
`,
	})
	const script = `mount -t tmpfs tmpfs /etc/init.d; chmod +x app; ln -s "$PWD/app" /etc/init.d/app
muster run -i a, -c local --observe-ahead always play.yml`
	wantAll(t, w.run(2, needProgram(t, "unshare"), "--mount", "sh", "-ec", script), "All assertions passed")
	if calls := w.read("calls"); calls != "status\n" {
		t.Errorf("the script was called with:\n%s", calls)
	}
}
