package e2e

import (
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	webPlay = "- hosts: web\n  gather_facts: false\n  tasks:\n"
	// blockedTask runs until the file go exists.
	blockedTask = "    - shell: echo began >> $OUT/{{ inventory_hostname }}; until [ -e $OUT/go ]; do sleep 0.02; done; echo ended >> $OUT/{{ inventory_hostname }}\n"
)

func noteTask(word string) string {
	return "    - shell: echo " + word + " >> $OUT/{{ inventory_hostname }}\n"
}

func TestRolloutWavesWaitForSomebodyElsesApprovalAndSkipHeldNodes(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c d", map[string]string{"site.yml": webPlay + noteTask("one")})
	id := f.start("site.yml", "--waves", "1,50%", "--approve-by-other")
	f.write("site.yml", webPlay+noteTask("edited-after-the-start"))
	f.await(id, "awaiting_approval")
	f.wantHosts(id, "a:succeeded b:pending c:pending d:pending")
	f.awaitMetric(`muster_rollouts{state="awaiting_approval"} 1`)
	wantAll(t, f.rollout(1, "approve", id), "somebody else must approve")
	wantAll(t, f.rollout(1, "approve", id, f.as("watcher", "viewer")), "needs the role operator")

	f.run(0, "muster", "node", "hold", "c", "--reason", "a failing disk")
	colleague := f.as("colleague", "operator")
	f.rollout(0, "approve", id, colleague)
	f.await(id, "succeeded")
	f.wantHosts(id, "a:succeeded b:succeeded c:held d:succeeded")
	wantAll(t, f.rollout(0, "show", id), "held by admin: a failing disk", "colleague")
	wantAll(t, f.rollout(1, "pause", id), "cannot be paused")
	wantAll(t, f.run(0, "muster", "audit"), "rollout.start", "rollout.approve")
	f.wantOut("c", "")

	f.run(0, "muster", "node", "release", "c")
	f.rollout(0, "retry", id, "--follow")
	for _, node := range []string{"a", "b", "c", "d"} {
		f.wantOut(node, "one")
	}
	wantAll(t, f.rollout(1, "retry", id), "has retried it already")
	wantNone(t, f.rollout(0, "logs", id, "--host", "b"), "[a]")
}

func TestRolloutRetryRunsOnlyWhatFailedAndTheHandlersOwed(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c d", map[string]string{"site.yml": webPlay + `
    - copy: {content: v2, dest: "$OUT/{{ inventory_hostname }}.conf"}
      notify: restart
    - command: test {{ inventory_hostname }} != b -o -e $OUT/mended
  handlers:
    - name: restart
      shell: test {{ inventory_hostname }} != c -o -e $OUT/mended && echo restarted >> $OUT/{{ inventory_hostname }}
`})
	id := f.start("site.yml", "--waves", "3,1", "--max-failures", "1")
	wantAll(t, f.await(id, "failed").GetReason(), "2 of 4 hosts failed, and the budget is 1")
	f.wantHosts(id, "a:succeeded b:failed c:failed d:missed")
	if hosts := f.hosts(id); len(hosts[1].GetOwedHandlers()) != 1 || len(hosts[2].GetOwedHandlers()) != 1 {
		t.Errorf("b never ran its handler and c failed in it, so both are owed it: %v", hosts)
	}
	// A retry that fails again passes the debt on.
	again := strings.TrimSpace(f.rollout(0, "retry", id))
	f.await(again, "failed")
	f.put("mended", "")
	last := strings.TrimSpace(f.rollout(0, "retry", again))
	f.await(last, "succeeded")
	f.wantHosts(last, "b:succeeded c:succeeded")
	for _, node := range []string{"a", "b", "c", "d"} {
		f.wantOut(node, "restarted")
	}
}

func TestRolloutPausesBetweenTasksAcrossAnOrderlyRestart(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{"site.yml": webPlay + blockedTask + noteTask("second")})
	id := f.start("site.yml")
	follower := f.background(f.command("muster", "rollout", "logs", "-f", id), "follower.log")
	defer killAndWait(follower)
	f.awaitOut("a", "began")
	eventually(t, "the follower reads", func() bool { return strings.Contains(f.state.read("follower.log"), "TASK") })
	f.rollout(0, "pause", id)
	if err := f.server.Process.Signal(syscall.SIGTERM); err != nil || f.server.Wait() != nil {
		t.Fatal("the server did not stop cleanly")
	}
	f.put("go", "")
	f.startServer()
	f.awaitOut("a", "began ended")
	time.Sleep(500 * time.Millisecond)
	f.wantOut("a", "began ended")
	f.rollout(0, "resume", id)
	if err := follower.Wait(); err != nil {
		t.Errorf("the follower ended with %v", err)
	}
	f.wantOut("a", "began ended second")
	if log := f.state.read("follower.log"); log != f.rollout(0, "logs", id) {
		t.Errorf("the follower lost or repeated entries:\n%s", log)
	}
}

func TestRolloutGoesOnWithExecutorsThatWereReplacedBetweenTasks(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a replaced away", map[string]string{
		"site.yml": webPlay + noteTask("first") + blockedTask + "      when: inventory_hostname == 'a'\n" + noteTask("last"),
	})
	id := f.start("site.yml", "--waves", "100%")
	f.awaitOut("a", "first began")
	killAndWait(f.executors["replaced"])
	killAndWait(f.executors["away"])
	f.awaitMetric("muster_nodes_connected 1")
	f.startExecutor("replaced")
	f.awaitMetric("muster_nodes_connected 2")
	f.put("go", "")
	f.awaitOut("replaced", "first last")
	// The call for the node that is away must not be in the journal, where it would pass for one that may have run.
	killAndWait(f.server)
	f.startExecutor("away")
	f.startServer()
	f.await(id, "succeeded")
	f.wantOut("away", "first last")
	f.wantOut("replaced", "first last")
}

func TestRolloutCancelStopsTasksAndRollsBackOnlyTheTouched(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b",
		map[string]string{"site.yml": webPlay + blockedTask, "undo.yml": webPlay + noteTask("undone")})
	id := f.start("site.yml", "--waves", "1", "--rollback", "undo.yml")
	f.awaitOut("a", "began")
	f.rollout(0, "cancel", id, "--rollback")
	f.await(id, "rolled_back")
	f.wantHosts(id, "a:rolled_back b:missed")
	f.wantOut("a", "began undone")
	f.wantOut("b", "")
	f.rollout(2, "logs", "-f", id)
	eventually(t, "the project is removed", func() bool {
		left, _ := filepath.Glob(f.shared + "/muster-*/" + id)
		return len(left) == 0
	})
}

func TestRolloutsTakeTurnsOnANodeAndDelayNoOther(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c",
		map[string]string{"slow.yml": webPlay + blockedTask, "quick.yml": webPlay + noteTask("quick")})
	first := f.start("slow.yml", "-l", "a,b", "--waves", "1")
	f.awaitOut("a", "began")
	second := f.start("quick.yml", "-l", "a")
	eventually(t, "the second waits", func() bool { return strings.Contains(f.get(second).GetReason(), first) })
	// The first rollout has yet to reach b, and comes before this one there too.
	third := f.start("quick.yml", "-l", "b")
	f.succeed("quick.yml", "-l", "c")
	f.wantOut("a", "began")
	f.put("go", "")
	f.await(first, "succeeded")
	f.await(second, "succeeded")
	f.await(third, "succeeded")
	f.wantOut("a", "began ended quick")
	f.wantOut("b", "began ended quick")
}

func TestRolloutWaitsOutAGracePeriodButNotForAStalledNodeOrReader(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a gone stalled", map[string]string{
		"site.yml": "- hosts: web\n  gather_facts: false\n  strategy: free\n  tasks:\n" +
			"    - debug: {msg: \"{{ 'x' * 400000 }}\"}\n      loop: \"{{ range(20) | list }}\"\n" + noteTask("one") + noteTask("two"),
	})
	killAndWait(f.executors["gone"])
	f.awaitMetric("muster_nodes_connected 2")
	_ = f.executors["stalled"].Process.Signal(syscall.SIGSTOP)
	id := f.start("site.yml", "--grace", "1s", "--max-failures", "1")
	reader := f.command("muster", "rollout", "logs", "-f", id)
	if _, err := reader.StdoutPipe(); err != nil || reader.Start() != nil {
		t.Fatal("the reader that never reads did not start")
	}
	defer killAndWait(reader)
	f.awaitOut("a", "one two")
	_ = f.executors["stalled"].Process.Signal(syscall.SIGCONT)
	f.await(id, "succeeded")
	f.wantHosts(id, "a:succeeded gone:unreachable stalled:succeeded")
	wantAll(t, f.hosts(id)[1].GetMessage(), "grace period of 1s")
}

func TestRolloutInventoryHoldsLabelsLastFactsAndOnlyItsOwnDelegates(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a lb", map[string]string{
		"gather.yml":         "- hosts: enrolled\n",
		"group_vars/web.yml": "colour: blue",
		"site.yml": "- hosts: zone_eu_1:!lb\n  gather_facts: false\n  tasks:\n" +
			noteTask(
				"{{ muster_labels.zone }} {{ colour }} {{ hostvars.lb.ansible_system is defined }}") + noteTask("delegated") + "      delegate_to: lb\n",
	})
	f.rollout(0, "start", "gather.yml", "--follow")
	wantAll(t, f.rollout(2, "start", "site.yml", "--follow"), "the node lb is not one of this rollout's")
	f.rollout(0, "start", "site.yml", "--delegates", "lb", "--follow")
	f.wantOut("a", "eu-1 blue True eu-1 blue True delegated")
}

func TestRolloutMixesEnrolledNodesWithSSHHosts(t *testing.T) {
	t.Parallel()
	remote := startSSHD(t, "", "")
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	f := newRolloutFleet(t, "a", map[string]string{
		"site.yml": webPlay + noteTask("{{ ansible_connection }}"), "known_hosts": remote.read("known_hosts"),
		"hosts": "[web]\nfar ansible_host=127.0.0.1 ansible_port=" + strconv.Itoa(remote.port),
	})
	f.rollout(0, "start", "site.yml", "-i", "enrolled", "-i", "hosts", "-u", me.Username, "--private-key",
		remote.path("id"), "--ssh-common-args", "-F /dev/null -o BatchMode=yes -o UserKnownHostsFile=known_hosts",
		"--follow")
	f.wantOut("a", "enrolled")
	f.wantOut("far", "ssh")
	f.wantNoSecrets("", strings.Split(remote.read("id"), "\n")[3])
}

func TestRolloutProjectsRunAsAUserWhoCannotReadTheServersData(t *testing.T) {
	t.Parallel()
	needRoot(t)
	f := newRolloutFleet(t, "", map[string]string{
		"script": "#!/bin/sh\nid -un > $OUT/script\necho '{\"web\": [\"localhost\"]}'\n",
		"site.yml": `
- hosts: web
  connection: local
  gather_facts: false
  tasks:
    - shell: echo {{ lookup('pipe', 'id -un') }} $(id -un) ${SERVER_ONLY:-clean} > $OUT/who
    - {command: ls $DATA, ignore_errors: true}
    - debug: {msg: "{{ lookup('file', '$DATA/keys/rollouts.key') }}"}
`})
	if err := os.Chmod(f.path("script"), 0o755); err != nil {
		t.Fatal(err)
	}
	log := f.rollout(2, "start", "site.yml", "-i", "script", "--follow", f.as("colleague", "operator"))
	wantAll(t, log, "Permission denied", "failed=1", "ignored=1")
	f.wantOut("who", "muster-run muster-run clean")
	f.wantOut("script", "muster-run")
}

func TestRolloutOnAServerThatCannotSwitchUserTakesProjectsFromAdminsOnly(t *testing.T) {
	t.Parallel()
	f := prepareRolloutFleet(t, map[string]string{"site.yml": webPlay + noteTask("one")})
	if os.Geteuid() == 0 {
		f.credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	}
	f.open("a")
	wantAll(t, f.rollout(1, "start", "site.yml", f.as("colleague", "operator")), "only admins may supply")
	f.rollout(0, "start", "site.yml", "--follow")
	f.wantOut("a", "one")
}

func TestRolloutSchedulesReportDriftAndOutlastARestart(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{
		"site.yml": webPlay + "    - copy: {content: right, dest: '$OUT/{{ inventory_hostname }}'}\n",
	})
	f.put("a", "right")
	f.put("b", "wrong")
	id := strings.TrimSpace(f.rollout(0, "schedule", "add", "@every 1s", "site.yml"))
	f.awaitMetric("muster_nodes_drifted 1")
	wantAll(t, strings.Join(strings.Fields(f.rollout(0, "drift")), " "), "a converged 0", "b drifted 1")
	f.wantOut("b", "wrong")
	killAndWait(f.server)
	f.startServer()
	f.put("b", "right")
	f.awaitMetric("muster_nodes_drifted 0")
	wantAll(t, f.rollout(0, "schedule", "list"), id)
	f.rollout(0, "schedule", "remove", id)
	wantNone(t, f.rollout(0, "drift"), id)
}

func TestRolloutRefusesBadInputClearly(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{
		"site.yml":   webPlay + noteTask("one"),
		"typo.yml":   webPlay + "    - copy: {dets: x, content: y}\n",
		"nobody.yml": "- hosts: db\n",
	})
	for _, c := range []struct {
		code       int
		args, want string
	}{
		{4, "start typo.yml", "typo.yml:4:"},
		{4, "start site.yml --rollback typo.yml", `did you mean "dest"`},
		{4, "start nobody.yml", "select no host"},
		{4, "start site.yml -l b", "leaves no host"},
		{1, "start missing.yml", "missing.yml"},
		{1, "start site.yml --waves 1,0", `not "0"`},
		{1, "start site.yml --max-failures 120%", "failure budget"},
		{1, "start site.yml --on-failure rollback", "--rollback"},
		{2, "start site.yml --on-failure shrug", "pause, rollback or stop"},
		{2, "start site.yml --gate up", "must end in a comparison"},
		{1, "start site.yml --gate up==1", "--prometheus"},
		{1, "schedule add TZ=UTC site.yml", "is not a schedule"},
		{1, "show unheard-of", "no such rollout"},
		{1, "logs -f unheard-of", "no such rollout"},
	} {
		wantAll(t, f.rollout(c.code, strings.Fields(c.args)...), c.want)
	}
	f.wantOut("a", "")
}
