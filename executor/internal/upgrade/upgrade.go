// Package upgrade replaces the executor of an enrolled node. All of it runs in
// the new program, as tasks of the old one, which need know nothing of upgrades.
// `muster node upgrade` puts the new program beside the old as NAME.new, and
// runs the steps check, replace and confirm.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/agent"
)

// Command is followed by a step.
const Command = "internal-upgrade"

// failureFile, in the identity directory, says why the last attempt was undone.
const failureFile = "upgrade.failed"

// lockDescriptor is where the process that swaps inherits the lock on the new program.
const lockDescriptor = 3

// Main takes one step.
func Main(ctx context.Context, args []string, e agent.Executor) (err error) {
	pid := os.Getppid()
	if len(args) == 2 && args[0] == "swap" {
		unix.CloseOnExec(lockDescriptor)
		pid, err = strconv.Atoi(args[1])
		if err != nil {
			return err
		}
	} else if len(args) != 1 || !slices.Contains([]string{"check", "replace", "confirm"}, args[0]) {
		return errors.New(Command + " is for `muster node upgrade`")
	}
	s, err := inspect(pid)
	if err != nil {
		return fmt.Errorf("the running executor cannot be replaced: %w", err)
	}
	switch args[0] {
	case "check":
		return s.check(ctx, e)
	case "replace":
		return s.replace()
	case "confirm":
		return s.confirm()
	}
	if err := s.swap(ctx); err != nil {
		return os.WriteFile(s.failurePath(), []byte(err.Error()), 0o600)
	}
	return nil
}

func (s *service) staged() string      { return s.program + ".new" }
func (s *service) previous() string    { return s.program + ".previous" }
func (s *service) failurePath() string { return filepath.Join(s.Dir, failureFile) }

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *service) check(ctx context.Context, e agent.Executor) error {
	switch {
	case s.pid == 1:
		return errors.New(
			"the executor is its container's first process, so the container would end with it; replace the image instead")
	case filepath.Base(s.program) == "muster":
		return fmt.Errorf("the node runs %s, which is more than an executor; upgrade it as it was installed", s.program)
	}
	if _, err := s.unit.outsideUnitPrefix(); err != nil {
		return err
	}
	if err := s.Probe(ctx, e); err != nil {
		return fmt.Errorf("the new executor cannot connect, so the old one stays: %w", err)
	}
	return removeIfThere(s.failurePath())
}

// lock waits for a swap that is under way.
func (s *service) lock() (*os.File, error) {
	file, err := os.Open(s.staged())
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// replace leaves the swap to a process that outlives the executor, and needs no server to undo it.
func (s *service) replace() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	shelter, err := s.unit.outsideUnitPrefix()
	if err != nil {
		return err
	}
	lock, err := s.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	argv := slices.Concat(shelter, []string{self, Command, "swap", strconv.Itoa(s.pid)})
	swap := exec.Command(argv[0], argv[1:]...)
	swap.ExtraFiles = []*os.File{lock}
	swap.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return swap.Start()
}

func (s *service) confirm() error {
	lock, err := s.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if reason, err := os.ReadFile(s.failurePath()); err == nil {
		return errors.New(string(reason))
	} else if !sameFile(s.staged(), procPath(s.pid, "exe")) {
		return errors.New("the old executor is still running")
	}
	return nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
