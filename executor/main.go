package executor

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/agent"
	"github.com/musterfleet/muster/executor/internal/upgrade"
	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/proto/enrolment"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
)

// shutdownGrace is how long cancelled calls have to clean up before the process leaves anyway.
const shutdownGrace = 2 * time.Second

// Main acts as an executor if args ask for one, and reports whether they did.
func Main(args []string) (handled bool, err error) {
	switch {
	case len(args) == 1 && args[0] == execstream.ServeCommand:
		return true, serve()
	case len(args) == 2 && args[0] == execstream.VerifyCommand:
		return true, verify(args[1])
	case len(args) == 3 && args[0] == jobCommand:
		return true, runJob(args[1])
	case len(args) == 3 && args[0] == polledJobCommand:
		return true, runPolledJob()
	case len(args) > 0 && args[0] == upgrade.Command:
		return true, operate(func(ctx context.Context, e *Executor) error { return upgrade.Main(ctx, args[1:], e) })
	case len(args) > 0 && (args[0] == agent.JoinCommand || args[0] == agent.RunCommand):
		return true, operate(func(ctx context.Context, e *Executor) error { return agent.Main(ctx, args, e) })
	}
	return false, nil
}

func serve() error {
	enrolment.ForgetTokens()
	if err := restoreLanguage(); err != nil {
		return err
	}
	leaveUnreadableDirectory()
	in, err := takeOver(unix.Stdin)
	if err != nil {
		return err
	}
	out, err := takeOver(unix.Stdout)
	if err != nil {
		return err
	}
	return operate(func(ctx context.Context, e *Executor) error {
		e.directory, _ = os.Getwd() // One that has no name is never entered again.
		return execstream.Serve(ctx, in, out, e, e.Secrets())
	})
}

// leaveUnreadableDirectory moves out of a working directory that this user may not read, such as the private home of
// the user who logged in. Programs like find fail there.
func leaveUnreadableDirectory() {
	current, _ := os.Getwd() // One that has no name cannot be read either.
	for _, dir := range []string{current, os.Getenv("HOME"), os.TempDir(), "/"} {
		if unix.Access(dir, unix.R_OK|unix.X_OK) != nil {
			continue
		}
		if dir != current && os.Chdir(dir) == nil {
			_ = os.Setenv("PWD", dir) // The name is valid.
		}
		return
	}
}

// ownProgram returns the path of this program, also in a chroot that has no /proc.
func ownProgram() (string, error) {
	self, err := os.Executable()
	if err != nil && strings.Contains(os.Args[0], "/") {
		return filepath.Abs(os.Args[0])
	}
	return self, err
}

// operate gives work the process's executor, and a context that a signal ends.
func operate(work func(context.Context, *Executor) error) error {
	// The heap is small and a node's memory is not ours, so collect early.
	debug.SetGCPercent(50)
	// SIGPIPE is caught and dropped: a write to any closed pipe or socket raises
	// it, and must not end the process. Ignoring it would be inherited by commands.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ending := []os.Signal{syscall.SIGTERM, syscall.SIGINT}
	if !signal.Ignored(syscall.SIGHUP) { // As it is under nohup.
		ending = append(ending, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), ending...)
	defer stop()
	e := New(modules.All(), mask.NewSet())
	e.processors = keepToOneProcessor()
	err := work(ctx, e)

	closed := make(chan struct{})
	go func() {
		e.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(shutdownGrace):
	}
	return err
}

// takeOver moves a standard stream to a descriptor that commands do not
// inherit, and leaves /dev/null in its place.
func takeOver(fd int) (*os.File, error) {
	private, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	if err := errors.Join(unix.Dup2(int(null.Fd()), fd), unix.SetNonblock(private, true)); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(private), "stream"), nil
}

func verify(want string) error {
	self, err := ownProgram()
	if err != nil {
		return err
	}
	binary, err := execstream.ReadBinary(self)
	if err != nil {
		return err
	}
	if got := hex.EncodeToString(binary.SHA256); got != want {
		return fmt.Errorf("its SHA-256 is %s, not %s", got, want)
	}
	return nil
}
