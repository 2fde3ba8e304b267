package pluginhost

import (
	"io"
	"os/exec"
	"sync"
	"syscall"
)

// watchdogScript kills its process group when its input ends, which the kernel
// sees to however muster dies. Unlike a parent-death signal, that works on every
// system, and reaches what the plugin itself has started.
const watchdogScript = `trap '' HUP INT TERM; read -r _; kill -9 0`

// Group is a process group that does not outlive muster. It also keeps the terminal's Ctrl-C from its members.
type Group struct {
	watchdog *exec.Cmd
	lifeline io.Closer
	ending   sync.Once
}

// StartGroup starts the watchdog of a new group.
func StartGroup() (*Group, error) {
	watchdog := exec.Command("/bin/sh", "-c", watchdogScript)
	watchdog.Env = []string{}
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := watchdog.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := watchdog.Start(); err != nil {
		return nil, err
	}
	return &Group{watchdog: watchdog, lifeline: lifeline}, nil
}

// Add has cmd start in the group.
func (g *Group) Add(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.watchdog.Process.Pid}
}

// End kills the members, just as the death of muster would.
func (g *Group) End() {
	g.ending.Do(func() {
		_ = g.lifeline.Close()
		_ = g.watchdog.Wait() // It dies of its own signal.
	})
}
