package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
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
			dir := t.TempDir()
			t.Setenv("PATH", dir)
			for name, script := range map[string]string{
				"systemctl":   fmt.Sprintf("case $2 in *MainPID) echo MainPID=%s;; *KillMode) echo KillMode=%s;; esac", c.main, c.killMode),
				"systemd-run": fmt.Sprint(!c.forbidden),
			} {
				if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
					t.Fatal(err)
				}
			}
			words, err := findUnit(c.groups, executor, parent).shelter()
			if got := strings.Join(words, " "); got != c.shelter || (err != nil) != (c.complaint != "") || !strings.Contains(fmt.Sprint(err), c.complaint) {
				t.Errorf("got %q and %v, want %q and %q", got, err, c.shelter, c.complaint)
			}
		})
	}
}
