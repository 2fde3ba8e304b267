// Package leftovers ends the commands that an executor was running when it was killed.
// Their tasks have failed by then, and they must not go on beside a rollback or a later release.
package leftovers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/proto/module"
)

// patience is how long commands have between SIGTERM and SIGKILL.
const patience = 2 * time.Second

// startingPrefix begins the entry of a command whose number is not known yet. The entry names a pipe of the command's.
const startingPrefix = "starting"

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
		if pid := find(entry.Name()); pid > 1 {
			running[pid] = identify(pid)
		}
	}
	end(running)
	for _, entry := range entries {
		err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
	}
	return &Register{dir: dir}, len(running), err
}

// find returns the number of the command that an entry names, or 0 if it has ended.
func find(entry string) int {
	first, rest, _ := strings.Cut(entry, ".")
	if first == startingPrefix {
		inode, boot, _ := strings.Cut(rest, ".")
		if boot != bootID() {
			return 0
		}
		return leaderWithPipe(inode)
	}
	pid, err := strconv.Atoi(first)
	if err != nil || identify(pid) != entry {
		return 0
	}
	return pid
}

// leaderWithPipe returns the leader of a session who holds a pipe, or 0.
func leaderWithPipe(inode string) int {
	for _, pid := range module.Processes() {
		if session, err := unix.Getsid(pid); err != nil || session != pid {
			continue
		}
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // The pattern is sound.
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); target == "pipe:["+inode+"]" {
				return pid
			}
		}
	}
	return 0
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

// Start is a [module.Starter]. It lists the command first, since the executor may be killed just after the start.
// A node whose disk is full must still run the task that makes room, so one that cannot be listed runs all the same.
func (r *Register) Start(cmd *exec.Cmd, pipe *os.File) (ended func(), err error) {
	starting := r.listStarting(pipe)
	if err := cmd.Start(); err != nil {
		_ = os.Remove(starting)
		return nil, err
	}
	identity := identify(cmd.Process.Pid)
	running := filepath.Join(r.dir, identity)
	if identity == "" || os.Rename(starting, running) != nil {
		return func() { _ = os.Remove(starting) }, nil
	}
	return func() { _ = os.Remove(running) }, nil
}

// listStarting returns the path of the entry, which is empty if there is none.
func (r *Register) listStarting(pipe *os.File) string {
	info, err := pipe.Stat()
	if err != nil {
		return ""
	}
	inode := info.Sys().(*syscall.Stat_t).Ino
	path := filepath.Join(r.dir, fmt.Sprintf("%s.%d.%s", startingPrefix, inode, bootID()))
	if os.WriteFile(path, nil, 0o600) != nil {
		return ""
	}
	return path
}

// identify tells a process from all that have had its number, or will. It is empty for one that has ended.
func identify(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ""
	}
	// These are the fields from the third on. The second is a name in parentheses, and may hold anything.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	const state, startTime = 0, 19
	if len(fields) <= startTime || fields[state] == "Z" {
		return ""
	}
	return fmt.Sprintf("%d.%s.%s", pid, fields[startTime], bootID())
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without /proc, nothing is identified.
	return strings.TrimSpace(string(id))
})
