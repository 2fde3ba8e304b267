package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// These show how rollouts that want the same hosts, and the attempts of one, follow each other.

func TestQueuedReleasesRunInTheOrderOfTheirStarts(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a",
		map[string]string{"site.yml": webPlay + "    - shell: " + untilGo + "\n" + noteTask("{{ release }}")})
	var last string
	for release := range 12 {
		last = f.start("site.yml", "-e", fmt.Sprint("release=", release))
	}
	f.put("go", "")
	f.await(last, "succeeded")
	f.wantOut("a", "0 1 2 3 4 5 6 7 8 9 10 11")
}

func TestASoakKeepsItsHostsUntilAHotfixSupersedesIt(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c", map[string]string{"site.yml": webPlay + noteTask("{{ release }}")})
	soaking := f.start("site.yml", "-e", "release=1", "--limit", "a,b", "--waves", "1", "--soak", "1h")
	f.await(soaking, "soaking")
	queued := f.start("site.yml", "-e", "release=2", "--limit", "a")
	f.awaitReason(queued, "waiting for hosts that are in rollout "+soaking)
	f.succeed("site.yml", "-e", "release=3", "--limit", "c")

	hotfix := f.succeed("site.yml", "-e", "release=4", "--supersede")
	wantAll(t, f.await(soaking, "cancelled").GetReason(), "superseded by rollout "+hotfix)
	f.await(queued, "cancelled")
	wantAll(t, f.rollout(1, "retry", soaking), "would put the older release back")
	f.wantOut("a", "1 4")
	f.wantOut("b", "4")
}

func TestADelegateIsHeldForATaskOnly(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{"site.yml": webPlay + `
    - {shell: "echo {{ inventory_hostname }} >> $OUT/drained", delegate_to: lb1}
    - {shell: "` + untilGo + `", when: inventory_hostname == 'a'}
`})
	f.enrol("lb", "lb1")
	slow := f.start("site.yml", "--limit", "a", "--delegates", "lb", "--grace", "1s")
	f.awaitOut("drained", "a")
	f.succeed("site.yml", "--limit", "b", "--delegates", "lb", "--grace", "1s")
	f.put("go", "")
	f.await(slow, "succeeded")
}

func TestOfTwoRolloutsThatWaitForEachOtherTheYoungerFails(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b",
		map[string]string{"site.yml": webPlay + blockedTask + "    - {ping: , delegate_to: '{{ other }}'}\n"})
	older := f.start("site.yml", "--limit", "a", "-e", "other=b", "--delegates", "web", "--grace", "1s")
	younger := f.start("site.yml", "--limit", "b", "-e", "other=a", "--delegates", "web", "--grace", "1s")
	f.awaitOut("a", "began")
	f.awaitOut("b", "began")
	f.put("go", "")
	f.await(younger, "failed")
	f.await(older, "succeeded")
}

func TestARetryOwesTheApprovalThatWasNeverGiven(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c", map[string]string{"site.yml": webPlay + noteHost})
	olga := f.as("olga", "operator")
	ben := f.as("ben", "operator")
	first := f.start("site.yml", "--waves", "1,100%", "--approve-by-other")
	f.await(first, "awaiting_approval")
	f.rollout(0, "cancel", first)
	f.await(first, "cancelled")
	retry := strings.TrimSpace(f.rollout(0, "retry", first, olga))
	wantAll(t, f.await(retry, "awaiting_approval").GetReason(), "nobody had approved these hosts")
	wantAll(t, f.rollout(1, "approve", retry), "somebody else")
	f.wantOut("order", "a")
	f.rollout(0, "approve", retry, "--rest", ben)
	f.await(retry, "succeeded")
	f.wantOut("order", "a b c")
}

func TestARetrySoaksWhatHadNotAndItsRollbackCoversBothAttempts(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b",
		map[string]string{"site.yml": webPlay + noteTask("new"), "undo.yml": webPlay + noteTask("old")})
	first := f.start("site.yml", "--waves", "1", "--soak", "1h", "--rollback", "undo.yml")
	f.await(first, "soaking")
	f.rollout(0, "cancel", first)
	f.await(first, "cancelled")
	retry := strings.TrimSpace(f.rollout(0, "retry", first))
	f.await(retry, "soaking")
	f.rollout(0, "cancel", retry, "--rollback")
	f.await(retry, "rolled_back")
	f.wantOut("a", "new old")
	f.wantOut("b", "")
}

func TestARetryMigratesOnceAndWorksWithinThePlaysAroundIt(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b lb", map[string]string{"site.yml": `
- {hosts: lb, gather_facts: false, tasks: [{shell: echo on >> $OUT/order}]}
- hosts: a,b
  gather_facts: false
  tasks:
    - {shell: echo migrate >> $OUT/order; echo 7, run_once: true, register: schema}
    - shell: test ! -e $OUT/broken-{{ inventory_hostname }} && echo {{ inventory_hostname ~ schema.stdout }} >> $OUT/order
- {hosts: lb, gather_facts: false, tasks: [{shell: echo off >> $OUT/order}]}
`})
	f.put("broken-b", "")
	first := f.succeed("site.yml", "--max-failures", "1")
	second := strings.TrimSpace(f.rollout(0, "retry", first))
	f.await(second, "failed")
	if err := os.Remove(f.shared + "/out/broken-b"); err != nil {
		t.Fatal(err)
	}
	f.rollout(0, "retry", second, "--follow")
	f.wantOut("order", "on migrate a7 off on on b7 off")
}
