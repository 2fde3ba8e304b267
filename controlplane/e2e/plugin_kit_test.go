package e2e

import (
	"path/filepath"
	"testing"
)

func TestTheBundledPluginFollowsTheWireRules(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends 256 MiB")
	}
	t.Parallel()
	w := newWorkspace(t, map[string]string{"std": "#!/bin/sh\nexec muster internal-plugin\n"})
	w.run(0, "install", "std", "plugin")
	temp := t.TempDir()
	w.env = append(w.env, "TMPDIR="+temp)
	wantAll(t, w.run(0, "muster", "plugin", "check", "plugin", "--env", "PATH,HOME", "--timeout", "1m"),
		"pass  handshake", "pass  concurrency", "pass  withdraw", "skip  modules", "0 failed")
	if left := w.run(0, "sh", "-c", `find "$HOME" "$TMPDIR" -mindepth 1`); left != "" {
		t.Errorf("the check left:\n%s", left)
	}
}

func TestCheckSaysWhatIsWrongWithAnExecutable(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, map[string]string{"text": "#!/bin/sh\necho \"got [$ACME_KEY]\" >&2\nexit 3\n"})
	w.env = append(w.env, "ACME_KEY=door")
	w.run(0, "install", "text", "broken")
	wantAll(t, w.run(1, "muster", "plugin", "check", "broken"), "FAIL  handshake", "exit status 3", "got []", "hint: ",
		"skip  tls", "1 failed")
	wantAll(t, w.run(1, "muster", "plugin", "check", "broken", "--env", "ACME_*"), "got [door]")
	wantAll(t, w.run(1, "muster", "plugin", "check", "text"), "is not executable", "chmod +x")
	wantAll(t, w.run(2, "muster", "plugin", "check", "broken", "--timeout", "0s"), "above zero")
	wantAll(t, w.run(2, "muster", "plugin", "check", "broken", "--env", "A=b"), "--env takes a name")
	wantAll(t, w.run(2, "muster", "plugin", "check", ".", "--env", "PATH"), "are for an executable")
}

func TestAPluginWithoutTheSDKIsInstalledAndRun(t *testing.T) {
	w, checkout := goWorkspace(t)
	w.run(0, "muster", "plugin", "install",
		filepath.Join(checkout, "controlplane/internal/pluginhost/conformance/testdata/plain"))
	w.write("play.yml", `- hosts: localhost
  gather_facts: false
  tasks:
    - lab.plain.ensure: {dest: "{{ playbook_dir }}/made"}
      when: "'' is lab.plain.blank"
`)
	w.env = append(w.env, "HOME="+t.TempDir(), "XDG_CACHE_HOME="+t.TempDir())
	wantAll(t, w.run(0, "muster", "run", "play.yml"), "1/1 resources updated")
	w.run(0, "test", "-e", "made")
	wantAll(t, w.run(0, "muster", "plugin", "proto"), "proto/muster/plugin/v1/plugin.proto\n")
}

func TestAModuleMovesFromACheckoutToTheCarriedSDK(t *testing.T) {
	w, checkout := goWorkspace(t)
	needModuleGraph(w, checkout)
	w.run(0, "ln", "-s", checkout, "checkout")
	w.run(0, "muster", "plugin", "new", "acme.tools", "--sdk", "checkout")
	w.run(1, "test", "-e", "acme.tools/muster-sdk")

	w.run(0, "rm", "checkout")
	wantAll(t, w.run(1, "muster", "plugin", "install", "acme.tools"), "where there is none", "muster plugin sdk")
	wantAll(t, w.run(0, "muster", "plugin", "sdk", "acme.tools"), "acme.tools/muster-sdk holds the SDK")
	wantAll(t, w.run(0, "muster", "plugin", "install", "acme.tools"), "actions: banner")
}
