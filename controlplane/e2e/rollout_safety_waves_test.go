package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

// These show that waves keep a bad release from spreading, and that waiting is never silent.

// noteHost adds each host's name to one file, in the order in which they come.
const noteHost = "    - shell: echo {{ inventory_hostname }} >> $OUT/order\n"

func (f *rolloutFleet) awaitReason(id, part string) {
	f.t.Helper()
	eventually(f.t, "the reason holds "+part, func() bool { return strings.Contains(f.get(id).GetReason(), part) })
}

func TestAFailedCanaryStopsARolloutWhateverItsBudget(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "", map[string]string{
		"hosts":    "[web]\nw[001:100] ansible_connection=local\n",
		"site.yml": webPlay + noteHost + "    - fail:\n",
	})
	f.putShared("order")
	for _, budget := range []string{"1%", "50"} {
		f.await(f.start("site.yml", "-i", "hosts", "--waves", "1,5%,25%,100%", "--max-failures", budget), "failed")
	}
	f.wantOut("order", "w001 w001")
}

func TestHeldAndAbsentHostsGiveUpTheCanarysPlace(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c d", map[string]string{"site.yml": webPlay + noteHost})
	f.run(0, "muster", "node", "hold", "a", "--reason", "repairs")
	killAndWait(f.executors["b"])
	f.awaitMetric("muster_nodes_connected 3")
	id := f.start("site.yml", "--waves", "1,100%", "--approve")
	f.await(id, "awaiting_approval")
	f.wantOut("order", "c")
	f.startExecutor("b")
	wantAll(t, f.rollout(1, "approve", id, "--wave", "3"), "wave 2")
	f.rollout(0, "approve", id, "--wave", "2")
	f.await(id, "succeeded")
	f.wantHosts(id, "a:held b:succeeded c:succeeded d:succeeded")
	f.await(f.start("site.yml", "--limit", "a"), "failed")
}

const zonedInventory = `
[web]
a1 zone=a
a2 zone=a
a3 zone=a
b1 zone=b
b2 zone=b
[web:vars]
ansible_connection=local
`

func TestWavesFollowALabelOrAVariable(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "e1", map[string]string{"hosts": zonedInventory, "site.yml": webPlay + noteHost})
	f.putShared("order")
	f.succeed("site.yml", "-i", "hosts", "-i", "enrolled", "--waves", "1", "--spread", "zone")
	if got := f.out("order"); got != "a1 b1 e1 a2 b2 a3" && got != "e1 a1 b1 a2 b2 a3" {
		t.Errorf("the hosts came as %s", got)
	}
	byZone := f.get(f.succeed("site.yml", "-i", "hosts", "--waves", "1,100%", "--by", "zone"))
	var sizes []uint32
	for _, wave := range byZone.GetWaves() {
		sizes = append(sizes, wave.GetHosts())
	}
	if !slices.Equal(sizes, []uint32{1, 2, 2}) {
		t.Errorf("the waves had %v hosts", sizes)
	}
	wantAll(t, f.rollout(4, "start", "site.yml", "-i", "hosts", "--by", "zome"),
		"no host has a label or a variable called zome")
}

func TestACapBoundsTheHostsThatWorkAtOnce(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "", map[string]string{"hosts": zonedInventory, "site.yml": webPlay + `
    - shell: echo down >> $OUT/{{ zone }}
    - {shell: echo once >> $OUT/once, run_once: true}
    - {fail: , when: inventory_hostname == broken}
    - shell: echo up >> $OUT/{{ zone }}
`})
	for _, name := range []string{"a", "b", "once"} {
		f.putShared(name)
	}
	id := f.succeed("site.yml", "-i", "hosts", "--max-per", "zone=2", "-e", "broken=none")
	f.wantOut("a", "down down up up down up")
	f.wantOut("once", "once")
	if waves := len(f.get(id).GetWaves()); waves != 1 {
		t.Errorf("there were %d waves", waves)
	}
	id = f.start("site.yml", "-i", "hosts", "--max-per", "zone=1", "-e", "broken=a1")
	f.await(id, "failed")
	f.wantHosts(id, "a1:failed a2:missed a3:missed b1:succeeded b2:missed")
}

func TestWindowsAndFreezesHoldUpWavesButNoRollback(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b",
		map[string]string{"site.yml": webPlay + noteHost, "undo.yml": webPlay + noteTask("undone")})
	tomorrow := time.Now().UTC().Add(36 * time.Hour).Weekday()
	id := f.start("site.yml", "--window", fmt.Sprint(tomorrow, " 12:00-12:01 UTC"))
	f.awaitReason(id, "waiting for its window, which opens on "+tomorrow.String())
	f.rollout(0, "cancel", id)
	f.await(id, "cancelled")

	id = f.start("site.yml", "--window", "Mon-Sun 00:00-24:00 Asia/Tokyo", "--waves", "1", "--approve", "--rollback",
		"undo.yml")
	f.await(id, "awaiting_approval")
	wantAll(t, f.rollout(1, "freeze", "--reason", "sales", f.as("olga", "operator")), "admin")
	f.rollout(0, "freeze", "--reason", "the winter sale")
	f.awaitMetric("muster_frozen 1")
	f.rollout(0, "approve", id)
	f.awaitReason(id, "a freeze by admin: the winter sale")
	f.rollout(0, "cancel", id, "--rollback")
	f.await(id, "rolled_back")
	f.succeed("site.yml", "--why-run")
	f.wantOut("order", "a")

	id = f.start("site.yml", "--limit", "b")
	f.awaitReason(id, "the winter sale")
	f.rollout(0, "unfreeze")
	f.await(id, "succeeded")
	f.wantOut("order", "a b")
}

const stuckPlay = webPlay + `
    - {name: stuck step, command: "sleep {{ 600 if inventory_hostname == 'b' else 0 }}"}
` + noteHost

func TestTimeoutsEndAWaitThatShowNames(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b",
		map[string]string{"site.yml": stuckPlay, "pause.yml": webPlay + "    - pause: {seconds: 3}\n"})
	id := f.start("site.yml", "--wave-timeout", "5s")
	eventually(t, "show names the wait",
		func() bool { return strings.Contains(f.rollout(0, "show", id), `Waiting for "stuck step" on b, for`) })
	wantAll(t, f.await(id, "failed").GetReason(), "wave 1 took longer than its limit of 5s", `"stuck step" on b`)
	f.wantOut("order", "")

	id = f.start("site.yml", "--task-timeout", "2s")
	f.await(id, "failed")
	f.wantHosts(id, "a:succeeded b:failed")
	f.succeed("pause.yml", "--task-timeout", "1s")
}

func TestAStallAndAPauseAreAnnounced(t *testing.T) {
	t.Parallel()
	delivered := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		delivered <- string(body)
	}))
	defer receiver.Close()
	f := newRolloutFleet(t, "a b", map[string]string{"site.yml": webPlay + blockedTask})
	f.state.write("secret", signingSecret)
	f.apply(`
credentials: [{name: hooks, kind: webhook_secret, secret: {file: secret}}]
projects: [{name: site, upload: $PROJECT}]
templates:
  - name: site
    project: site
    playbook: site.yml
    policy: {waves: 1, stall_after: 1s, task_timeout: 10m, max_per: [zone=1], windows: ["00:00-24:00"]}
    notifications: [{url: "` + receiver.URL + `", credential: hooks, events: [stalled, paused]}]
`)
	id := strings.TrimSpace(f.run(0, "muster", "template", "launch", "site"))
	f.awaitMetric("muster_rollouts_stalled 1")
	wantAll(t, <-delivered, `"event":"stalled"`, " on a, for ")
	f.rollout(0, "pause", id, "--after-wave")
	f.put("go", "")
	f.await(id, "paused")
	wantAll(t, <-delivered, `"event":"paused"`, "paused between waves by admin")
	f.awaitMetric("muster_rollouts_stalled 0")
	f.wantHosts(id, "a:succeeded b:pending")
	f.rollout(0, "resume", id)
	f.await(id, "succeeded")
}

func TestACanaryThatNoLongerAnswersProvesNothing(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{"site.yml": `
- hosts: web
  gather_facts: false
  ignore_unreachable: true
  tasks:
    - shell: echo {{ inventory_hostname }} >> $OUT/order; kill -KILL $PPID
`})
	id := f.start("site.yml", "--waves", "1", "--grace", "1s")
	f.await(id, "failed")
	f.wantHosts(id, "a:unreachable b:missed")
}

func TestNoBatchBeginsOnceTheBudgetIsSpent(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c", map[string]string{
		"site.yml": "- {hosts: web, gather_facts: false, serial: 2, tasks: [{fail: , when: inventory_hostname == 'a'}]}",
	})
	id := f.start("site.yml")
	f.await(id, "failed")
	f.wantHosts(id, "a:failed b:succeeded c:missed")
}

func TestACanaryThatLeavesThePlayIsReplaced(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c d", map[string]string{
		"site.yml": webPlay + "    - {meta: end_host, when: inventory_hostname == 'a'}\n" + noteHost,
	})
	id := f.start("site.yml", "--waves", "1,100%", "--approve")
	wantAll(t, f.rollout(0, "show", f.await(id, "awaiting_approval").GetId()), "--wave 3")
	f.wantOut("order", "b")
}
