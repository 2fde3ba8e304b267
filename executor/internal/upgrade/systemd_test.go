package upgrade

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/musterfleet/muster/executor/agent"
)

func TestTheSwapLeavesAUnitThatWouldEndIt(t *testing.T) {
	const (
		executor, parent = "20", "10"
		system           = "0::/system.slice/own.service\n"
		user             = "1:cpu:/\n0::/user.slice/user-1000.slice/user@1000.service/app.slice/own.service\n"
	)
	for _, c := range []struct {
		name, groups, main, killMode string
		forbidden                    bool
		shelter, complaint           string
	}{
		{name: "the packaged unit", groups: system, main: executor, killMode: "process", forbidden: true},
		{name: "systemd's default", groups: system, main: executor, killMode: "control-group", shelter: "systemd-run --scope --quiet --system"},
		{name: "a user's unit", groups: user, main: executor, killMode: "mixed", shelter: "systemd-run --scope --quiet --user"},
		{name: "a wrapper", groups: system, main: parent, killMode: "control-group", shelter: "systemd-run --scope --quiet --system"},
		{name: "no right to a scope", groups: system, main: executor, killMode: "mixed", forbidden: true, complaint: "give it KillMode=process"},
		{name: "a supervisor, and no right to a scope", groups: system, main: parent, killMode: "mixed", forbidden: true},
		{name: "another's unit", groups: system, main: "5", killMode: "control-group"},
		{name: "a login", groups: "0::/user.slice/session-1.scope\n", main: executor, killMode: "control-group"},
	} {
		t.Run(c.name, func(t *testing.T) {
			standIn(t, map[string]string{
				"systemctl": fmt.Sprintf("case $2 in *MainPID) echo MainPID=%s;; *KillMode) echo KillMode=%s;; esac",
					c.main, c.killMode),
				"systemd-run": fmt.Sprint(!c.forbidden),
			})
			words, err := findUnit(c.groups, executor, parent).outsideUnitPrefix()
			got := strings.Join(words, " ")
			if got != c.shelter || (err != nil) != (c.complaint != "") ||
				!strings.Contains(fmt.Sprint(err), c.complaint) {
				t.Errorf("got %q and %v, want %q and %q", got, err, c.shelter, c.complaint)
			}
		})
	}
}

func TestAUnitIsResetOnlyIfItWillNotStart(t *testing.T) {
	for name, script := range map[string]string{
		// systemd forgets a transient unit that has failed, once it is reset.
		"a transient unit":          `case $1 in reset-failed) : >"$0.gone";; restart) [ ! -e "$0.gone" ] && : >"$0.started";; esac`,
		"a unit with no start left": `case $1 in reset-failed) : >"$0.reset";; restart) [ -e "$0.reset" ] && : >"$0.started";; esac`,
	} {
		t.Run(name, func(t *testing.T) {
			dir := standIn(t, map[string]string{"systemctl": script})
			err := (&unit{name: "own.service", manager: "--system"}).restart()
			if _, started := os.Stat(filepath.Join(dir, "systemctl.started")); err != nil || started != nil {
				t.Errorf("the unit was not started: %v, %v", err, started)
			}
		})
	}
}

func TestARefusedRestartLeavesTheOldExecutorInPlace(t *testing.T) {
	sleep, err := exec.LookPath("sleep")
	if err != nil {
		t.Fatal(err)
	}
	dir := standIn(t, map[string]string{"systemctl": "echo access denied; exit 1"})
	s := &service{
		Agent:   agent.Agent{Dir: dir},
		program: filepath.Join(dir, "sleep"),
		unit:    &unit{name: "own.service", manager: "--system"},
	}
	held, err := os.Open(dir)
	err = errors.Join(err, copyProgram(sleep, s.program), os.WriteFile(s.staged(), []byte("the new executor"), 0o755))
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	old := exec.CommandContext(t.Context(), s.program, "60")
	old.Stdin = held
	if err := old.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = old.Wait() })
	s.pid = old.Process.Pid

	err = s.swap(t.Context())
	if err == nil || !strings.Contains(err.Error(), "the old executor stays") ||
		!strings.Contains(err.Error(), "access denied") {
		t.Errorf("the swap said %v", err)
	}
	want, wantErr := os.ReadFile(sleep)
	if got, err := os.ReadFile(s.program); errors.Join(err, wantErr) != nil || !bytes.Equal(got, want) {
		t.Errorf("the old program is not in its place: %v", errors.Join(err, wantErr))
	}
}

// standIn makes shell scripts the only programs on the PATH, and returns their directory.
func standIn(t *testing.T, scripts map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
