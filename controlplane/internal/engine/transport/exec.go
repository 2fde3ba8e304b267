package transport

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"

	"github.com/musterfleet/muster/proto/execstream"
)

// launchThrough starts an executor through a program that runs a command on the node, such as `docker exec`.
// Arguments come before that command, and environment is laid over the program's own.
func (p *Pool) launchThrough(
	ctx context.Context, target Target, arguments, environment []string,
) (*execstream.Client, error) {
	program, err := findProgram(target)
	if err != nil {
		return nil, err
	}
	// One daemon or one API server answers them all.
	leave, err := p.gates.enter(ctx, []string{program}, 1)
	if err != nil {
		return nil, err
	}
	defer leave()

	cmd := exec.Command(program, arguments...)
	cmd.Args = append(cmd.Args, execstream.Bootstrap{Directory: target.CacheDirectory}.Command()...)
	cmd.Env = append(cmd.Environ(), environment...)
	// In a session of its own it misses the terminal's Ctrl-C, and the executor is told instead.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	client, err := execstream.Launcher{
		Secrets:  p.Secrets,
		Binary:   p.Executors.binary,
		Patience: loginPatience + target.ConnectTimeout,
		LoggedIn: leave,
	}.Launch(ctx, cmd)
	if _, refused := errors.AsType[*execstream.LoginError](err); refused {
		return nil, fmt.Errorf("%s could not start /bin/sh in %s: %w", target.Kind, target.Address, err)
	}
	return client, err
}

func findProgram(target Target) (string, error) {
	program, err := exec.LookPath(target.Program)
	if err != nil {
		return "", fmt.Errorf("the connection %s needs a program on the control plane: %w", target.Kind, err)
	}
	return program, nil
}
