package executor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const becomePatience = 30 * time.Second

// children holds one executor for each user that tasks have become.
type children struct {
	secrets *mask.Set

	mu    sync.Mutex
	slots map[string]*execstream.Slot
	// terminals must stay open, or their children would be hung up on.
	terminals sync.Map
}

func needsChild(become *executorv1.Become) bool {
	if become == nil {
		return false
	}
	if become.GetEvenIfSameUser() {
		return true
	}
	current, err := user.Current()
	return err != nil || become.GetUser() != current.Username && become.GetUser() != current.Uid
}

// forward runs a call in the child for its user.
func (c *children) forward(
	ctx context.Context, request *executorv1.Call, services module.Services,
) (*executorv1.Result, error) {
	become := request.GetBecome()
	child, err := c.slot(become).Get(ctx, func() (*execstream.Client, error) { return c.launch(ctx, become) })
	if err != nil {
		return nil, err
	}
	request.Become = nil
	defer child.Acknowledge(request.GetId())
	result, err := child.Call(ctx, request, execstream.Hooks{
		Read:   services.Fetch,
		Output: func(output *executorv1.Output) { services.Output(output.GetChannel(), output.GetText()) },
	})
	if broken, ok := errors.AsType[*execstream.BrokenError](err); ok && broken.Sent {
		return nil, fmt.Errorf("outcome unknown: the executor of user %s died during the task: %w", become.GetUser(),
			err)
	}
	return result, err
}

// slot keys on the password too: hosts that share an executor must each prove theirs.
func (c *children) slot(become *executorv1.Become) *execstream.Slot {
	key := fmt.Sprintf("%q", append(
		[]string{become.GetMethod(), become.GetUser(), become.GetExecutable(), string(become.GetPassword())},
		become.GetFlags()...))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.slots == nil {
		c.slots = map[string]*execstream.Slot{}
	}
	if c.slots[key] == nil {
		c.slots[key] = &execstream.Slot{}
	}
	return c.slots[key]
}

func (c *children) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, slot := range c.slots {
		slot.Close()
	}
}

func (c *children) launch(ctx context.Context, become *executorv1.Become) (*execstream.Client, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	argv, prompt, err := becomeCommand(become, execstream.Bootstrap(self, ""))
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	// Without a terminal, no method can prompt there or put one between the executors. Only doas needs one.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var terminal *passwordTerminal
	if become.GetMethod() == "doas" && len(become.GetPassword()) > 0 {
		terminal, err = attachTerminal(cmd, become.GetPassword())
		if err != nil {
			return nil, err
		}
	}
	client, err := execstream.Launcher{
		Secrets: c.secrets, Patience: becomePatience, Prompt: prompt, Password: become.GetPassword(),
		Binary: func(execstream.Platform) (execstream.Binary, error) { return execstream.ReadBinary(self) },
	}.Launch(ctx, cmd)
	if err != nil {
		if login, ok := errors.AsType[*execstream.LoginError](err); terminal != nil && terminal.Close() == nil && ok {
			login.Prompts = int(terminal.prompts.Load())
		}
		return nil, explainBecome(become, err)
	}
	if terminal != nil {
		c.terminals.Store(terminal, true)
	}
	return client, nil
}

// becomeCommand returns the command line, and the prompt at which it reads the password.
func becomeCommand(become *executorv1.Become, command []string) (argv []string, prompt string, err error) {
	program := cmp.Or(become.GetExecutable(), become.GetMethod())
	flags := become.GetFlags()
	switch become.GetMethod() {
	case "sudo":
		if len(flags) == 0 {
			flags = []string{"-H", "-S", "-n"}
		}
		if len(become.GetPassword()) > 0 {
			prompt = "[muster " + rand.Text() + "]"
			flags = append(slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return flag == "-n" }), "-S",
				"-p", prompt)
		}
		return slices.Concat([]string{program}, flags, []string{"-u", become.GetUser(), "--"}, command), prompt, nil
	case "su":
		return slices.Concat([]string{program}, flags,
			[]string{"-c", execstream.Quote(command), "--", become.GetUser()}), "Password:", nil
	case "doas":
		if len(become.GetPassword()) == 0 {
			flags = append([]string{"-n"}, flags...)
		}
		return slices.Concat([]string{program}, flags, []string{"-u", become.GetUser(), "--"}, command), "", nil
	}
	return nil, "", fmt.Errorf("the become method %q is not supported; use sudo, su or doas", become.GetMethod())
}

func explainBecome(become *executorv1.Become, err error) error {
	method := become.GetMethod()
	login, _ := errors.AsType[*execstream.LoginError](err)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		err = fmt.Errorf("%s is not installed on the node", method)
	case login == nil:
	case len(become.GetPassword()) == 0 && wantedPassword(login.Prompts, login.Said):
		//nolint:staticcheck // Playbooks match on this wording.
		err = fmt.Errorf("Missing %s password; pass -K or set ansible_become_password",
			method)
	case login.Prompts > 1 || login.Prompts == 1 && strings.Contains(login.Said, "Authentication fail"):
		err = fmt.Errorf("Incorrect %s password", method) //nolint:staticcheck // Playbooks match on this wording.
	case strings.Contains(login.Said, "must have a tty"):
		err = fmt.Errorf("%w; remove requiretty from sudoers for this user", err)
	}
	return fmt.Errorf("cannot become %s: %w", become.GetUser(), err)
}

func wantedPassword(prompts int, said string) bool {
	return prompts > 0 ||
		strings.Contains(said, "password is required") ||
		strings.Contains(said, "Authentication required")
}
