package e2e

import (
	"strings"
	"syscall"
	"testing"
)

// These show that a rollback is whole, or says that it is not.

// lingeringRelease would put the new release in place once the file go exists, if it were still running then.
var lingeringRelease = map[string]string{
	"site.yml": webPlay + "    - shell: echo $$ > $OUT/pid; " + untilGo + "; echo new >> $OUT/a\n",
	"undo.yml": webPlay + "    - shell: touch $OUT/go; sleep 0.3; echo old >> $OUT/a\n",
}

func (f *rolloutFleet) startLingering(args ...string) (id string) {
	f.t.Helper()
	id = f.start(append([]string{"site.yml"}, args...)...)
	eventually(f.t, "the task runs", func() bool { return f.out("pid") != "" })
	return id
}

// signalLingering signals the executor that runs the task.
func (f *rolloutFleet) signalLingering(signal syscall.Signal) {
	f.t.Helper()
	if err := f.executors["a"].Process.Signal(signal); err != nil {
		f.t.Fatal(err)
	}
}

func TestACancelReachesANodeThatReturnsAfterTheRolloutHasEnded(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", lingeringRelease)
	id := f.startLingering("--grace", "1s")
	f.signalLingering(syscall.SIGSTOP)
	killAndWait(f.server)
	f.startServer()
	f.rollout(0, "cancel", id)
	eventually(t, "the rollout has ended", func() bool { return f.get(id).GetFinished() != nil })
	killAndWait(f.server)
	f.startServer()
	f.signalLingering(syscall.SIGCONT)
	eventually(t, "the task has ended", func() bool { return !isRunning(f.out("pid")) })
}

func TestARollbackFirstCancelsWhatAnAbsentNodeWasRunning(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", lingeringRelease)
	id := f.startLingering("--rollback", "undo.yml", "--grace", "1m")
	f.signalLingering(syscall.SIGSTOP)
	f.wires.cut()
	f.awaitMetric("muster_nodes_connected 0")
	f.rollout(0, "cancel", id, "--rollback")
	f.await(id, "rolling_back")
	f.signalLingering(syscall.SIGCONT)
	f.await(id, "rolled_back")
	f.wantOut("a", "old")
}

func TestARestartedExecutorEndsWhatItsPredecessorLeft(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", lingeringRelease)
	id := f.startLingering("--rollback", "undo.yml")
	killAndWait(f.executors["a"])
	f.startExecutor("a")
	f.await(id, "rolled_back")
	f.wantOut("a", "old")
}

func TestHostsThatOnlyHadTheirFactsReadAreNotRolledBack(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{
		"site.yml": "- {hosts: web, gather_subset: [min], tasks: [{assert: {that: release is defined}}, {command: 'true'}]}",
		"undo.yml": webPlay + noteHost,
	})
	wantAll(t, f.await(f.start("site.yml", "--rollback", "undo.yml"), "failed").GetReason(), "nothing was rolled back")
	f.wantOut("order", "")
}

func TestARollbackThatWouldMissHostsIsRefused(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b",
		map[string]string{"site.yml": webPlay + noteHost, "undo.yml": "- {hosts: a, tasks: []}"})
	wantAll(t, f.rollout(4, "start", "site.yml", "--rollback", "undo.yml"), "undo.yml does not select b")
	f.wantOut("order", "")
}

func TestARollbackNamesTheHostsThatItLeftAndKeepsTheFirstCause(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c", map[string]string{
		"site.yml": webPlay + noteTask("new") + "    - {fail: {msg: unhealthy}, when: inventory_hostname == 'b'}\n",
		"undo.yml": webPlay + "    - {fail: {msg: no old package}, when: inventory_hostname == 'b'}\n" + noteTask(
			"old"),
	})
	id := f.start("site.yml", "--rollback", "undo.yml", "--on-failure", "pause")
	f.await(id, "paused")
	f.run(0, "muster", "node", "hold", "c", "--reason", "forensics")
	f.rollout(0, "cancel", id, "--rollback")
	reason := f.await(id, "failed").GetReason()
	if !strings.HasPrefix(reason, "1 of 3 hosts failed") || !strings.HasSuffix(reason, "on the new release: c, b") {
		t.Errorf("the reason is %q", reason)
	}
	f.wantHosts(id, "a:rolled_back b:failed c:held")
	wantAll(t, f.hosts(id)[1].GetMessage(), "unhealthy; then ", "no old package")
}

func TestARollbackEndsBackgroundJobsAndStepsInGroupsOfTheirOwn(t *testing.T) {
	t.Parallel()
	const step = "echo $$ > $OUT/pid; " + untilGo + "; echo new >> $OUT/a"
	f := newRolloutFleet(t, "a", map[string]string{
		"job.yml":   webPlay + "    - {shell: '" + step + "', async: 60, poll: 0}\n    - wait_for: {path: $OUT/pid}\n    - fail:\n",
		"group.yml": webPlay + "    - shell: timeout 60 sh -c '" + step + "'; true\n",
		"undo.yml":  "- {hosts: web, gather_facts: false, tasks: [{shell: 'touch $OUT/go; sleep 0.3; rm $OUT/go; echo old >> $OUT/a'}]}",
	})
	f.await(f.start("job.yml", "--rollback", "undo.yml"), "rolled_back")
	f.await(f.start("group.yml", "--rollback", "undo.yml", "--task-timeout", "3s"), "rolled_back")
	f.wantOut("a", "old old")
}

func TestARollbackCoversTheHostsThatTasksWereDelegatedTo(t *testing.T) {
	t.Parallel()
	const delegated = "  gather_facts: false\n  tasks: [{shell: 'echo new >> $OUT/b', delegate_to: b}, {fail: }]\n"
	f := newRolloutFleet(t, "a b c", map[string]string{
		"site.yml":  "- hosts: web\n" + delegated,
		"local.yml": "- hosts: localhost\n" + delegated,
		"undo.yml":  webPlay + noteTask("old"),
	})
	f.await(f.start("site.yml", "--waves", "1", "--rollback", "undo.yml"), "rolled_back")
	f.await(f.start("local.yml", "--delegates", "web", "--rollback", "undo.yml"), "rolled_back")
	f.wantOut("b", "new old new old")
	f.wantOut("c", "")
}

func TestARollbackNamesTheDelegatesThatItLeftAlone(t *testing.T) {
	t.Parallel()
	const delegated = "    - {command: 'true', delegate_to: db1}\n"
	f := newRolloutFleet(t, "a", map[string]string{
		"site.yml":  webPlay + delegated + "    - fail:\n",
		"undo.yml":  webPlay + noteTask("old"),
		"whole.yml": webPlay + delegated,
	})
	f.enrol("db", "db1")
	reason := func(rollback string) string {
		return f.await(f.start("site.yml", "--delegates", "db", "--rollback", rollback), "rolled_back").GetReason()
	}
	wantAll(t, reason("undo.yml"), "the rollback did nothing on db1")
	wantNone(t, reason("whole.yml"), "db1")
}

func TestARollbackThatExcusesItsOwnFailureIsNotWhole(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{
		"site.yml": webPlay + noteTask("new") + "    - fail:\n",
		"undo.yml": webPlay + "    - {fail: , when: inventory_hostname == 'b'}\n    - meta: clear_host_errors\n" + webPlay + noteTask(
			"old"),
	})
	wantAll(t, f.await(f.start("site.yml", "--rollback", "undo.yml"), "failed").GetReason(), "on the new release: b")
}

func TestARollbackThatSkipsEveryTaskHasRestoredNothing(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c", map[string]string{
		"site.yml": webPlay + "    - {command: 'false', changed_when: false}\n",
		"undo.yml": `
- {hosts: "a,b", tasks: [{command: "true", when: inventory_hostname == 'a'}]}
- {hosts: c, tasks: []}`,
	})
	r := f.await(f.start("site.yml", "--rollback", "undo.yml"), "failed")
	wantAll(t, r.GetReason(), "on the new release: b;", "it skipped or failed every task that could change b")
	f.wantHosts(r.GetId(), "a:rolled_back b:missed c:rolled_back")
}

func TestARetrysRollbackEndsTheJobsOfEarlierAttempts(t *testing.T) {
	t.Parallel()
	const step = "echo $$ > $OUT/pid; " + untilGo + "; echo new >> $OUT/a"
	f := newRolloutFleet(t, "a", map[string]string{
		"site.yml": webPlay + "    - {shell: '" + step + "', async: 60, poll: 0, run_once: true}\n" +
			"    - wait_for: {path: $OUT/pid}\n    - fail:\n",
		"undo.yml": lingeringRelease["undo.yml"],
	})
	first := f.start("site.yml", "--rollback", "undo.yml", "--on-failure", "pause")
	f.await(first, "paused")
	f.rollout(0, "cancel", first)
	f.await(first, "cancelled")
	retry := strings.TrimSpace(f.rollout(0, "retry", first))
	f.await(retry, "paused")
	f.rollout(0, "cancel", retry, "--rollback")
	f.await(retry, "rolled_back")
	f.wantOut("a", "old")
}
