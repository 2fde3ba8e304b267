package e2e

import (
	"fmt"
	"os/user"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// These show that a rollout decides nothing again when its server restarts.

// untilGo is a command that runs until the file go exists.
const untilGo = "until [ -e $OUT/go ]; do sleep 0.02; done"

// signalServer does not wait for the signal's effect.
func (f *rolloutFleet) signalServer(signal syscall.Signal) {
	f.t.Helper()
	if err := f.server.Process.Signal(signal); err != nil {
		f.t.Fatal(err)
	}
}

// restartOnceStopped starts a new server when the one that was signalled has ended.
func (f *rolloutFleet) restartOnceStopped() {
	f.t.Helper()
	_ = f.server.Wait() // A killed server has no exit code of its own.
	f.startServer()
}

// restartDuringATask lets the tasks that wait for the file go end only after the server has had the signal.
func (f *rolloutFleet) restartDuringATask(signal syscall.Signal) {
	f.t.Helper()
	f.signalServer(signal)
	// A server that does not drain has ended its tasks by now. One that does is waiting for them.
	time.Sleep(500 * time.Millisecond)
	f.put("go", "")
	f.restartOnceStopped()
}

func TestRolloutResumesWithoutRepeatingTheHandlerOfAnIncludedRole(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		f := newRolloutFleet(t, "w1 w2 w3 w4", map[string]string{
			"roles/app/tasks/main.yml":    "- {command: 'true', notify: restart}",
			"roles/app/handlers/main.yml": "- {name: restart, shell: 'echo {{ inventory_hostname }} >> $OUT/restarts'}",
			"site.yml": `
- hosts: web
  gather_facts: false
  strategy: free
  tasks:
    - include_role: {name: app}
      loop: ["shard-of-{{ inventory_hostname }}"]
    - shell: echo >> $OUT/included; until [ $(wc -l < $OUT/included) -eq 4 ]; do sleep 0.02; done
    - meta: flush_handlers
    - shell: echo waiting >> $OUT/waiting; ` + untilGo,
		})
		id := f.start("site.yml")
		f.awaitOut("waiting", "waiting waiting waiting waiting")
		f.restartDuringATask(signal)
		f.await(id, "succeeded")
		restarts := strings.Fields(f.out("restarts"))
		slices.Sort(restarts)
		if !slices.Equal(restarts, []string{"w1", "w2", "w3", "w4"}) {
			t.Errorf("after the signal %q, the handler had run on %v", signal, restarts)
		}
	}
}

func TestRolloutResumesALoopWhoseItemsHoldConditions(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		f := newRolloutFleet(t, "w1", map[string]string{"site.yml": webPlay + `
    - shell: echo {{ item.name }} >> $OUT/w1; ` + untilGo + `
      when: "{{ item.when }}"
      loop: [{name: a, when: "1 < 2"}, {name: b, when: "2 < 3"}, {name: c, when: "3 < 2"}]
`})
		id := f.start("site.yml")
		f.awaitOut("w1", "a")
		f.restartDuringATask(signal)
		f.await(id, "succeeded")
		f.wantOut("w1", "a b")
	}
}

func TestRolloutResumesATaskThatMadeItsOwnConditionFalse(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1", map[string]string{"site.yml": webPlay + `
    - shell: echo taken >> $OUT/lock; ` + untilGo + `; exit 1
      when: "'$OUT/lock' is not exists"
` + noteTask("next")})
	id := f.start("site.yml")
	f.awaitOut("lock", "taken")
	f.restartDuringATask(syscall.SIGKILL)
	f.await(id, "failed")
	f.wantOut("lock", "taken")
	f.wantOut("w1", "")
}

func TestRolloutDrainsATaskOnLocalhostAtSIGTERM(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1 w2", map[string]string{
		"site.yml": webPlay + blockedTask + "      delegate_to: localhost\n",
		"undo.yml": webPlay + noteTask("undone"),
	})
	id := f.start("site.yml", "--rollback", "undo.yml")
	f.awaitOut("w1", "began")
	f.awaitOut("w2", "began")
	f.restartDuringATask(syscall.SIGTERM)
	f.await(id, "succeeded")
	f.wantOut("w1", "began ended")
	f.wantOut("w2", "began ended")
}

func TestRolloutDrainsATaskOnAnSSHHostAtSIGTERM(t *testing.T) {
	t.Parallel()
	remote := startSSHD(t, "", "")
	f := newRolloutFleet(t, "", map[string]string{
		"site.yml":    webPlay + blockedTask + noteTask("next"),
		"known_hosts": remote.read("known_hosts"),
		"hosts":       fmt.Sprint("[web]\nfar ansible_host=127.0.0.1 ansible_port=", remote.port),
	})
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	id := f.start("site.yml", "-i", "hosts", "-u", me.Username, "--private-key", remote.path("id"),
		"--ssh-common-args", "-F /dev/null -o BatchMode=yes -o UserKnownHostsFile=known_hosts")
	f.awaitOut("far", "began")
	f.restartDuringATask(syscall.SIGTERM)
	f.await(id, "succeeded")
	f.wantOut("far", "began ended next")
}

func TestAResumedWhyRunStillMasksThePasswordThatItWouldReplace(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1", map[string]string{"site.yml": webPlay + `
    - lineinfile: {path: $OUT/app.conf, regexp: ^login, line: "login {{ 'NewPw77Xx66' | register_secret }}"}
    - shell: echo waiting >> $OUT/w1; ` + untilGo + `
      check_mode: false
    - lineinfile: {path: $OUT/app.conf, line: workers 4}
`})
	f.put("app.conf", "login OldPw99Zz88\nport 80\n")
	id := f.start("site.yml", "--check", "--diff")
	f.awaitOut("w1", "waiting")
	f.restartDuringATask(syscall.SIGKILL)
	f.await(id, "succeeded")
	log := f.rollout(0, "logs", id)
	wantAll(t, log, " login $REDACTED$\n port 80\n+workers 4")
	wantNone(t, log, "OldPw", "NewPw")
}
