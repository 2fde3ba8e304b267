package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// upgradedFleet has nodes that each run a copy of the executor of their own, in the state's directory NAME.bin.
type upgradedFleet struct {
	*rolloutFleet
	old []byte
}

func newUpgradedFleet(t *testing.T) *upgradedFleet {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux nodes are upgraded")
	}
	t.Parallel()
	old, err := os.ReadFile(filepath.Join(binDir, "muster-executor"))
	if err != nil {
		t.Fatal(err)
	}
	return &upgradedFleet{newRolloutFleet(t, "", map[string]string{
		"who.yml": webPlay + "    - shell: echo $PPID > $OUT/{{ inventory_hostname }}.pid; cat /proc/$PPID/exe > $OUT/{{ inventory_hostname }}.exe\n",
	}), append(old, "the last release"...)}
}

func (f *upgradedFleet) program(node string) string {
	return f.state.path(node + ".bin/muster-executor")
}

// add starts a node with a shell script, in which "$@" is the executor's command line.
func (f *upgradedFleet) add(node, script string) {
	f.t.Helper()
	f.state.write(node+".bin/old", string(f.old))
	// Written by another process, since a fork of this one might still hold the file open as it is run.
	f.state.run(0, "install", node+".bin/old", f.program(node))
	token := strings.TrimSpace(f.run(0, "muster", "node", "token", "--group", "web"))
	cmd := f.state.command("sh", "-c", script, "sh", f.program(node), "join", "--server", f.address, "--data", node,
		"--name", node, "--token", token)
	f.executors[node] = f.background(cmd, node+".log")
	f.t.Cleanup(func() {
		killAndWait(cmd)
		// The executor that an upgrade started is no child of the test's.
		links, _ := filepath.Glob("/proc/[0-9]*/exe")
		for _, link := range links {
			if target, _ := os.Readlink(link); strings.HasPrefix(target, f.program(node)) {
				pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(link)))
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	})
	f.awaitMetric("muster_nodes_connected " + strconv.Itoa(len(f.executors)))
}

// offer returns the flag that upgrades to a program.
func (f *upgradedFleet) offer(program []byte) string {
	f.write("offered/muster-executor-linux-"+runtime.GOARCH, string(program))
	return "--executors=offered"
}

// wantRunning has a node run a task, and returns its executor's process id.
func (f *upgradedFleet) wantRunning(node string, program []byte) string {
	f.t.Helper()
	f.rollout(0, "start", "who.yml", "--follow", "--limit", node)
	for _, path := range []string{f.shared + "/out/" + node + ".exe", f.program(node)} {
		if got, _ := os.ReadFile(path); !bytes.Equal(got, program) {
			f.t.Errorf("%s is not the program that %s should run", path, node)
		}
	}
	if _, err := os.Stat(f.program(node) + ".new"); err == nil {
		f.t.Errorf("%s.new was left behind", f.program(node))
	}
	return f.out(node + ".pid")
}

func TestNodesAreUpgradedInWaves(t *testing.T) {
	needProgram(t, "ps")
	f := newUpgradedFleet(t)
	f.add("alone", `exec "$@"`)
	f.add("supervised", `while :; do "$@"; done`)
	newer := bytes.TrimSuffix(f.old, []byte("the last release"))

	id := strings.TrimSpace(f.run(0, "muster", "node", "upgrade", "--approve"))
	f.await(id, "awaiting_approval")
	f.wantHosts(id, "alone:succeeded supervised:pending")
	// A rollout on that node would wait for the upgrade to end.
	if program, _ := os.ReadFile(f.program("supervised")); !bytes.Equal(program, f.old) {
		t.Error("a node was upgraded before its wave")
	}
	f.rollout(0, "approve", id)
	f.await(id, "succeeded")
	wantAll(t, f.rollout(0, "logs", id), "changed: [alone]", "changed: [supervised]")
	pids := map[string]string{}
	for _, node := range []string{"alone", "supervised"} {
		pids[node] = f.wantRunning(node, newer)
		if kept, _ := os.ReadFile(f.program(node) + ".previous"); !bytes.Equal(kept, f.old) {
			t.Errorf("%s did not keep its old executor", node)
		}
		log := f.state.read(node + ".log")
		if strings.Count(log, "msg=connected") != 2 || strings.Contains(log, "another") {
			t.Errorf("%s should have connected once with each executor:\n%s", node, log)
		}
	}
	parent, _ := exec.Command("ps", "-o", "ppid=", pids["supervised"]).Output()
	if want := strconv.Itoa(f.executors["supervised"].Process.Pid); strings.TrimSpace(string(parent)) != want {
		t.Errorf("the executor's parent is %s, not its supervisor %s", parent, want)
	}

	wantNone(t, f.run(0, "muster", "node", "upgrade", "--follow", "--waves", "100%"), "changed: [")
	if f.wantRunning("alone", newer) != pids["alone"] {
		t.Error("a node that was up to date was restarted")
	}
}

func TestANodeKeepsItsExecutorIfTheNewOneFails(t *testing.T) {
	f := newUpgradedFleet(t)
	f.add("a", `exec "$@"`)
	f.add("b", `exec "$@"`)
	pid := f.wantRunning("a", f.old)
	upgrade := func(program []byte, complaint string) {
		t.Helper()
		id := strings.TrimSpace(f.run(0, "muster", "node", "upgrade", f.offer(program)))
		f.await(id, "failed")
		f.wantHosts(id, "a:failed b:missed")
		wantAll(t, f.rollout(0, "logs", id), complaint)
	}
	upgrade([]byte("no program at all"), "xec format error")
	upgrade(bytes.ReplaceAll(f.old, []byte("AgentService/Attach"), []byte("AgentService/Detach")),
		"the new executor cannot connect")
	if f.wantRunning("a", f.old) != pid {
		t.Error("the old executor was restarted")
	}
	// This one passes the check, and fails only once it has been swapped in.
	upgrade([]byte("#!/bin/sh\n[ $1 = agent ] && exit 7\nexec "+binDir+"/muster-executor \"$@\"\n"),
		"the old executor was put back")
	f.wantRunning("a", f.old)

	wantAll(t, f.run(2, "muster", "node", "upgrade", "--executors", "missing"), "holds no muster-executor")
}
