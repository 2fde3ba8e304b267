package task

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// actionHost serves one invocation of an action.
type actionHost struct {
	caller *caller
	entry  *catalog.Entry
	depth  int
	// forwarded says that nobody but the task reads the action's return values.
	forwarded bool
	// unreachable is the error of a call that found the node so.
	unreachable atomic.Pointer[error]
}

var _ actions.Engine = (*actionHost)(nil)

func (h *actionHost) Context(ctx context.Context) *jinja.Context {
	c := h.caller.attempt.render.Context()
	c.Ctx = ctx
	if h.caller.scope != nil {
		c.Scope = h.caller.scope
	}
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
	file := &source.File{Path: "a template of " + h.entry.Name, Text: template.Text}
	parsed, err := jinja.ParseFile(file, jinja.DefaultSyntax())
	if err != nil {
		return "", err
	}
	c := h.caller.attempt.render.With(template.Vars)
	c.Ctx = ctx
	return c.Render(parsed)
}

func (h *actionHost) RenderFile(
	ctx context.Context, name string, syntax jinja.Syntax, variables *value.Map,
) (string, error) {
	if err := h.caller.attempt.render.admitFile("templates", name); err != nil {
		return "", err
	}
	search := h.caller.site.Task.Search
	c, template, err := h.caller.env.Project.PrepareTemplate(h.Context(ctx), search, name, syntax, variables)
	if err != nil {
		return "", err
	}
	return c.Render(template)
}

func (h *actionHost) FindFile(_ context.Context, subdirectory, name string) (string, error) {
	return h.caller.env.Project.FindFile(h.caller.site.Task.Search, subdirectory, name)
}

func (h *actionHost) ReadFile(_ context.Context, path string) ([]byte, error) {
	return h.caller.env.Project.ReadFile(path)
}

func (h *actionHost) RegisterSecret(_ context.Context, secret string) error {
	h.caller.env.Secrets.Add(secret)
	return nil
}

func (h *actionHost) Log(_ context.Context, level action.Level, message string) error {
	if h.caller.notes.noLog {
		return nil
	}
	weight := event.Detail
	switch level {
	case action.Warning:
		weight = event.Warning
	case action.Notice:
		weight = event.Notice
	}
	h.caller.env.Say(weight, "%s [%s]: %s", h.entry.Name, h.caller.site.Host, message)
	return nil
}

func (h *actionHost) TempDir(context.Context) (dir string, err error) {
	c := h.caller
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tempDir == "" {
		c.tempDir, c.removeTemp, err = c.env.Project.TempDir()
	}
	return c.tempDir, err
}

func (h *actionHost) Affect(change func(*actions.Effects)) {
	notes := h.caller.notes
	notes.mu.Lock()
	defer notes.mu.Unlock()
	change(&notes.outcome.Effects)
}

func (h *actionHost) Inventory() *inventory.Inventory { return h.caller.env.Inventory }

func (h *actionHost) Versions() actions.Versions { return h.caller.env.Project }

// ManyCalls takes the loop's item out of the queue of those that are sent ahead.
func (h *actionHost) ManyCalls() {
	c := h.caller
	c.attempt.input.Slot.Await()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.slot = nil
	c.manyCalls = true
}

func (h *actionHost) Ask(ctx context.Context, question string, private bool) (string, bool, error) {
	return h.caller.site.Walk.Ask(ctx, h.caller.attempt.input.ID, question, private)
}

func (h *actionHost) Sleep(ctx context.Context, length time.Duration) error {
	// Only the task's own action can be begun again from here. One that it was called by may not be.
	if h.depth > 0 {
		return actions.Sleep(ctx, length)
	}
	return h.caller.site.Walk.Sleep(ctx, length)
}

func (h *actionHost) Route() (actions.Route, error) {
	c := h.caller
	conn, err := c.connection()
	if err != nil {
		return actions.Route{}, err
	}
	own, host := c.attempt.render.settingsOf("")
	return actions.Route{
		Host: own.target(host), Runner: conn.target, Delegated: c.decision.delegate != "",
		BecomeUser: conn.become.GetUser(), BecomeMethod: conn.become.GetMethod(), Clients: c.env.Clients,
	}, own.err
}

func (h *actionHost) Behaviour() *config.Behaviour { return &h.caller.env.Behaviour }

// NoteJobEnded implements [actions.Engine].
func (h *actionHost) NoteJobEnded(id string) { h.caller.env.Calls.NoteJobEnded(id) }

func (h *actionHost) NodeVariable(name string) (string, error) {
	s, _ := h.caller.attempt.render.settingsOf(h.caller.decision.delegate)
	text := s.text(nil, "", name)
	return text, s.err
}
