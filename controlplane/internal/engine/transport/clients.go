package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/musterfleet/muster/proto/execstream"
)

// clientLoginTime is how long a client is taken to be logging in, since it does not say when it has.
const clientLoginTime = 5 * time.Second

// Clients runs programs on the control plane that reach a node by themselves, as rsync does.
type Clients interface {
	// RunClient runs what command makes of a remote shell: a program that takes the target's address and a command.
	// The shell is nil for a target that has none. An exit status other than zero is no error.
	RunClient(ctx context.Context, target Target, command func(shell []string) []string) (ClientExit, error)
}

// ClientExit is how a client ended.
type ClientExit struct {
	Argv           []string
	Code           int
	Stdout, Stderr string
}

// HasRemoteShell reports whether a client can reach such a node.
func (k Kind) HasRemoteShell() bool { return k == SSH || k == Docker || k == Podman }

// RunClient implements [Clients]. Over SSH the client is paced, answered and tried again as any login is.
func (p *Pool) RunClient(
	ctx context.Context, target Target, command func(shell []string) []string,
) (ClientExit, error) {
	switch {
	case target.Kind == SSH:
		return p.runSSHClient(ctx, target, command)
	case !target.Kind.HasRemoteShell():
		return runClient(ctx, command(nil), func(*exec.Cmd) {})
	}
	program, err := findProgram(target)
	if err != nil {
		return ClientExit{}, err
	}
	arguments, environment := p.containerExec(target)
	return runClient(ctx, command(append([]string{program}, arguments...)),
		func(cmd *exec.Cmd) { cmd.Env = append(cmd.Environ(), environment...) })
}

func (p *Pool) runSSHClient(
	ctx context.Context, target Target, command func(shell []string) []string,
) (exit ClientExit, err error) {
	login, err := p.prepareSSH(ctx, target)
	if err != nil {
		return exit, err
	}
	argv := command(login.client)
	err = login.persist(ctx, func(prompts *askpass, loggedIn func()) (err error) {
		defer time.AfterFunc(clientLoginTime, loggedIn).Stop()
		exit, err = runClient(ctx, argv, prompts.attach)
		// These are rsync's words for a peer that never spoke, so that nothing has been changed.
		if err == nil && exit.Code != 0 && strings.Contains(exit.Stderr, "(0 bytes received so far)") {
			return &execstream.LoginError{Said: withoutLinesOf(argv[0], exit.Stderr), ExitCode: exit.Code}
		}
		return err
	})
	if refusal, refused := errors.AsType[*refusedError](err); refused {
		exit.Stderr = strings.TrimSpace(exit.Stderr) + refusal.hint
		return exit, nil
	}
	return exit, err
}

// withoutLinesOf leaves what ssh has said, of the errors of a client.
func withoutLinesOf(program, stderr string) string {
	var kept strings.Builder
	for line := range strings.Lines(stderr) {
		if !strings.HasPrefix(line, program) {
			kept.WriteString(line)
		}
	}
	return strings.TrimSpace(kept.String())
}

func runClient(ctx context.Context, argv []string, prepare func(*exec.Cmd)) (ClientExit, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	prepare(cmd)
	err := cmd.Run()
	if errors.Is(err, exec.ErrNotFound) {
		return ClientExit{}, fmt.Errorf("%s is needed on the control plane: %w", argv[0], err)
	}
	if cmd.ProcessState == nil || ctx.Err() != nil {
		return ClientExit{}, cmp.Or(context.Cause(ctx), err)
	}
	code := cmd.ProcessState.ExitCode()
	return ClientExit{Argv: argv, Code: code, Stdout: stdout.String(), Stderr: stderr.String()}, nil
}
