package module

import (
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Processes lists the numbers of all that are running. It is empty where there is no /proc.
func Processes() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// SignalSession signals a command that leads a session, and all its steps. Some, such as timeout, make
// process groups of their own. A daemon makes a session of its own, and is spared.
func SignalSession(leader int, signal syscall.Signal) error {
	err := syscall.Kill(-leader, signal)
	for _, pid := range Processes() {
		session, sessionErr := unix.Getsid(pid)
		group, groupErr := syscall.Getpgid(pid)
		if sessionErr == nil && groupErr == nil && session == leader && group != leader {
			_ = syscall.Kill(-group, signal) // It may have ended meanwhile.
		}
	}
	return err
}
