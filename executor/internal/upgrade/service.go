package upgrade

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/musterfleet/muster/executor/agent"
)

const (
	stopPatience = 10 * time.Second
	// supervisorPatience is how long runit and its like have to start the executor again.
	supervisorPatience = 3 * time.Second
)

// service is a node's executor, and how to start it again.
type service struct {
	agent.Agent
	pid              int
	program, workDir string

	// unit is nil unless systemd runs it.
	unit        *unit
	environment []string
	outputs     [2]*os.File
	// ended says how the last process that was started from here ended.
	ended chan string
}

func procPath(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

func procList(pid int, name string) ([]string, error) {
	text, err := os.ReadFile(procPath(pid, name))
	return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00"), err
}

func programOf(pid int) (string, error) {
	path, err := os.Readlink(procPath(pid, "exe"))
	return strings.TrimSuffix(path, " (deleted)"), err
}

func inspect(pid int) (s *service, err error) {
	s = &service{pid: pid, unit: unitOf(pid)}
	args, err := procList(pid, "cmdline")
	if err != nil {
		return nil, err
	}
	s.Agent, err = agent.FromCommandLine(args[1:])
	if err != nil {
		return nil, err
	}
	s.program, err = programOf(pid)
	if err != nil {
		return nil, err
	}
	s.workDir, err = filepath.EvalSymlinks(procPath(pid, "cwd"))
	if err != nil {
		s.workDir = "/" // It has been removed.
	}
	if !filepath.IsAbs(s.Dir) {
		s.Dir = filepath.Join(s.workDir, s.Dir)
	}
	s.Dir, err = filepath.EvalSymlinks(s.Dir)
	return s, err
}

// observe notes what ends with the process. An output that cannot be opened again, such as a socket, is dropped.
func (s *service) observe() {
	s.environment, _ = procList(s.pid, "environ") // Failing that, this process's own will do.
	s.environment = slices.DeleteFunc(s.environment, func(entry string) bool { return !strings.Contains(entry, "=") })
	for i := range s.outputs {
		s.outputs[i], _ = os.OpenFile(procPath(s.pid, fmt.Sprint("fd/", i+1)),
			os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	}
}

func (s *service) restart(ctx context.Context) error {
	if s.unit != nil && !s.unit.wraps {
		return s.unit.restart()
	}
	if err := s.stop(ctx); err != nil {
		return err
	}
	if s.ended == nil && await(ctx, supervisorPatience, func() bool { return len(s.processes()) > 0 }) {
		return nil
	}
	if s.unit != nil && s.unit.mainHasEnded() { // It was no supervisor, but a script or the like.
		return s.unit.restart()
	}
	return s.start()
}

func (s *service) stop(ctx context.Context) error {
	running := s.processes()
	gone := func() bool {
		return !slices.ContainsFunc(s.processes(), func(pid int) bool { return slices.Contains(running, pid) })
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		for _, pid := range running {
			_ = syscall.Kill(pid, signal) // It may have ended.
		}
		if await(ctx, stopPatience, gone) {
			return nil
		}
	}
	return errors.New("the running executor did not stop")
}

// start gives the command that connects a node which has joined, since a join's token may be spent.
func (s *service) start() error {
	cmd := exec.Command(s.program, agent.RunCommand, "--data", s.Dir)
	for _, address := range s.Servers {
		cmd.Args = append(cmd.Args, "--server", address)
	}
	cmd.Dir = s.workDir
	cmd.Env = s.environment
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if s.outputs[0] != nil {
		cmd.Stdout = s.outputs[0]
	}
	if s.outputs[1] != nil {
		cmd.Stderr = s.outputs[1]
	}
	ended := make(chan string, 1)
	s.ended = ended
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = cmd.Wait() // The state says more.
		ended <- cmd.ProcessState.String()
	}()
	return nil
}

// processes finds the executor whoever started it: it runs the program, and holds the identity directory open.
func (s *service) processes() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if program, _ := programOf(pid); program != s.program {
			continue
		}
		descriptors, _ := filepath.Glob(procPath(pid, "fd/*"))
		if slices.ContainsFunc(descriptors, func(descriptor string) bool { return sameFile(descriptor, s.Dir) }) {
			pids = append(pids, pid)
		}
	}
	return pids
}
