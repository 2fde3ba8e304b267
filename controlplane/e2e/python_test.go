package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var hasCollections = sync.OnceValue(func() bool {
	return exec.Command("ansible-community", "--version").Run() == nil
})

// needCollections asks for the package ansible, which is ansible-core with the community's collections.
func needCollections(t *testing.T) {
	t.Helper()
	needProgram(t, "ansible")
	if !hasCollections() {
		unavailable(t, "Ansible's community collections are not installed")
	}
}

// asRollout stands for muster in a case. It makes a rollout of each run, and brings back its log and its files.
const asRollout = `#!/bin/sh
[ "$1" = run ] || exec "$REAL_MUSTER" "$@"
shift
id=$("$REAL_MUSTER" rollout start "$@" | tail -n 1)
"$REAL_MUSTER" rollout logs "$id" --follow
code=$?
"$REAL_MUSTER" rollout files "$id" --to . >&2
exit $code
`

// notInRollouts are the cases that use what only muster run has.
var notInRollouts = regexp.MustCompile(`/(inventory-plugin-cache|vars-plugin-order|callback-events|action-api|` +
	`action-extends-ansibles)\.txtar$`)

// rootWorkers lets a worker read an Ansible that lies in root's home.
func rootWorkers() []string {
	if os.Geteuid() == 0 {
		return []string{"--project-user", "root"}
	}
	return nil
}

func TestThePythonCasesPassInRollouts(t *testing.T) {
	t.Parallel()
	needCollections(t)
	f := newRolloutFleet(t, "", nil, rootWorkers()...)
	shim := t.TempDir()
	if err := os.WriteFile(filepath.Join(shim, "muster"), []byte(asRollout), 0o755); err != nil {
		t.Fatal(err)
	}
	cases, _ := filepath.Glob("testdata/python/*.txtar")
	var files []string
	for _, path := range cases {
		if !notInRollouts.MatchString(path) {
			files = append(files, path)
		}
	}
	testscript.Run(t, testscript.Params{Files: files, Setup: func(env *testscript.Env) error {
		for _, pair := range f.env {
			if name, text, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "MUSTER_") {
				env.Setenv(name, text)
			}
		}
		env.Setenv("REAL_MUSTER", filepath.Join(binDir, "muster"))
		return setUpCase(env, shim)
	}})
}

// exampleActions returns a workspace that holds examples/python.
func exampleActions(t *testing.T) *workspace {
	t.Helper()
	w := newWorkspace(t, nil)
	if err := os.CopyFS(w.dir, os.DirFS(filepath.Join(repository, "examples/python"))); err != nil {
		t.Fatal(err)
	}
	return w
}

func TestTheExampleActionsDoTheSameUnderAnsible(t *testing.T) {
	t.Parallel()
	needCollections(t)
	outcome := func(command ...string) map[string]string {
		w := exampleActions(t)
		w.env = append(w.env, "ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3")
		log := w.run(0, command[0], append(command[1:], "-i", "localhost,", "-c", "local", "site.yml")...)
		found := recaps(log)
		for name, text := range readTree(t, w.path("out")) {
			found[name] = strings.ReplaceAll(text, w.dir, "")
		}
		return found
	}
	ours := outcome("muster", "run")
	wantSameFiles(t, outcome("ansible-playbook"), ours)
	wantAll(t, ours["data"], "version 2")
}

func TestAPythonActionReachesEnrolledNodes(t *testing.T) {
	t.Parallel()
	needCollections(t)
	f := prepareRolloutFleet(t, nil)
	f.workspace = exampleActions(t)
	f.flags = rootWorkers()
	f.open("a")
	id := f.start("site.yml", "-e", "out="+f.shared+"/out")
	f.await(id, "succeeded")
	f.wantOut("data", "version 2")
	wantAll(t, f.out("audit.jsonl"), `"host": "a"`)
	wantAll(t, f.out("settings.yml"), "name: a", "port: 8443")
}

// fetchSecret has a node write down what a lookup gives, and print it. It returns the output and the file.
func fetchSecret(w *workspace, expression string) (output, got string) {
	w.write("play.yml", `
- hosts: all
  gather_facts: false
  tasks:
    - copy: {content: "{{ `+expression+` }}", dest: got, mode: "0600"}
    - command: cat got
`)
	return w.run(0, "muster", "run", "-i", "a,", "-c", "local", "play.yml", "-vvv"), w.read("got")
}

func TestWhatHashiVaultFetchesIsASecret(t *testing.T) {
	t.Parallel()
	needCollections(t)
	v := startVault(t)
	python := filepath.Join(filepath.Dir(needProgram(t, "ansible")), "python3")
	if exec.Command(python, "-c", "import hvac").Run() != nil {
		unavailable(t, "Ansible's Python lacks hvac")
	}
	output, got := fetchSecret(v.workspace,
		"lookup('community.hashi_vault.vault_kv2_get', 'shop/db', engine_mount_point='secret').secret.password")
	wantAll(t, got, storedPassword)
	wantAll(t, output, `"stdout": "$REDACTED$"`)
	wantNone(t, output, storedPassword)
}

func TestWhatSopsDecryptsIsASecret(t *testing.T) {
	t.Parallel()
	needCollections(t)
	sops, keygen := needProgram(t, "sops"), needProgram(t, "age-keygen")
	w := newWorkspace(t, map[string]string{
		"db.sops.yml":             "password: " + storedPassword + "\n",
		"group_vars/all.sops.yml": "token: example-token-5120\n",
		"ansible.cfg":             "[defaults]\nvars_plugins_enabled = host_group_vars,community.sops.sops\n",
	})
	w.run(0, keygen, "-o", "key")
	recipient := strings.TrimSpace(w.run(0, keygen, "-y", "key"))
	for _, file := range []string{"db.sops.yml", "group_vars/all.sops.yml"} {
		w.run(0, sops, "encrypt", "--in-place", "--age", recipient, file)
	}
	w.env = append(w.env, "SOPS_AGE_KEY_FILE="+w.path("key"), "SOPS_DISABLE_VERSION_CHECK=1")
	output, got := fetchSecret(w, "(lookup('community.sops.sops', 'db.sops.yml') | from_yaml).password ~ ' ' ~ token")
	wantAll(t, got, storedPassword+" example-token-5120")
	wantNone(t, output, storedPassword, "example-token-5120")
}

func TestACollectionsInventoryPluginAsksItsService(t *testing.T) {
	t.Parallel()
	needCollections(t)
	icinga := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ops" || password != storedPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="Icinga 2"`)
			http.Error(w, "{}", http.StatusUnauthorized)
			return
		}
		host := map[string]any{"name": "web1", "attrs": map[string]any{
			"name": "web1", "display_name": "{{ 1 }}", "address": "127.0.0.1", "address6": "", "state": 0, "state_type": 1,
			"groups": []string{"web"}, "templates": []string{}, "zone": "east",
		}}
		_ = json.NewEncoder(w).Encode(map[string]any{"results": []any{host}})
	}))
	defer icinga.Close()
	w := newWorkspace(t, map[string]string{"fleet.icinga2.yml": `
plugin: community.general.icinga2
url: ` + icinga.URL + `
user: ops
password: ` + storedPassword + `
inventory_attr: name
keyed_groups: [{key: icinga2_attributes.zone, prefix: zone}]
`})
	output := w.run(0, "muster", "exec", "-i", "fleet.icinga2.yml", "zone_east:&web", "-m", "debug",
		"-a", "msg='{{ ansible_host }} {{ display_name }}'")
	wantAll(t, output, "web1", "127.0.0.1 {{ 1 }}")
}

func TestASlowCallbackHoldsUpNoTask(t *testing.T) {
	t.Parallel()
	needProgram(t, "ansible")
	w := newWorkspace(t, map[string]string{
		"site.yml": "- hosts: all\n  gather_facts: false\n  tasks:\n    - ping:\n    - copy: {content: done, dest: done}\n",
		"callback_plugins/slow.py": `import os, time
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    def v2_playbook_on_play_start(self, play):
        while not os.path.exists("done"):
            time.sleep(0.01)
        os._exit(1)
`,
	})
	output := w.run(0, "muster", "run", "-i", "a,", "-c", "local", "site.yml")
	wantAll(t, output, "failed=0", "the callback slow failed: its Python process died")
}

func TestAPythonActionReachesAnSSHHost(t *testing.T) {
	t.Parallel()
	needCollections(t)
	server := startSSHD(t, "", "")
	w := exampleActions(t)
	w.write("hosts.ini", server.inventory(1))
	w.run(0, "muster", "run", "-i", "hosts.ini", "site.yml")
	wantAll(t, w.read("out/data"), "version 2")
	wantAll(t, w.read("out/settings.yml"), "name: node1")
}
