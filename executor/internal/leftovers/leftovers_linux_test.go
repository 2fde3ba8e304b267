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

	"github.com/musterfleet/muster/proto/module"
)

// start runs a script that prints the number of a child, and returns both.
func start(t *testing.T, starter module.Starter, script string) (cmd *exec.Cmd, child int) {
	t.Helper()
	cmd = exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := starter(cmd, cmd.Stdout.(*os.File)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
	if _, err := fmt.Fscanln(bufio.NewReader(out), &child); err != nil {
		t.Fatal(err)
	}
	return cmd, child
}

func unlisted(cmd *exec.Cmd, _ *os.File) (func(), error) { return nil, cmd.Start() }

func TestACommandIsFoundThoughItsExecutorDiedBeforeItKnewItsNumber(t *testing.T) {
	register := &Register{dir: t.TempDir()}
	interrupted := func(cmd *exec.Cmd, pipe *os.File) (func(), error) {
		register.listStarting(pipe)
		return nil, cmd.Start()
	}
	command, _ := start(t, interrupted, "sleep 60 & echo $!; wait")
	stranger, _ := start(t, unlisted, "sleep 60 & echo $!; wait")

	if _, ended, err := Open(register.dir); ended != 1 || err != nil {
		t.Fatalf("%d were ended (%v), want 1", ended, err)
	}
	if identify(command.Process.Pid) != "" || identify(stranger.Process.Pid) == "" {
		t.Error("the command goes on, or another was ended")
	}
}

func TestOnlyCommandsThatStillRunAreEnded(t *testing.T) {
	dir := t.TempDir()
	register, _, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	running, step := start(t, register.Start, "trap '' TERM; sleep 60 & echo $!; wait")
	finished, daemon := start(t, register.Start, "sleep 60 & echo $!; sleep 0.2")
	if err := finished.Wait(); err != nil {
		t.Fatal(err)
	}
	stranger, _ := start(t, unlisted, "sleep 60 & echo $!; wait")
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
