package e2e

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
)

// These show what a server does after a restore, and with more output than is worth keeping.

func TestARestoredBackupStartsPaused(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b",
		map[string]string{"site.yml": webPlay + blockedTask, "undo.yml": webPlay + noteTask("undone")})
	storetest.OnlySQLite(t)
	f.rollout(0, "schedule", "add", "@every 1h", "undo.yml")
	id := f.start("site.yml", "--waves", "1", "--approve", "--rollback", "undo.yml")
	f.awaitOut("a", "began")
	f.run(0, "muster", "server", "backup", f.shared+"/backup", "--data", f.data())
	f.put("go", "")
	f.await(id, "awaiting_approval")
	f.rollout(0, "cancel", id, "--rollback")
	f.await(id, "rolled_back")

	killAndWait(f.server)
	if err := errors.Join(os.RemoveAll(f.data()), os.Rename(f.shared+"/backup", f.data())); err != nil {
		t.Fatal(err)
	}
	// The second start finds no sign of the backup in the files.
	for range 2 {
		killAndWait(f.server)
		f.startServer()
		f.awaitMetric("muster_nodes_connected 2")
		wantAll(t, f.await(id, "paused").GetReason(), "restored from a backup")
	}
	wantAll(t, f.rollout(0, "schedule", "list"), "restored from a backup")
	f.rollout(0, "schedule", "resume")
	wantNone(t, f.rollout(0, "schedule", "list"), "restored")
	f.rollout(0, "cancel", id)
	f.await(id, "cancelled")
	f.wantOut("a", "began ended undone")
	f.wantOut("b", "")
}

func TestTheSchedulesOfARevokedTokenStop(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{"site.yml": webPlay + noteHost})
	olga := f.as("olga", "admin")
	f.rollout(0, "schedule", "add", "@every 1s", "site.yml", olga)
	f.write("muster.yml", `
projects: [{name: site, upload: .}]
templates: [{name: tick, project: site, playbook: site.yml, schedules: [{cron: "@every 1s", why_run: true}]}]`)
	f.run(0, "muster", "server", "apply", "-f", "muster.yml", olga)
	wantAll(t, f.run(0, "muster", "server", "apply", "-f", "muster.yml"), "unchanged")
	runs := func(by string) int { return strings.Count(f.rollout(0, "list"), " "+by+" ") }
	eventually(t, "the schedule has run", func() bool { return runs("olga") > 0 })
	f.run(0, "muster", "token", "revoke", "olga")
	before, ticks := runs("olga"), runs("schedule:tick")
	f.rollout(0, "schedule", "add", "@every 1s", "site.yml")
	eventually(t, "another schedule has run thrice", func() bool { return runs("admin") >= 3 })
	if after := runs("olga"); after != before {
		t.Errorf("it has run %d times since", after-before)
	}
	wantAll(t, f.rollout(0, "schedule", "list"), "the token olga, which has been revoked")

	// A launch that had begun before the revocation may have come through.
	if after := runs("schedule:tick"); after > ticks+1 {
		t.Errorf("the template has run %d times since", after-ticks)
	}
	wantAll(t, f.run(0, "muster", "template", "list"), "the token olga, which has been revoked")
	f.run(0, "muster", "server", "apply", "-f", "muster.yml")
	eventually(t, "the template runs again", func() bool { return runs("schedule:tick") > ticks+1 })
}

func TestTheLogKeepsTheHeadAndTheTailOfLongOutput(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c",
		map[string]string{"site.yml": webPlay + "    - shell: seq -f 'line %.0f of a long build' 150000; false\n"})
	id := f.start("site.yml", "--stream")
	f.await(id, "failed")
	for _, format := range []string{"text", "json"} {
		log := f.rollout(0, "logs", id, "--host", "b", "--output", format)
		wantAll(t, log, "line 1 of", "are not kept", "line 150000 of")
		wantNone(t, log, "line 75000 of")
	}
	storetest.OnlySQLite(t)
	f.signalServer(syscall.SIGTERM)
	_ = f.server.Wait() // Only its files matter.
	var size int64
	err := filepath.WalkDir(f.data(), func(_ string, entry fs.DirEntry, err error) error {
		if info, infoErr := entry.Info(); infoErr == nil {
			size += info.Size()
		}
		return err
	})
	if err != nil || size > 4<<20 {
		t.Errorf("13 MB of output have left %d bytes (%v)", size, err)
	}
}
