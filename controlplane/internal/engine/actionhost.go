package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/actions"
	"github.com/musterfleet/muster/controlplane/internal/catalog"
	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/inventory"
	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/project"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/action"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/spell"
	"github.com/musterfleet/muster/proto/value"
)

// maxActionDepth bounds actions that call actions.
const maxActionDepth = 32

// invoke runs a module or an action.
func (t *turn) invoke(ctx context.Context, entry *catalog.Entry, request action.Call, depth int) (action.Result, error) {
	if entry.Action == nil || request.Module {
		return t.callModule(ctx, entry, request)
	}
	if !entry.Action.Resumable && t.Journal != nil {
		id := t.nextCallID()
		if _, begun := t.Journal.Call(id); begun {
			return action.Result{}, fmt.Errorf("outcome unknown: %s was interrupted, and is not resumable", entry.Name)
		}
		if err := t.recordCall(id, CallRecord{}); err != nil {
			return action.Result{}, err
		}
	}
	began := time.Now()
	host := &actionHost{turn: t, entry: entry, depth: depth, forwarded: request.Forwarded}
	result, err := entry.Action.Run(ctx, host, action.Invocation{
		Host: t.member.name, TaskID: t.taskID(depth), Args: request.Args,
		Check: t.mode != executorv1.Mode_MODE_UNSPECIFIED, Diff: t.diff, Verbosity: t.Verbosity,
	})
	if entry.Plugin != "" {
		t.emit(event.Call{Name: t.Secrets.Text(entry.Name), Plugin: true, Duration: time.Since(began)})
	}
	// The type of this error is lost on its way through a plugin.
	if (err != nil || result.Failed) && host.unreachable() != nil {
		return action.Result{}, host.unreachable()
	}
	return result, err
}

// taskID is the turn's id without its host. An action that another one calls is
// told apart by the number of calls before it.
func (t *turn) taskID(depth int) string {
	id := fmt.Sprintf("%s %s %d.%d", t.id.Run, t.id.Path, t.id.Item, t.id.Attempt)
	if depth == 0 {
		return id
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return fmt.Sprintf("%s#%d", id, t.calls)
}

// actionHost serves one invocation of an action.
type actionHost struct {
	*turn
	entry *catalog.Entry
	depth int
	// forwarded says that nobody but the task reads the action's return values.
	forwarded bool
	down      error
}

var _ actions.Engine = (*actionHost)(nil)

func (h *actionHost) unreachable() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.down
}

func (h *actionHost) Context(ctx context.Context) *jinja.Context {
	c := h.context()
	c.Ctx = ctx
	return c
}

func (h *actionHost) Var(ctx context.Context, name string) (value.Value, bool, error) {
	c := h.Context(ctx)
	if _, defined := c.Scope.Lookup(name); !defined {
		return nil, false, nil
	}
	v, err := c.Variable(name)
	return v, err == nil && v.Kind() != value.KindOpaque, err
}

func (h *actionHost) Render(ctx context.Context, template action.Template) (string, error) {
	if template.File != "" {
		return h.RenderFile(ctx, template.File, jinja.DefaultSyntax(), template.Vars)
	}
	parsed, err := jinja.ParseFile(&source.File{Path: "a template of " + h.entry.Name, Text: template.Text}, jinja.DefaultSyntax())
	if err != nil {
		return "", err
	}
	return h.Context(ctx).With(taskScope{h.scope.Under(template.Vars), h.turn}).Render(parsed)
}

func (h *actionHost) RenderFile(ctx context.Context, name string, syntax jinja.Syntax, variables *value.Map) (string, error) {
	c, template, err := h.Compiler.Files.Prepare(h.Context(ctx), h.task.Search, name, syntax, variables)
	if err != nil {
		return "", err
	}
	return c.Render(template)
}

func (h *actionHost) FindFile(_ context.Context, subdirectory, name string) (string, error) {
	return h.task.Search.Find(subdirectory, name)
}

func (h *actionHost) ReadFile(_ context.Context, path string) ([]byte, error) {
	return h.Compiler.Files.Data(path)
}

func (h *actionHost) Run(ctx context.Context, call action.Call) (action.Result, error) {
	entry, err := h.Compiler.Catalog.Find(call.Name, append([]string{h.entry.Plugin}, h.task.Collections...))
	// An action that calls its own name means the module that shares it.
	call.Module = call.Module || entry != nil && entry.Name == h.entry.Name && entry.Module != ""
	if entry != nil && entry.Name == h.entry.Name && entry.Module == "" && h.entry.Plugin != "" {
		if builtin, _ := h.Compiler.Catalog.Find(call.Name, nil); builtin != nil {
			entry = builtin
		}
	}
	switch {
	case err != nil:
		return action.Result{}, err
	case entry == nil:
		return action.Result{}, source.Errorf(source.Pos{}, "there is no module or action %q", call.Name).WithHint(spell.Hint(call.Name, h.Compiler.Catalog.Names()))
	case entry.Module == "" && (call.Module || entry.Action == nil):
		return action.Result{}, fmt.Errorf("%s is not a module, so an action cannot run it so", call.Name)
	case h.depth >= maxActionDepth:
		return action.Result{}, fmt.Errorf("actions call each other deeper than the limit of %d", maxActionDepth)
	}
	if h.entry.Plugin != "" { // A core action's arguments have been through this already.
		if call.Args, err = h.admitArguments(entry, call); err != nil || call.ValidateOnly {
			return action.Result{}, err
		}
	}
	call.Forwarded = call.Forwarded && h.forwarded
	result, err := h.invoke(ctx, entry, call, h.depth+1)
	if isUnreachable(err) {
		h.mu.Lock()
		h.down = err
		h.mu.Unlock()
	} else if err != nil && entry.Action != nil && !call.Module && !errors.Is(err, errGuarded) && ctx.Err() == nil {
		return action.Result{Failed: true, Message: err.Error()}, nil
	}
	if err == nil && !call.Forwarded {
		result.Values = result.Values.Clone()
		addLines(result.Values)
	}
	return result, err
}

// admitArguments does for a plugin's call what the compiler does for a task.
func (h *actionHost) admitArguments(entry *catalog.Entry, call action.Call) (*value.Map, error) {
	if call.Module && entry.ModuleSchema != nil {
		entry = &catalog.Entry{Name: entry.Name, Module: entry.Module, Schema: entry.ModuleSchema}
	}
	args, err := playbook.ExpandBareText(entry, call.Args)
	if err != nil {
		return nil, err
	}
	playbook.RegisterSecrets(entry.Schema, args, h.Secrets)
	if _, faults := entry.Schema.Check(call.Name, args); len(faults) > 0 {
		return nil, faults[0]
	}
	return args, nil
}

func (h *actionHost) RegisterSecret(_ context.Context, secret string) error {
	h.Secrets.Add(secret)
	return nil
}

func (h *actionHost) Log(_ context.Context, level action.Level, message string) error {
	if h.noLog {
		return nil
	}
	weight := event.Detail
	if level == action.Warning {
		weight = event.Warning
	}
	h.say(weight, "%s [%s]: %s", h.entry.Name, h.member.name, message)
	return nil
}

func (h *actionHost) TempDir(context.Context) (dir string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tempDir == "" {
		h.tempDir, err = os.MkdirTemp("", "muster-")
	}
	return h.tempDir, err
}

func (h *actionHost) Affect(change func(*actions.Effects)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.outcome.Effects)
}

func (h *actionHost) Project() (*project.Files, *inventory.Inventory) {
	return h.Compiler.Files, h.Inventory
}

// Ask masks the question, which is shown outside the events.
func (t *turn) Ask(ctx context.Context, question string, private bool) (string, bool, error) {
	t.emitting.Lock()
	defer t.emitting.Unlock()
	return t.World.Ask(ctx, t.Secrets.Hide(question), private)
}
