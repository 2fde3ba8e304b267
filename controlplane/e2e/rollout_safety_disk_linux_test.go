package e2e

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
)

// inMountNamespace reports whether the test is in one of its own. If not, it has run the test there.
func inMountNamespace(t *testing.T) bool {
	t.Helper()
	const marker = "MUSTER_TEST_OWN_MOUNTS"
	if os.Getenv(marker) != "" {
		return true
	}
	needRoot(t)
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1", builtVariable+"="+binDir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	output, err := cmd.CombinedOutput()
	if errors.Is(err, syscall.EPERM) {
		unavailable(t, "this root may not make a mount namespace")
	}
	if err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func TestAFullDiskShowsAndLosesNothing(t *testing.T) {
	t.Parallel()
	if !inMountNamespace(t) {
		return
	}
	f := prepareRolloutFleet(t, map[string]string{"site.yml": webPlay + blockedTask + `
    - {shell: "echo {{ item }} >> $OUT/steps", loop: "{{ range(100) | list }}"}
`})
	storetest.OnlySQLite(t)
	err := errors.Join(os.Mkdir(f.data(), 0o700), syscall.Mount("tmpfs", f.data(), "tmpfs", 0, "size=12m"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Unmount(f.data(), syscall.MNT_DETACH) }()
	f.open("a")
	id := f.start("site.yml")
	f.awaitOut("a", "began")
	filler := f.data() + "/filler"
	if err := os.WriteFile(filler, make([]byte, 12<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk has not filled: %v", err)
	}
	f.put("go", "")
	f.awaitReason(id, "is full")
	wantNone(t, fetchPage("http://"+f.metrics+"/readyz"), "ok")
	eventually(t, "a pause is refused for lack of room", func() bool {
		output, _ := f.command("muster", "rollout", "pause", id).CombinedOutput()
		_ = f.command("muster", "rollout", "resume", id).Run() // The log's file may have had room for that much.
		return strings.Contains(string(output), "is full")
	})

	if err := os.Remove(filler); err != nil {
		t.Fatal(err)
	}
	_ = f.command("muster", "rollout", "resume", id).Run() // It may not be paused.
	f.await(id, "succeeded")
	if steps := len(strings.Fields(f.out("steps"))); steps != 100 {
		t.Errorf("%d steps ran, want 100", steps)
	}
	eventually(t, "the server is ready",
		func() bool { return strings.HasPrefix(fetchPage("http://"+f.metrics+"/readyz"), "ok") })
}
