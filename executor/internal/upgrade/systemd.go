package upgrade

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// unit is the systemd service that runs an executor.
type unit struct {
	// manager is --system or --user.
	name, manager string
	main          string
	// wraps is whether its main process is the executor's parent, rather than the executor.
	wraps bool
}

func unitOf(pid int) *unit {
	groups, _ := os.ReadFile(procPath(pid, "cgroup"))
	status, _ := os.ReadFile(procPath(pid, "status"))
	_, parent, _ := strings.Cut(string(status), "\nPPid:\t")
	parent, _, _ = strings.Cut(parent, "\n")
	return findUnit(string(groups), strconv.Itoa(pid), parent)
}

// findUnit passes over a service that the executor merely descends from, such as cron.
func findUnit(groups, pid, parent string) *unit {
	for group := range strings.Lines(groups) {
		u := &unit{name: filepath.Base(strings.TrimSpace(group)), manager: "--system"}
		if !strings.HasSuffix(u.name, ".service") {
			continue
		} else if strings.Contains(group, "/user@") {
			u.manager = "--user"
		}
		u.main = u.property("MainPID")
		u.wraps = u.main != pid
		if !u.wraps || u.main == parent && parent != "0" {
			return u
		}
	}
	return nil
}

func (u *unit) property(name string) string {
	shown, _ := run("systemctl", "show", "--property="+name, u.name, u.manager)
	return strings.TrimPrefix(shown, name+"=")
}

func (u *unit) mainHasEnded() bool { return u.property("MainPID") != u.main }

func (u *unit) restart() error {
	if _, err := run("systemctl", "restart", u.name, u.manager); err == nil {
		return nil
	}
	// An executor that kept ending may have used up its starts. This comes second, since it deletes a transient unit.
	_, _ = run("systemctl", "reset-failed", u.name, u.manager)
	_, err := run("systemctl", "restart", u.name, u.manager)
	return err
}

// outsideUnitPrefix returns the words to put before a command that must outlive the unit's restart.
func (u *unit) outsideUnitPrefix() ([]string, error) {
	if u == nil || slices.Contains([]string{"process", "none"}, u.property("KillMode")) {
		return nil, nil
	}
	words := []string{"systemd-run", "--scope", "--quiet", u.manager}
	if _, err := run(append(words, "true")...); err == nil {
		return words, nil
	} else if !u.wraps {
		return nil, fmt.Errorf("restarting %s would end the upgrade half-way; give it KillMode=process (%w)", u.name,
			err)
	}
	return nil, nil // Under a supervisor, the unit is not restarted.
}

func run(argv ...string) (string, error) {
	output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	output = bytes.TrimSpace(output)
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", argv[0], argv[1], err, output)
	}
	return string(output), nil
}
