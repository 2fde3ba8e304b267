package e2e

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestANodeThatJoinsFromAnAdminsShellShowsViewersNoToken(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{"site.yml": `- {hosts: web, tasks: [{shell: "env; false"}]}`})
	token := regexp.MustCompile(`MUSTER_TOKEN=(\S+)`).FindStringSubmatch(f.state.read("server.log"))[1]
	killAndWait(f.executors["a"])
	f.awaitMetric("muster_nodes_connected 0")
	f.state.env = append(f.state.env, "MUSTER_SERVER="+f.address, "MUSTER_TOKEN="+token)
	f.startExecutor("a")
	f.awaitMetric("muster_nodes_connected 1")
	id := f.start("site.yml")
	f.await(id, "failed")
	viewer := f.as("watcher", "viewer")
	seen := f.run(0, "muster", "node", "show", "a", "--output", "json", viewer) + f.rollout(0, "logs", id, viewer)
	wantAll(t, seen, "MUSTER_SERVER")
	wantNone(t, seen, "MUSTER_TOKEN", token[strings.LastIndexByte(token, '.'):])
}

func TestARolloutsPrivateKeyNeverLiesOnTheServersDisk(t *testing.T) {
	t.Parallel()
	keygen := needProgram(t, "ssh-keygen")
	f := newRolloutFleet(t, "a", map[string]string{"site.yml": webPlay + blockedTask})
	// The key lies in the project, all of which is uploaded.
	out, err := exec.Command(keygen, "-q", "-t", "ed25519", "-N", "", "-f", f.path("id")).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	id := f.start("site.yml", "--private-key", "id")
	f.awaitOut("a", "began")
	if files := f.filesHolding(strings.Split(f.read("id"), "\n")[3]); files != "" {
		t.Errorf("the key is in %s", files)
	}
	f.put("go", "")
	f.await(id, "succeeded")
}
