package sdk

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/musterfleet/muster/plugins/internal/feature"
	"github.com/musterfleet/muster/plugins/internal/govalue"
	"github.com/musterfleet/muster/proto/action"
)

// NewAction makes an action: code that runs on the control plane, for one task
// on one host. Its arguments are the struct A. An error fails the task with its
// text; the result beside it still gives its values and whether it changed.
// The context ends when the run is interrupted or the task times out.
func NewAction[A any](name string, run func(context.Context, *Task, A) (Result, error), options ...Option) Feature {
	s := settle(options)
	a := action.New(
		name,
		s.doc,
		func(ctx context.Context, host action.Host, invocation action.Invocation, args A) (action.Result, error) {
			task := &Task{Scope: Scope{host}, host: host, invocation: invocation}
			return conclude(task.perform(ctx, func() (Result, error) { return run(ctx, task, args) }))
		},
	)
	a.Resumable = s.resumable
	return Feature(feature.New(func(p *action.Plugin) { p.Actions = append(p.Actions, a) }))
}

func conclude(result Result, err error) (action.Result, error) {
	if err == nil {
		return result.export()
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		changed := result.Changed
		result = failure.Result
		result.Changed = result.Changed || changed
	} else if !result.Changed && len(result.Values) == 0 {
		return action.Result{}, err
	}
	failed, exportErr := result.export()
	failed.Failed = true
	failed.Message = err.Error()
	return failed, exportErr
}

// Scope is what an action or a lookup sees of the run. It is safe for concurrent use.
type Scope struct{ scope action.Scope }

// Var is [Decode] for a variable or a fact, rendered and decrypted. The name may
// be a dotted path, such as "ansible_facts.os_family". When there is none, the
// error matches [ErrUndefined].
func (s *Scope) Var(ctx context.Context, name string, into any) error {
	top, _, _ := strings.Cut(name, ".")
	v, defined, err := s.scope.Var(ctx, top)
	if err != nil {
		return err
	}
	if !defined {
		return fmt.Errorf("the variable %s is %w", top, ErrUndefined)
	}
	return dig("the variable", v, name, into)
}

// RegisterSecret has muster mask secret in all output, from the moment that it returns.
func (s *Scope) RegisterSecret(ctx context.Context, secret string) error {
	return s.scope.RegisterSecret(ctx, secret)
}

// Log shows a message at -v.
func (s *Scope) Log(ctx context.Context, format string, args ...any) {
	_ = s.scope.Log(ctx, action.Info, fmt.Sprintf(format, args...)) // It fails only when nobody is left to tell.
}

// Warn shows a warning.
func (s *Scope) Warn(ctx context.Context, format string, args ...any) {
	_ = s.scope.Log(ctx, action.Warning, fmt.Sprintf(format, args...)) // As in Log.
}

// Task is one use of an action, on one host. It is safe for concurrent use,
// until the action and its deferred steps have returned.
type Task struct {
	Scope
	host       action.Host
	invocation action.Invocation

	mu       sync.Mutex
	deferred []func(context.Context) error
}

// Host is the host's name in the inventory.
func (t *Task) Host() string { return t.invocation.Host }

// ID is equal for the hosts that run this task. It differs for each run, loop
// item and retry, and stays the same when an interrupted run is resumed.
func (t *Task) ID() string { return t.invocation.TaskID }

// CheckMode reports whether changes are only predicted. Calls obey it by
// themselves; anything else that the action does must ask.
func (t *Task) CheckMode() bool { return t.invocation.Check }

// DiffMode reports whether differences are shown. Those of calls are, by themselves.
func (t *Task) DiffMode() bool { return t.invocation.Diff }

// Render renders a template with the host's variables, and vars over them. The
// text is code: pass what came from a node or an API in vars, never in text.
func (t *Task) Render(ctx context.Context, text string, vars ...Values) (string, error) {
	return t.render(ctx, action.Template{Text: text}, vars)
}

// RenderFile is [Task.Render] for a file, found as the template module finds its src.
func (t *Task) RenderFile(ctx context.Context, name string, vars ...Values) (string, error) {
	if name == "" {
		return "", errors.New("the name of the template is empty")
	}
	return t.render(ctx, action.Template{File: name}, vars)
}

func (t *Task) render(ctx context.Context, template action.Template, layers []Values) (string, error) {
	template.Vars = &Map{}
	for _, layer := range layers {
		vars, err := govalue.FromMap(layer)
		if err != nil {
			return "", err
		}
		template.Vars.Update(vars)
	}
	return t.host.Render(ctx, template)
}

// FindFile looks along the role search path, in each place under subdirectory
// (such as "files") first, and returns an absolute path. When there is no such
// file, the error matches fs.ErrNotExist.
func (t *Task) FindFile(ctx context.Context, subdirectory, name string) (string, error) {
	return t.host.FindFile(ctx, subdirectory, name)
}

// ReadFile reads a file, found as the copy module finds its src. A vault is decrypted.
func (t *Task) ReadFile(ctx context.Context, name string) ([]byte, error) {
	path, err := t.FindFile(ctx, "files", name)
	if err != nil {
		return nil, err
	}
	return t.host.ReadFile(ctx, path)
}

// TempDir returns a private directory on the control plane. muster removes it
// when the task ends, even if the plugin crashes.
func (t *Task) TempDir(ctx context.Context) (string, error) { return t.host.TempDir(ctx) }

// BareText is the name in [Args] for a task's bare text, as in `command: make
// install` or `file: path=/srv state=directory`.
const BareText = action.BareText

// Run runs a module or an action on the host, under the task's become,
// environment and modes. A short name is tried in this plugin first, and the
// action's own name means the module that shares it. When the call fails, the
// error is a [*Failure], and the result is returned as well.
func (t *Task) Run(ctx context.Context, name string, args Args) (Result, error) {
	return t.call(ctx, action.Call{Name: name}, args)
}

// Validate reports what [Task.Run] would find wrong with a name and its
// arguments, and runs nothing.
func (t *Task) Validate(ctx context.Context, name string, args Args) error {
	_, err := t.call(ctx, action.Call{Name: name, ValidateOnly: true}, args)
	return err
}

func (t *Task) call(ctx context.Context, call action.Call, args Args) (_ Result, err error) {
	call.Args, err = govalue.FromMap(args)
	if err != nil {
		return Result{}, fmt.Errorf("the arguments for %s: %w", call.Name, err)
	}
	raw, err := t.host.Run(ctx, call)
	if err != nil {
		return Result{}, err
	}
	result := importResult(raw)
	if raw.Failed {
		return result, &Failure{Result: result}
	}
	return result, nil
}

// Defer has step run when the action returns or panics, the last one first. Its
// context outlives the action's: once the run is interrupted or the task times
// out, it has one more minute. An error from it fails the task.
func (t *Task) Defer(step func(context.Context) error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deferred = append(t.deferred, step)
}

func (t *Task) perform(ctx context.Context, run func() (Result, error)) (result Result, err error) {
	defer func() {
		switch cleanUpErr := t.cleanUp(ctx); {
		case cleanUpErr == nil:
		case err == nil:
			err = cleanUpErr
		default:
			err = fmt.Errorf("%w; then the clean-up failed: %w", err, cleanUpErr)
		}
	}()
	return run()
}

func (t *Task) cleanUp(ctx context.Context) error {
	step := t.nextDeferred()
	if step != nil && t.invocation.CleaningUp != nil {
		t.invocation.CleaningUp()
	}
	var errs []error
	for ; step != nil; step = t.nextDeferred() {
		errs = append(errs, runOutliving(ctx, step))
	}
	return errors.Join(errs...)
}

func (t *Task) nextDeferred() (step func(context.Context) error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := len(t.deferred) - 1; last >= 0 {
		step, t.deferred = t.deferred[last], t.deferred[:last]
	}
	return step
}

// runOutliving gives step a context that ends [action.CleanUpTime] after ctx does.
func runOutliving(ctx context.Context, step func(context.Context) error) error {
	outliving, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		limited, stop := context.WithTimeout(outliving, action.CleanUpTime)
		defer stop()
		<-limited.Done()
		cancel()
	})()
	return step(outliving)
}
