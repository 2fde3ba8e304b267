package executor

import (
	"context"
	"errors"
	"fmt"
	"os/user"
	"sync"

	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// errLoginAhead sends a call the usual way. A login leaves traces, and one that fails counts against the account.
var errLoginAhead = errors.New("nobody logs in for a call that is only observed")

// children keeps an executor for each user that tasks have become, for as long as no task could tell it from a new one.
type children struct {
	secrets *mask.Set

	mu   sync.Mutex
	kept map[string]*child
	// leaving holds those that take no more calls, until they have ended.
	leaving map[*child]bool
	// onTerminal holds the keys whose method has insisted on a terminal.
	onTerminal map[string]bool
}

// child is an executor of another user, or the attempt to start one. The mutex of children guards calls and stale.
type child struct {
	key          string
	user         string
	readsProfile bool
	settings     loginSettings

	// started closes when login or err is set.
	started chan struct{}
	login   *login
	err     error
	// abandoned says that the attempt ended only because the call that made it was cancelled.
	abandoned bool
	// end closes it once, and returns when its processes have gone.
	end func()

	calls int
	// stale makes it leave after its last call.
	stale bool
}

func newChildren(secrets *mask.Set) *children {
	return &children{
		secrets:    secrets,
		kept:       map[string]*child{},
		leaving:    map[*child]bool{},
		onTerminal: map[string]bool{},
	}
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

// keyOf includes the password: hosts that share an executor must each prove theirs.
func keyOf(become *executorv1.Become) string {
	words := []string{become.GetMethod(), become.GetUser(), become.GetExecutable(), string(become.GetPassword())}
	return fmt.Sprintf("%q", append(words, become.GetFlags()...))
}

// forward runs a call in the child for its user.
func (c *children) forward(
	ctx context.Context, request *executorv1.Call, services module.Services,
) (*executorv1.Result, error) {
	become := request.GetBecome()
	child, loggedIn, err := c.acquire(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("cannot become %s: %w", become.GetUser(), err)
	}
	defer c.release(child)
	request.Become = nil
	defer child.login.Acknowledge(request.GetId())
	result, err := child.login.Call(ctx, request, execstream.Hooks{
		Read:   services.Fetch,
		Output: func(output *executorv1.Output) { services.Output(output.GetChannel(), output.GetText()) },
	})
	if broken, ok := errors.AsType[*execstream.BrokenError](err); ok && broken.Sent {
		return nil, fmt.Errorf("outcome unknown: the executor of user %s died during the task: %w", become.GetUser(),
			err)
	}
	if result != nil && loggedIn { // PAM and the profile may do anything, such as make a home.
		result.Acted = true
	}
	return result, err
}

// acquire returns a running child. Calls that arrive while one starts share that attempt, and its failure.
func (c *children) acquire(ctx context.Context, request *executorv1.Call) (_ *child, loggedIn bool, err error) {
	for {
		child, isNew := c.choose(request)
		if child == nil {
			return nil, false, errLoginAhead
		}
		if isNew {
			c.start(ctx, child, request.GetBecome())
		}
		select {
		case <-child.started:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			c.release(child)
			return nil, false, context.Cause(ctx)
		}
		if child.err == nil {
			return child, isNew, nil
		}
		c.release(child)
		if !child.abandoned {
			return nil, false, child.err
		}
	}
}

// choose counts a call as one of a child's. It returns nil for one that is only observed, and would need a new child.
func (c *children) choose(request *executorv1.Call) (chosen *child, isNew bool) {
	key := keyOf(request.GetBecome())
	settings := readLoginSettings()
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := c.kept[key]
	if kept != nil && kept.isBroken() {
		c.dismiss(kept)
	} else if kept != nil && !kept.settings.equal(settings) {
		c.retire(kept)
	}
	kept = c.kept[key]
	// A stale child is still kept only while it serves other hosts. Their edits of a file take turns within it, so it
	// goes on taking calls. But a command edits nothing that way, and is what would see the difference.
	isCommand := request.GetModule() == "command" || request.GetModule() == "shell"
	if kept != nil && (!kept.stale || !isCommand) {
		kept.calls++
		return kept, false
	}
	if request.GetObserve() {
		return nil, false
	}

	fresh := &child{
		key:          key,
		user:         request.GetBecome().GetUser(),
		readsProfile: readsProfile(request.GetBecome()),
		settings:     settings,
		started:      make(chan struct{}),
		calls:        1,
		stale:        kept != nil,
	}
	fresh.end = sync.OnceFunc(fresh.close)
	if kept == nil {
		c.kept[key] = fresh
	}
	return fresh, true
}

func (c *children) start(ctx context.Context, child *child, become *executorv1.Become) {
	defer close(child.started)
	c.mu.Lock()
	onTerminal := c.onTerminal[child.key]
	c.mu.Unlock()
	onTerminal = onTerminal || become.GetMethod() == "doas" && len(become.GetPassword()) > 0

	child.login, child.err = logIn(ctx, become, c.secrets, onTerminal)
	if errors.Is(child.err, errNeedsTerminal) {
		c.mu.Lock()
		c.onTerminal[child.key] = true
		c.mu.Unlock()
		child.login, child.err = logIn(ctx, become, c.secrets, true)
	}
	child.abandoned = ctx.Err() != nil
}

// isBroken reports whether it has failed to start, or has died.
func (c *child) isBroken() bool {
	select {
	case <-c.started:
		return c.err != nil || c.login.Broken()
	default:
		return false
	}
}

func (c *children) release(child *child) {
	c.mu.Lock()
	defer c.mu.Unlock()
	child.calls--
	if child.stale || child.isBroken() {
		c.retire(child)
	}
}

// retire makes a child leave as soon as it has no call. It needs the lock.
func (c *children) retire(child *child) {
	child.stale = true
	if child.calls == 0 {
		c.dismiss(child)
	}
}

// dismiss needs the lock.
func (c *children) dismiss(child *child) {
	if c.kept[child.key] == child {
		delete(c.kept, child.key)
	}
	c.leaving[child] = true
	go func() {
		child.end()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.leaving, child)
	}()
}

func (c *child) close() {
	<-c.started
	if c.login != nil {
		c.login.Close()
	}
}

// makeWay ends the children of other users before a call that may change the node, because usermod and userdel refuse
// an account that has a process. Become is nil for a call of the executor's own user. Root's child is in nobody's way.
func (c *children) makeWay(become *executorv1.Become) {
	c.dismissAll(func(child *child) bool {
		return child.user != "root" && child.user != "0" && child.user != become.GetUser()
	})
}

// noteChange retires the children that have read a profile, since there is no telling which files that depends on.
func (c *children) noteChange() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, child := range c.kept {
		if child.readsProfile {
			c.retire(child)
		}
	}
}

func (c *children) close() { c.dismissAll(func(*child) bool { return true }) }

// dismissAll retires the children that are unwanted, and waits for those of them that have no call.
func (c *children) dismissAll(unwanted func(*child) bool) {
	c.mu.Lock()
	for _, child := range c.kept {
		if unwanted(child) {
			c.retire(child)
		}
	}
	var awaited []*child
	for child := range c.leaving {
		if unwanted(child) {
			awaited = append(awaited, child)
		}
	}
	c.mu.Unlock()
	for _, child := range awaited {
		child.end()
	}
}
