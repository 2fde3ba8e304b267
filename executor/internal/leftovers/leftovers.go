// Package leftovers ends the commands that an executor was running when it was killed.
// Their tasks have failed by then, and they must not go on beside a rollback or a later release.
package leftovers

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/musterfleet/muster/proto/module"
)

// patience is how long commands have between SIGTERM and SIGKILL.
const patience = 2 * time.Second

// Register lists the running commands, as an empty file for each. Each must lead a session of its own.
type Register struct{ dir string }

// Open ends the commands that are listed in a directory, and returns how many there were. A command that has
// finished is not listed, so the daemons that it started go on. So do those that have left a running one's session.
func Open(dir string) (r *Register, ended int, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, 0, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, 0, err
	}
	running := map[int]string{}
	for _, entry := range entries {
		digits, _, _ := strings.Cut(entry.Name(), ".")
		if pid, err := strconv.Atoi(digits); err == nil && pid > 1 && identify(pid) == entry.Name() {
			running[pid] = entry.Name()
		}
	}
	end(running)
	for _, entry := range entries {
		err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
	}
	return &Register{dir: dir}, len(running), err
}

// end ignores errors: a command may have gone by itself at any moment.
func end(running map[int]string) {
	for pid := range running {
		_ = module.SignalSession(pid, syscall.SIGTERM)
	}
	deadline := time.Now().Add(patience)
	for pid, identity := range running {
		for identify(pid) == identity && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
		}
		_ = module.SignalSession(pid, syscall.SIGKILL)
	}
}

// Add lists a command until the function that it returns is called. A node whose disk is full must
// still run the task that makes room, so a command that cannot be listed runs all the same.
func (r *Register) Add(pid int) (remove func()) {
	identity := identify(pid)
	path := filepath.Join(r.dir, identity)
	if identity == "" || os.WriteFile(path, nil, 0o600) != nil {
		return func() {}
	}
	return func() { _ = os.Remove(path) }
}

// identify tells a process from all that have had its number, or will. It is empty for one that has ended.
func identify(pid int) string {
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if statErr != nil || bootErr != nil {
		return ""
	}
	// These are the fields from the third on. The second is a name in parentheses, and may hold anything.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	const state, startTime = 0, 19
	if len(fields) <= startTime || fields[state] == "Z" {
		return ""
	}
	return fmt.Sprintf("%d.%s.%s", pid, fields[startTime], strings.TrimSpace(string(boot)))
}
