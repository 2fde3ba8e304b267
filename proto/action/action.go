// Package action defines work that runs on the control plane, for one task on
// one host. Core actions and plugins implement the same [Action], and the
// engine serves both through the same [Host].
package action

import (
	"context"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// Action is a named piece of control-plane work.
type Action struct {
	Name   string
	Doc    module.Doc
	Schema *value.Schema
	// Resumable says that its only effects are its calls, and that it makes the
	// same calls when given the same answers. An interrupted run starts it
	// again, and answers from the journal the calls that were already made.
	Resumable bool
	// Run does the work. An error fails the task with its text.
	Run func(context.Context, Host, Invocation) (Result, error)
}

// Invocation is one use of an action.
type Invocation struct {
	// Host is the name of the host in the inventory.
	Host string
	// TaskID is equal for the hosts that run one task, differs for each run, loop
	// item and retry, and stays the same when a run is resumed.
	TaskID string
	// Args have been rendered.
	Args *value.Map
	// Check is set in check mode and in a why-run.
	Check     bool
	Diff      bool
	Verbosity int
	// CleaningUp, unless nil, asks for the whole of [CleanUpTime] once the
	// context is cancelled.
	CleaningUp func()
}

// Result is how an action or a call ended.
type Result struct {
	Changed, Failed, Skipped bool
	// Message is the result's `msg`.
	Message string
	// Values are the other return values.
	Values *value.Map
	// Facts become variables of the host, as with set_fact.
	Facts *value.Map
}

// Host is what an action may ask of the engine. It is safe for concurrent use.
// Diffs, warnings and gathered facts of the calls that an action makes become
// those of its task.
type Host interface {
	// Var renders one variable.
	Var(ctx context.Context, name string) (v value.Value, defined bool, err error)
	Render(ctx context.Context, template Template) (string, error)
	// FindFile looks along the role search path, in each place under subdirectory
	// first, and returns an absolute path.
	FindFile(ctx context.Context, subdirectory, name string) (string, error)
	// ReadFile reads what FindFile found, decrypting a vault.
	ReadFile(ctx context.Context, path string) ([]byte, error)
	// Run runs a module or another action on the host. A task that fails is a
	// Result; an error means that the action should give up.
	Run(ctx context.Context, call Call) (Result, error)
	RegisterSecret(ctx context.Context, secret string) error
	Log(ctx context.Context, level Level, message string) error
	// TempDir returns a private directory that is removed when the task ends.
	TempDir(ctx context.Context) (string, error)
}

// Template is something to render with the host's variables.
type Template struct {
	// File is looked for under templates/. When it is empty, Text is rendered.
	File, Text string
	// Vars are laid over the host's variables.
	Vars *value.Map
}

// Call asks for a module or an action.
type Call struct {
	Name string
	Args *value.Map
	// Module passes over an action of the same name.
	Module bool
	// Content is offered to the module, which reads it with [module.Node.Content].
	Content *Content
	// Forwarded says that the caller hands the return values on unread, so they
	// need leave the node only if the play uses them.
	Forwarded bool
	// ValidateOnly checks the name and the arguments, and runs nothing.
	ValidateOnly bool
}

// BareText is the argument of a [Call] that stands for a task's bare text, as
// in `command: make install` or `file: path=/srv state=directory`.
const BareText = "_raw_params"

// Content is bytes, or with Path a file on the control plane, which is never read whole.
type Content struct {
	Data []byte
	Path string
	// Cached sends even a little Data by digest first, for a module that keeps it.
	Cached bool
}

// Level is how loudly a message is shown.
type Level uint8

// The levels of message.
const (
	// Info is shown at -v.
	Info Level = iota
	// Warning is always shown.
	Warning
	// Notice is always shown, and is no warning.
	Notice
)

// New makes an action whose arguments are the struct A, as [value.Schema] describes.
func New[A any](name string, doc module.Doc, run func(context.Context, Host, Invocation, A) (Result, error)) Action {
	return Action{
		Name: name, Doc: doc, Schema: value.SchemaOf[A](),
		Run: func(ctx context.Context, host Host, invocation Invocation) (Result, error) {
			args, err := value.Decode[A](name, invocation.Args, nil)
			if err != nil {
				return Result{}, err
			}
			return run(ctx, host, invocation, args)
		},
	}
}
