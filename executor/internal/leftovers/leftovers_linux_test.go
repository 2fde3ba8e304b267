package leftovers

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// start runs a script that prints the number of a child, and returns both.
func start(t *testing.T, script string) (cmd *exec.Cmd, child int) {
	t.Helper()
	cmd = exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
	if _, err := fmt.Fscanln(bufio.NewReader(out), &child); err != nil {
		t.Fatal(err)
	}
	return cmd, child
}

func TestOnlyCommandsThatStillRunAreEnded(t *testing.T) {
	dir := t.TempDir()
	register, _, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	running, step := start(t, "trap '' TERM; sleep 60 & echo $!; wait")
	register.Add(running.Process.Pid)
	finished, daemon := start(t, "sleep 60 & echo $!; sleep 0.2")
	register.Add(finished.Process.Pid)
	if err := finished.Wait(); err != nil {
		t.Fatal(err)
	}
	stranger, _ := start(t, "sleep 60 & echo $!; wait")
	err = os.WriteFile(filepath.Join(dir, fmt.Sprint(stranger.Process.Pid, ".1.earlier-boot")), nil, 0o600)
	if err != nil {
		t.Fatal(err)
	}

	if _, ended, err := Open(dir); ended != 1 || err != nil {
		t.Fatalf("%d were ended (%v), want 1", ended, err)
	}
	if running.Wait() == nil {
		t.Error("the command ran to its end")
	}
	for deadline := time.Now().Add(10 * time.Second); identify(step) != ""; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the command's own step goes on")
		}
	}
	if identify(daemon) == "" || identify(stranger.Process.Pid) == "" {
		t.Error("a daemon, or a process that only has a command's number, was ended")
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%d entries are left", len(left))
	}
}
