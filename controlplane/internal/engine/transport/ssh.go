package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/proto/execstream"
)

const (
	// A shed login is tried at least fewestTries times, and at most mostTries.
	fewestTries = 5
	mostTries   = 8

	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 32 * firstBackoff
	longestRetry   = 30 * time.Second

	// sshFailed is the exit status with which ssh reports an error of its own.
	sshFailed = 255
)

// sshLogin is a target that is ready to be logged in to.
type sshLogin struct {
	pool   *Pool
	target Target
	// client is ssh and its options.
	client []string
	route  route
}

func (p *Pool) prepareSSH(ctx context.Context, target Target) (*sshLogin, error) {
	program, err := exec.LookPath(cmp.Or(target.Program, "ssh"))
	if err != nil {
		return nil, fmt.Errorf("%w; install an OpenSSH client", err)
	}
	client := []string{program}
	if _, afresh := p.reset.Load(target); afresh {
		client = append(client, "-o", "ControlPath=none")
	}
	if target.SSH.PrivateKey != "" {
		agent, err := p.keys.serve(target.SSH.PrivateKey, target.SSH.Passphrase)
		if err != nil {
			return nil, fmt.Errorf("ansible_private_key cannot be used: %w", err)
		}
		// Given the public half, ssh asks the agent for this key.
		client = append(client, "-o", `IdentityAgent="`+agent.socket+`"`, "-o", "IdentitiesOnly=yes")
		target.SSH.KeyFile = agent.publicKey
	}
	arguments, err := SSHArguments(target)
	if err != nil {
		return nil, err
	}
	client = append(client, arguments...)
	return &sshLogin{pool: p, target: target, client: client, route: p.routes.find(ctx, client, target)}, nil
}

func (p *Pool) dialSSH(ctx context.Context, target Target) (client *execstream.Client, err error) {
	login, err := p.prepareSSH(ctx, target)
	if err != nil {
		return nil, err
	}
	command := execstream.Quote(execstream.Bootstrap{Directory: target.CacheDirectory}.Command())
	// ssh may keep the terminal, but must outlast a Ctrl-C there: cancellations and clean-ups still travel through it.
	argv := slices.Concat([]string{"/bin/sh", "-c", `trap "" INT; exec "$@"`, "sh"},
		login.client, []string{"--", target.Address, command})
	err = login.persist(ctx, func(prompts *askpass, loggedIn func()) (err error) {
		cmd := exec.Command(argv[0], argv[1:]...)
		prompts.attach(cmd)
		client, err = execstream.Launcher{
			Secrets:  p.Secrets,
			Binary:   p.Executors.binary,
			Patience: loginPatience + target.ConnectTimeout,
			Excused:  prompts.lastBusy,
			Started:  prompts.setClient,
			LoggedIn: loggedIn,
		}.Launch(ctx, cmd)
		return err
	})
	if _, refused := errors.AsType[*refusedError](err); refused {
		//nolint:staticcheck // Playbooks match on this wording.
		return nil, fmt.Errorf("Failed to connect to the host via ssh: %w", err)
	}
	return client, err
}

// refusedError says that the last attempt did not get in.
type refusedError struct {
	login *execstream.LoginError
	// hint is empty, or a line with its break in front.
	hint string
}

func (e *refusedError) Error() string { return e.login.Error() + e.hint }

// attempt runs ssh once. It calls loggedIn when the servers may take another login.
// An [*execstream.LoginError] says that it did not get in.
type attempt func(prompts *askpass, loggedIn func()) error

// persist makes attempts at the pace that the servers on the way allow, until one gets in or is refused for good.
func (l *sshLogin) persist(ctx context.Context, try attempt) error {
	places := int64(1)
	var spent time.Duration
	for tries := 1; ; tries++ {
		made, err := l.attemptOnce(ctx, places, try)
		refusal, refused := errors.AsType[*execstream.LoginError](err)
		if !refused {
			return err
		}
		spent += made.took
		// A quiet ssh says nothing of any failure, and a slow proxy says of a host that is down that it hung up.
		doubtful := refusal.Said == "" || spent >= l.target.ConnectTimeout
		patient := tries < fewestTries || tries < mostTries && !doubtful
		// A wrong password is not tried again, which could lock the account.
		shed := patient && wasShed(refusal) && !made.sentPassword
		asked := tries <= l.target.SSH.Retries && !strings.Contains(refusal.Said, "Permission denied")
		if !shed && !asked {
			return &refusedError{login: refusal, hint: cmp.Or(made.hint, loginHint(l.target, refusal))}
		}

		backoff := min(firstBackoff<<min(tries-1, mostTries), longestBackoff)
		if shed {
			// It may be muster's own logins that fill the server, so the last tries are made alone.
			places = min(2*places, loginsAtOnce)
		} else {
			backoff = min(10*backoff, longestRetry)
		}
		select {
		case <-time.After(backoff/2 + rand.N(backoff)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// attemptMade is what decides, beside its error, whether another attempt follows.
type attemptMade struct {
	answers
	took time.Duration
}

func (l *sshLogin) attemptOnce(ctx context.Context, places int64, try attempt) (attemptMade, error) {
	leave, err := l.pool.gates.enter(ctx, l.route.servers, places)
	if err != nil {
		return attemptMade{}, err
	}
	defer leave()
	prompts, err := l.answerPrompts(ctx)
	if err != nil {
		return attemptMade{}, err
	}
	began := time.Now()
	err = try(prompts, leave)
	return attemptMade{answers: prompts.stop(), took: time.Since(began)}, err
}

// wasShed recognises a server, or a jump host, that hangs up on a burst of connections. What ssh says of that depends
// on its release and on its log level, and may be nothing.
func wasShed(refusal *execstream.LoginError) bool {
	said := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(refusal.Said, phrase) })
	}
	switch {
	case refusal.Silent:
		return false
	case refusal.Said == "":
		const killedBySignal = -1 // As it is by SIGPIPE, when it writes to a jump host's ssh that has left.
		return refusal.ExitCode == sshFailed || refusal.ExitCode == killedBySignal
	case said("Connection refused", "Permission denied", "verification failed", "resolve hostname", "timed out",
		"No route to host", "unreachable", "open failed", "authentication failures", "Unable to negotiate"):
		return false
	}
	return said("exchange_identification", "Exceeded MaxStartups", "Not allowed at this time",
		"Connection reset by", "Connection closed by", "Broken pipe")
}

func loginHint(target Target, refusal *execstream.LoginError) string {
	switch {
	case strings.Contains(refusal.Said, "Host key verification failed"):
		return fmt.Sprintf(
			"\nThe host key of %s is unknown or has changed. Check its fingerprint, and add it to known_hosts.",
			target.Address)
	case strings.Contains(refusal.Said, "Permission denied ("):
		return "\nCheck ansible_user and ansible_ssh_private_key_file, or the keys in your agent."
	}
	return ""
}
