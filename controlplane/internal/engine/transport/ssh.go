package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/shellwords"
)

const (
	// loginsAtOnce stays under the ten at which sshd starts to drop connections.
	loginsAtOnce = 8
	dialAttempts = 6
	firstBackoff = 100 * time.Millisecond
)

func (p *Pool) dialSSH(ctx context.Context, target Target) (*execstream.Client, error) {
	if _, afresh := p.reset.Load(target); afresh {
		target.Arguments = "-o ControlPath=none " + target.Arguments
	}
	argv, err := sshCommand(target)
	if err != nil {
		return nil, err
	}
	places := int64(1)
	for attempt := 1; ; attempt++ {
		client, err := p.login(ctx, target, argv, places)
		login, refused := errors.AsType[*execstream.LoginError](err)
		if !refused {
			return client, err
		}
		shed := droppedEarly(login) && attempt < dialAttempts
		// A wrong password is not tried again, which could lock the account.
		asked := attempt <= target.Retries && !strings.Contains(login.Said, "Permission denied")
		if !shed && !asked {
			//nolint:staticcheck // Playbooks match on this wording.
			return nil, fmt.Errorf("Failed to connect to the host via ssh: %w%s", err,
				loginHint(target, login))
		}
		backoff := firstBackoff << min(attempt-1, dialAttempts)
		if shed {
			// It may be muster's own logins that fill the server, so the last tries are made alone.
			places = min(2*places, loginsAtOnce)
		} else {
			backoff = min(10*backoff, 30*time.Second)
		}
		select {
		case <-time.After(backoff/2 + rand.N(backoff)):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (p *Pool) login(ctx context.Context, target Target, argv []string, places int64) (*execstream.Client, error) {
	gate := p.gate(target.Address + ":" + target.Port)
	if gate.Acquire(ctx, places) != nil {
		return nil, context.Cause(ctx)
	}
	leave := sync.OnceFunc(func() { gate.Release(places) })
	defer leave()

	// ssh keeps the terminal, for its prompts, but must outlast a Ctrl-C there:
	// cancellations and clean-ups still travel through it.
	cmd := exec.Command("/bin/sh", append([]string{"-c", `trap "" INT; exec "$@"`, "sh"}, argv...)...)
	if target.Password != "" {
		stop, err := offerPassword(cmd, p.executors.Self, target.Password)
		if err != nil {
			return nil, err
		}
		defer stop()
	}
	return execstream.Launcher{
		Secrets:  p.secrets,
		Binary:   p.executors.binary,
		Patience: loginPatience + target.ConnectTimeout,
		LoggedIn: leave,
	}.Launch(ctx, cmd)
}

func (p *Pool) gate(address string) *semaphore.Weighted {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gates[address] == nil {
		p.gates[address] = semaphore.NewWeighted(loginsAtOnce)
	}
	return p.gates[address]
}

func sshCommand(target Target) ([]string, error) {
	argv, err := SSHClient(target)
	return append(argv, "--", target.Address, execstream.Quote(execstream.Bootstrap{Directory: target.CacheDirectory}.Command())), err
}

// SSHClient returns ssh and its options for a target. The user's arguments come
// first, since ssh keeps an option's first value.
func SSHClient(target Target) ([]string, error) {
	program, err := exec.LookPath(cmp.Or(target.Program, "ssh"))
	if err != nil {
		return nil, fmt.Errorf("%w; install an OpenSSH client", err)
	}
	line := target.Arguments + " " + target.CommonArguments + " " + target.ExtraArguments
	extra, err := shellwords.Split(line)
	if err != nil {
		return nil, fmt.Errorf("the ssh arguments %q cannot be split: %w", line, err)
	}
	argv := append([]string{program}, extra...)
	for _, option := range [][2]string{{"-p", target.Port}, {"-l", target.User}, {"-i", target.KeyFile}} {
		if option[1] != "" {
			argv = append(argv, option[:]...)
		}
	}
	if target.SkipHostKeyCheck {
		argv = append(argv, "-o", "StrictHostKeyChecking=no")
	}
	if target.Password == "" {
		argv = append(argv, "-o", "PasswordAuthentication=no", "-o", "KbdInteractiveAuthentication=no")
	} else {
		argv = append(argv, "-o", "NumberOfPasswordPrompts=1")
	}
	return append(argv,
		"-o", "ConnectTimeout="+strconv.Itoa(int(target.ConnectTimeout.Seconds())),
		"-o", "RemoteCommand=none", "-T",
	), nil
}

// droppedEarly recognises a server, or a jump host, that sheds a burst of connections.
func droppedEarly(login *execstream.LoginError) bool {
	said := func(phrase string) bool { return strings.Contains(login.Said, phrase) }
	return slices.ContainsFunc([]string{"exchange_identification", "Exceeded MaxStartups", "Connection reset by"},
		said) &&
		!slices.ContainsFunc([]string{
			"Connection refused", "Permission denied", "verification failed", "resolve hostname",
		}, said)
}

func loginHint(target Target, login *execstream.LoginError) string {
	switch {
	case strings.Contains(login.Said, "Host key verification failed"):
		return fmt.Sprintf(
			"\nThe host key of %s is unknown or has changed. Check its fingerprint, and add it to known_hosts.",
			target.Address)
	case strings.Contains(login.Said, "Permission denied ("):
		return "\nCheck ansible_user and ansible_ssh_private_key_file, or the keys in your agent."
	}
	return ""
}
