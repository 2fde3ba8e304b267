package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/musterfleet/muster/proto/socketpair"
)

// The descriptors that a keeper inherits.
const (
	// passedFD goes on to the program, under the same number.
	passedFD = 3 + iota
	controlFD
	leaseFD
)

// refusals are how a kernel says that it makes no namespaces for this process.
var refusals = []syscall.Errno{syscall.EPERM, syscall.EINVAL, syscall.ENOSPC, syscall.ENOSYS}

// Start returns once the program runs, with passed as its descriptor 3. The program must be muster, which serves
// as the keeper too. Lease may be nil. Stop kills all the run's processes, waits for them, and says how it ended.
func Start(spec Spec, passed *os.File, lease *Lease) (stop func() error, err error) {
	control, theirs, err := socketpair.New(syscall.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(spec.Args[0], Command)
	cmd.Dir = "/"
	cmd.Env = []string{"GOMAXPROCS=1"}
	cmd.ExtraFiles = []*os.File{passed, theirs}
	if lease != nil {
		cmd.ExtraFiles = append(cmd.ExtraFiles, lease.lock)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWIPC,
	}
	err = cmd.Start()
	_ = theirs.Close()
	if errno, _ := errors.AsType[syscall.Errno](err); slices.Contains(refusals, errno) {
		err = fmt.Errorf("%w: %w", ErrRefused, errno)
	}
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}

	reports := json.NewDecoder(control)
	stop = func() error {
		defer control.Close()
		_ = cmd.Process.Kill() // It may have ended.
		exit := cmd.Wait()
		var last report
		if reports.Decode(&last) != nil {
			return exit
		}
		return last.err()
	}
	var first report
	if err := errors.Join(json.NewEncoder(control).Encode(spec), reports.Decode(&first)); err != nil {
		return nil, fmt.Errorf("the run's keeper did not start: %w", errors.Join(err, stop()))
	}
	if err := first.err(); err != nil {
		_ = stop() // It has said why.
		return nil, err
	}
	return stop, nil
}

func (r report) err() error {
	switch {
	case r.Refusal != "":
		return fmt.Errorf("%w: %s", ErrRefused, r.Refusal)
	case r.Limit != "":
		return &LimitError{Reason: r.Limit}
	case r.Fault != "":
		return errors.New(r.Fault)
	}
	return nil
}
