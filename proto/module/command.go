package module

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const (
	// MaxOutputSize is the most that a command may print on each of its outputs.
	MaxOutputSize = 100 << 20
	// lingerTime is how long a finished command's background children may hold its outputs open.
	lingerTime = time.Second
)

// Command is a program to run on the node. No shell is involved.
type Command struct {
	Argv  []string
	Dir   string
	Stdin io.Reader
	// Env is laid over [Node.Environ], as NAME=value.
	Env []string
	// Live shows the output while it runs, under --stream.
	Live bool
}

// Exit is how a command ended.
type Exit struct {
	// Code is the exit status, or the negated number of the signal that killed it.
	Code           int
	Stdout, Stderr []byte
}

// Run runs a command in the task's environment. An exit status other than zero
// is no error. When ctx ends, the command's whole session is killed.
func (n *Node) Run(ctx context.Context, command Command) (Exit, error) {
	if len(command.Argv) == 0 {
		return Exit{}, errors.New("no command given")
	}
	if n.holdsSecret(strings.Join(command.Argv, " ")) {
		const message = "a secret is in a command's arguments, which every user of the node can read; pass it through stdin or environment"
		if err := n.exposed(message); err != nil {
			return Exit{}, err
		}
	}
	path, err := n.LookPath(command.Argv[0])
	if err != nil {
		return Exit{}, err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	stdout := n.capture(executorv1.Channel_CHANNEL_STDOUT, command.Live, abort)
	stderr := n.capture(executorv1.Channel_CHANNEL_STDERR, command.Live, abort)

	cmd := exec.CommandContext(ctx, path)
	cmd.Args = command.Argv
	cmd.Dir = command.Dir
	cmd.Env = append(n.Environ(), command.Env...)
	cmd.Stdin = command.Stdin
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return SignalSession(cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = lingerTime
	err = n.runCaptured(cmd, stdout, stderr)
	if ctx.Err() != nil {
		if cmd.Process != nil {
			_ = cmd.Cancel() // The leader may have gone before its group did.
		}
		return Exit{}, context.Cause(ctx)
	}
	if cmd.ProcessState == nil {
		return Exit{}, err
	}
	exit := Exit{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.kept.Bytes(), Stderr: stderr.kept.Bytes()}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		exit.Code = -int(status.Signal())
	}
	return exit, nil
}

// Capture is [Node.Run] for a process that is started in another way. Run must give it the two outputs, wait for
// its exit status, and kill it when the context ends. It is not a method, because it is no part of the SDK.
func Capture(
	ctx context.Context, n *Node, run func(ctx context.Context, stdout, stderr *os.File) (code int, err error),
) (Exit, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	stdout := n.capture(executorv1.Channel_CHANNEL_STDOUT, false, abort)
	stderr := n.capture(executorv1.Channel_CHANNEL_STDERR, false, abort)
	var code int
	err := withPipes(stdout, stderr, func(outPipe, errPipe *os.File) (err error) {
		code, err = run(ctx, outPipe, errPipe)
		return err
	})
	if ctx.Err() != nil {
		return Exit{}, context.Cause(ctx)
	}
	return Exit{Code: code, Stdout: stdout.kept.Bytes(), Stderr: stderr.kept.Bytes()}, err
}

func (n *Node) runCaptured(cmd *exec.Cmd, stdout, stderr *capture) error {
	ended := func() {}
	defer func() { ended() }()
	return withPipes(stdout, stderr, func(outPipe, errPipe *os.File) error {
		cmd.Stdout = outPipe
		cmd.Stderr = errPipe
		untrack, err := n.services.start(cmd, errPipe)
		if err != nil {
			return err
		}
		ended = untrack
		return cmd.Wait()
	})
}

// withPipes returns when run has, and the outputs have been closed or have lingered long enough.
func withPipes(stdout, stderr *capture, run func(outPipe, errPipe *os.File) error) error {
	outPipe, err := pipeInto(stdout)
	if err != nil {
		return err
	}
	errPipe, err := pipeInto(stderr)
	if err != nil {
		outPipe.close(time.Now())
		return err
	}
	err = run(outPipe.writeEnd, errPipe.writeEnd)
	deadline := time.Now().Add(lingerTime)
	outPipe.close(deadline)
	errPipe.close(deadline)
	return err
}

// LookPath finds a program along the task's PATH, and then in the sbin
// directories. A name with a slash is returned as it is.
func (n *Node) LookPath(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	path, set := n.LookupEnv("PATH")
	if !set {
		path = "/usr/bin:/bin"
	}
	for _, dir := range append(filepath.SplitList(path), "/usr/local/sbin", "/usr/sbin", "/sbin") {
		candidate := filepath.Join(dir, name)
		if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return filepath.Abs(candidate)
		}
	}
	return "", &fs.PathError{Op: "exec", Path: name, Err: syscall.ENOENT}
}
