package executor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/musterfleet/muster/executor/internal/cache"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const becomePatience = 30 * time.Second

// errNeedsTerminal says that a become method refused to work without a terminal, as sudo does under requiretty.
var errNeedsTerminal = errors.New("it needs a terminal")

// login is an executor that a become method has started as another user.
type login struct {
	*execstream.Client
	// terminal may be nil. It must stay open, or the executor would be hung up on.
	terminal *terminal
}

// Close returns once the executor has ended.
func (l *login) Close() {
	l.Client.Close()
	l.terminal.close()
}

// logIn starts an executor through a become method. A terminal is given only where one is needed, since sudo would
// put itself between the executors for it.
func logIn(ctx context.Context, become *executorv1.Become, secrets *mask.Set, onTerminal bool) (*login, error) {
	self, err := ownProgram()
	if err != nil {
		return nil, err
	}
	prompts := &passwordPrompts{password: become.GetPassword()}
	if become.GetMethod() == "sudo" && len(become.GetPassword()) > 0 {
		prompts.own = "[muster " + rand.Text() + "]"
	}
	defer prompts.stop()
	argv, err := becomeCommand(become, prompts.own, execstream.Receiver())
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(cmd.Environ(), untranslated())
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}

	l := &login{}
	if onTerminal {
		l.terminal, err = attachTerminal(cmd, prompts)
		if err != nil {
			return nil, fmt.Errorf("%s needs a terminal, and none can be opened: %w", become.GetMethod(), err)
		}
	}
	l.Client, err = execstream.Launcher{
		Secrets:  secrets,
		Patience: becomePatience,
		Deferred: &execstream.Bootstrap{Direct: self, Directory: cache.ChosenParent()},
		Binary:   func(execstream.Platform) (execstream.Binary, error) { return execstream.ReadBinary(self) },
		Overhear: prompts.hear,
		LoggedIn: prompts.stop,
	}.Launch(ctx, cmd)
	if err == nil {
		return l, nil
	}

	shown := l.terminal.close()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("%s is not installed on the node", argv[0])
	}
	refusal, refused := errors.AsType[*execstream.LoginError](err)
	if !refused {
		return nil, err
	}
	refusal.Said = prompts.without(refusal.Said + "\n" + secrets.Hide(shown))
	return nil, explainRefusal(become, refusal, prompts.count(), onTerminal)
}

// explainRefusal words the refusals that playbooks match on as Ansible does.
func explainRefusal(become *executorv1.Become, refusal *execstream.LoginError, prompts int, onTerminal bool) error {
	said := func(phrases ...string) bool {
		for _, phrase := range phrases {
			if strings.Contains(strings.ToLower(refusal.Said), phrase) {
				return true
			}
		}
		return false
	}
	method := become.GetMethod()
	// These are the words of sudo, sudo-rs and doas.
	wanted := prompts > 0 || said("password is required", "authentication is required", "authentication required")
	switch {
	case len(become.GetPassword()) == 0 && wanted:
		//nolint:staticcheck // The wording is Ansible's.
		return fmt.Errorf("Missing %s password; pass -K or set ansible_become_password", method)
	case prompts > 1, prompts == 1 && said("authentication fail", "incorrect password"):
		return fmt.Errorf("Incorrect %s password", method) //nolint:staticcheck // The wording is Ansible's.
	case !onTerminal && prompts == 0 && said(" tty", "terminal"):
		return fmt.Errorf("%w: %w", errNeedsTerminal, refusal)
	}
	return refusal
}
