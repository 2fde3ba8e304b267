package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
)

func TestTheServersTestsOnPostgreSQL(t *testing.T) {
	t.Parallel()
	// Each group is about a quarter of the work.
	groups := []string{
		"Rollout[A-G]|Apply|Windows",
		"Rollout[H-Q]|RolloutsTake|TheLog",
		"Rollout[R-Z]|OfTwo|ACancel",
		"Template|Console|ASoak|ARetry|ARollbackNames",
	}
	groups = todaysShare(t, groups, fewerIfRacing(len(groups), 1))
	storetest.Repeat(t, "^Test("+strings.Join(groups, "|")+")", builtVariable+"="+binDir)
}

// secondReplica is a server beside a fleet's first. The fleet's nodes do not know its address.
type secondReplica struct {
	*exec.Cmd
	address, data string
}

func (f *rolloutFleet) prepareReplica(name string) *secondReplica {
	r := &secondReplica{address: heldAddress(f.t), data: f.shared + "/" + name}
	r.Cmd = f.state.command("muster", "server", "--data", r.data, "--work-dir", f.shared, "--listen", r.address,
		"--metrics-listen", "", "--database", f.database)
	return r
}

func (f *rolloutFleet) startReplica() *secondReplica {
	f.t.Helper()
	const name = "other"
	r := f.prepareReplica(name)
	f.run(0, "sh", "-c", `mkdir -p "$1" && cp -a "$0/keys" "$1"`, f.data(), r.data)
	f.background(r.Cmd, name+".log")
	f.t.Cleanup(func() {
		killAndWait(r.Cmd)
		if f.t.Failed() {
			f.t.Logf("the log of %s:\n%s", name, f.state.read(name+".log"))
		}
	})
	eventually(f.t, "the replica listens",
		func() bool { return strings.Contains(f.state.read(name+".log"), "msg=listening") })
	f.awaitMetric("muster_replicas 2")
	return r
}

func newReplicatedFleet(t *testing.T, nodes string, files map[string]string) (*rolloutFleet, *storetest.Postgres) {
	t.Helper()
	t.Parallel()
	postgres := storetest.Start(t)
	f := prepareRolloutFleet(t, files)
	f.database = postgres.URL
	f.open(nodes)
	return f, postgres
}

// startOn has a replica drive a rollout, by keeping the first from taking it.
func (f *rolloutFleet) startOn(r *secondReplica, args ...string) (id string) {
	f.t.Helper()
	_ = f.server.Process.Signal(syscall.SIGSTOP)
	defer f.server.Process.Signal(syscall.SIGCONT) //nolint:errcheck // A server that has gone fails the test anyway.
	return f.start(append(args, "--server", r.address)...)
}

// gatedTask notes "first", and waits for a file of that name.
const gatedTask = "    - shell: echo first >> $OUT/{{ inventory_hostname }}; until [ -e $OUT/first ]; do sleep 0.02; done\n"

func TestReplicasRelayCallsAndTakeOverFromOneThatIsPaused(t *testing.T) {
	f, _ := newReplicatedFleet(t, "a b", map[string]string{
		"files/large": strings.Repeat("0123456789", 100_000),
		"site.yml": webPlay + "    - copy: {src: large, dest: '$OUT/{{ inventory_hostname }}.large'}\n    - command: echo streamed\n" +
			gatedTask + noteTask("second"),
	})
	other := f.startReplica()
	eventually(t, "it sees the nodes", func() bool {
		return strings.Count(f.run(0, "muster", "node", "list", "--server", other.address, "--output", "json"),
			`"connected"`) == 2
	})
	id := f.startOn(other, "site.yml", "--stream")
	f.awaitOut("a", "first")
	f.awaitOut("b", "first")
	_ = other.Process.Signal(syscall.SIGSTOP)
	f.put("first", "")
	f.await(id, "succeeded")
	_ = other.Process.Signal(syscall.SIGCONT)
	eventually(t, "it learns that it is fenced",
		func() bool { return strings.Contains(f.state.read("other.log"), "has taken over the rollout") })
	f.wantOut("a", "first second")
	f.wantOut("b", "first second")
	log := f.rollout(0, "logs", id, "--server", other.address)
	wantAll(t, log, "a | streamed", "the wave resumes from its journal")
	if len(f.out("b.large")) != 1_000_000 || strings.Count(log, "PLAY RECAP") != 1 {
		t.Errorf("the copy has %d bytes, and the log is\n%s", len(f.out("b.large")), log)
	}

	f.run(0, "muster", "node", "revoke", "b", "--server", other.address)
	f.awaitMetric("muster_nodes_connected 1")
}

func TestCancellingReachesANodeThroughAnotherReplica(t *testing.T) {
	f, _ := newReplicatedFleet(t, "a",
		map[string]string{"site.yml": webPlay + "    - shell: echo $$ > $OUT/pid; exec sleep 600\n"})
	id := f.startOn(f.startReplica(), "site.yml")
	eventually(t, "the task runs", func() bool { return f.out("pid") != "" })
	f.rollout(0, "cancel", id)
	f.await(id, "cancelled")
	eventually(t, "the task has ended", func() bool { return !isRunning(f.out("pid")) })
}

// The task runs in the worker's own executor, like one over SSH, so it is lost unless the worker lives.
const workerPlay = "- hosts: localhost\n  gather_facts: false\n  tasks:\n"

func TestAnOutageOfTheDatabasePausesARolloutAndLosesNothing(t *testing.T) {
	f, postgres := newReplicatedFleet(t, "", map[string]string{"site.yml": workerPlay + gatedTask + noteTask("second")})
	id := f.start("site.yml", "-i", "localhost,", "-c", "local")
	f.awaitOut("localhost", "first")
	postgres.Stop()
	f.put("first", "")
	eventually(t, "the server notices",
		func() bool { return strings.Contains(f.state.read("server.log"), "so rollouts wait") })
	wantAll(t, f.rollout(1, "list"), "database does not answer")
	f.wantOut("localhost", "first")
	postgres.Resume()
	f.await(id, "succeeded")
	f.wantOut("localhost", "first second")
	wantNone(t, f.rollout(0, "logs", id), "resumes from its journal")
}

func TestAReplicaDrainsBeforeItStops(t *testing.T) {
	f, _ := newReplicatedFleet(t, "", map[string]string{"site.yml": workerPlay + gatedTask + noteTask("second")})
	other := f.startReplica()
	id := f.startOn(other, "site.yml", "-i", "localhost,", "-c", "local")
	f.awaitOut("localhost", "first")
	_ = other.Process.Signal(syscall.SIGTERM)
	eventually(t, "it drains", func() bool { return strings.Contains(f.state.read("other.log"), "msg=draining") })
	f.put("first", "")
	if err := other.Wait(); err != nil {
		t.Errorf("it ended with %v", err)
	}
	f.await(id, "succeeded")
	f.wantOut("localhost", "first second")
	f.awaitMetric("muster_replicas 1")
}

func TestAnInstallationMovesToPostgreSQLInTheMiddleOfARollout(t *testing.T) {
	t.Parallel()
	postgres := storetest.Start(t)
	f := prepareRolloutFleet(t, map[string]string{
		"site.yml": webPlay + gatedTask + noteTask("second"), "secret": "kept-through-the-move-6120",
		"defined.yml": "groups: [{name: staging, secrets: {token: {file: secret}}}]\n",
	})
	f.database = ""
	f.open("a")
	f.run(0, "muster", "server", "apply", "-f", "defined.yml")
	id := f.start("site.yml")
	f.awaitOut("a", "first")
	move := []string{"server", "move", "--data", f.data(), "--database", postgres.URL}
	wantAll(t, f.run(1, "muster", move...), "another server is running")
	audit := f.run(0, "muster", "audit")
	killAndWait(f.server)
	wantAll(t, f.run(1, "muster", "server", "--data", f.data(), "--database", postgres.URL), "muster server move")
	wantAll(t, f.run(0, "muster", move...), "moved ")
	wantAll(t, f.run(1, "muster", "server", "--data", f.data()), "has moved to PostgreSQL")

	f.database = postgres.URL
	f.startServer()
	wantAll(t, f.run(0, "muster", "audit"), audit)
	f.put("first", "")
	f.await(id, "succeeded")
	f.wantOut("a", "first second")

	keyless := f.prepareReplica("keyless")
	wantAll(t, f.run(1, keyless.Path, keyless.Args[1:]...), "authority.key is missing, or is not this database's")
	other := f.startReplica()
	f.run(0, "muster", "server", "rotate-key")
	rotated, _ := filepath.Glob(f.data() + "/keys/secrets-*.key")
	if _, err := os.Stat(other.data + "/keys/" + filepath.Base(rotated[0])); err != nil {
		t.Errorf("the other replica did not get the new key: %v", err)
	}
	killAndWait(f.server)
	f.startServer()
	f.run(0, "muster", "server", "rotate-key", "--server", other.address)
	wantNone(t, storetest.Dump(t, postgres.URL), "kept-through-the-move")
}
