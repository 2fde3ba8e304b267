package task

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// Renderer renders keywords and templates with the variables that a task sees on its host.
type Renderer struct {
	ctx   context.Context
	env   *Env
	site  *Site
	scope *vars.Scope
	// locals are the loop's variables.
	locals *value.Map
	// slot is set for an item of a loop that may be sent ahead.
	slot *calls.Slot

	// readGuess is set once a why-run has read a result that it had to make up.
	readGuess atomic.Bool
	// mayHaveWritten is set once something has run that can write files on the control plane.
	mayHaveWritten atomic.Bool
}

// NewRenderer returns a renderer for which store holds what the host has learnt.
func NewRenderer(ctx context.Context, env *Env, site *Site, store *vars.Store, locals *value.Map) *Renderer {
	return &Renderer{ctx: ctx, env: env, site: site, scope: site.Walk.Scope(store, locals), locals: locals}
}

// Context evaluates templates and expressions.
func (r *Renderer) Context() *jinja.Context { return r.contextIn(r.scope) }

// With returns a context in which variables outrank all others.
func (r *Renderer) With(variables *value.Map) *jinja.Context {
	return r.contextIn(r.scope.Under(variables))
}

func (r *Renderer) contextIn(scope *vars.Scope) *jinja.Context {
	c := &jinja.Context{
		Ctx:     r.ctx,
		Env:     r.env.Jinja,
		Secrets: r.env.Secrets,
		Scope:   taskScope{variables: scope, render: r},
		Host:    r.lookups(r.site.Task.Search),
	}
	if rehearsal := r.site.Rehearsal; rehearsal != nil {
		c.AdmitPlugin = rehearsal.refusePlugin
	} else {
		c.PluginRan = r.env.Calls.Void // There is no telling what it has done.
	}
	if r.slot != nil {
		c.BeforeLookingOutside = r.slot.Await
	}
	return c
}

func (r *Renderer) lookups(search project.SearchPath) jinja.Host {
	return watchedLookups{r.env.Project.Lookups(search), r}
}

// WouldRun tries the task's conditions without running a lookup. Known is false if they cannot be decided that way.
func (r *Renderer) WouldRun() (runs, known bool) {
	c := r.Context()
	c.Host = nil
	unmet, err := firstFalse(c, r.site.Task.When)
	return unmet == nil, err == nil
}

// Resolve renders a keyword. One that is omitted gives what it inherits, and null if that is nothing.
func (r *Renderer) Resolve(s *playbook.Setting) (value.Value, error) {
	return r.resolveWith(s, (*jinja.Context).Resolve)
}

type resolver func(*jinja.Context, value.Value) (value.Value, error)

func (r *Renderer) resolveWith(s *playbook.Setting, resolve resolver) (value.Value, error) {
	if s == nil {
		return value.Null{}, nil
	}
	if s.Value.Kind() < value.KindList {
		return s.Value, nil
	}
	// A keyword that a step inherits renders where the call is written, since new_resource means something else here.
	if caller := r.site.Caller; caller != nil && caller.site.Task.Holds(s) {
		return caller.render.Resolve(s)
	}
	v, err := resolve(r.Context(), s.Value)
	if err != nil {
		return value.Null{}, source.At(s.Pos, err)
	}
	if v.Kind() == value.KindOpaque || s.NullInherits && value.IsNull(v) {
		return r.resolveWith(s.Outer, resolve)
	}
	return v, nil
}

func (r *Renderer) typed(s *playbook.Setting, typ value.Type, absent value.Value) (value.Value, error) {
	return r.typedWith(s, typ, absent, (*jinja.Context).Resolve)
}

func (r *Renderer) typedWith(
	s *playbook.Setting, typ value.Type, absent value.Value, resolve resolver,
) (value.Value, error) {
	v, err := r.resolveWith(s, resolve)
	if value.IsNull(v) {
		return absent, err
	}
	converted, ok := value.Convert(v, typ)
	if !ok {
		return absent, source.Errorf(s.Pos, "this keyword must be %s, not %s", typ.Article(), value.Repr(v))
	}
	return converted, nil
}

// Flag renders a keyword that is a boolean.
func (r *Renderer) Flag(s *playbook.Setting, absent bool) (bool, error) {
	v, err := r.typed(s, value.TypeBool, value.Bool(absent))
	return bool(v.(value.Bool)), err
}

// Number renders a keyword that is a number.
func (r *Renderer) Number(s *playbook.Setting, absent float64) (float64, error) {
	v, err := r.typed(s, value.TypeFloat, value.Float(absent))
	return float64(v.(value.Float)), err
}

// Text renders a keyword that is text. One that is unset is empty.
func (r *Renderer) Text(s *playbook.Setting) (string, error) {
	v, err := r.typed(s, value.TypeText, value.Text(""))
	return value.String(v), err
}

// Choice is [Renderer.Text] for a keyword that has only so many values.
func (r *Renderer) Choice(s *playbook.Setting, keyword string, choices []string) (string, error) {
	text, err := r.Text(s)
	if text != "" && !slices.Contains(choices, text) {
		wrong := source.Errorf(s.Pos, "%s must be one of %s, not %q", keyword, strings.Join(choices, ", "), text)
		return "", wrong.WithHint(suggest.Hint(text, choices))
	}
	return text, err
}

// Delegate renders delegate_to. It is empty for a task that is not delegated.
func (r *Renderer) Delegate() (string, error) {
	s := r.site.Task.DelegateTo
	if caller := r.site.Caller; s != nil && caller != nil && caller.site.Task.Holds(s) {
		return caller.render.Delegate()
	}
	// The keyword itself sees the login of the task's own host.
	resolve := func(c *jinja.Context, v value.Value) (value.Value, error) {
		c.Scope = taskScope{variables: r.scope, render: r, loginOf: r.site.Host}
		return c.Resolve(v)
	}
	text, err := r.typedWith(s, value.TypeText, value.Text(""), resolve)
	name := value.String(text)
	if s == nil || name != "" || err != nil || s.Value.Kind() != value.KindOpaque {
		return name, err
	}
	// Only omit means the task's own host. A variable that has no value must not send the task there.
	if v, err := resolve(r.Context(), s.Value); err != nil || v.Kind() == value.KindOpaque {
		return "", err
	}
	return "", source.Errorf(s.Pos, "Empty hostname produced from delegate_to").
		WithHint("to run the task on its own host, have the template give omit")
}

// Name renders a name, and falls back on how it is written.
func (r *Renderer) Name(s *playbook.Setting) string {
	text, err := r.Text(s)
	if err != nil {
		return value.String(s.Value)
	}
	return text
}

// Hidden reports whether no_log applies. In doubt, it does.
func (r *Renderer) Hidden() bool {
	if caller := r.site.Caller; caller != nil && caller.notes.noLog {
		return true
	}
	hidden, err := r.Flag(r.site.Task.NoLog, false)
	return hidden || err != nil
}

// firstFalse returns the first of conditions that does not hold, or nil.
func firstFalse(c *jinja.Context, conditions []*jinja.Expr) (*jinja.Expr, error) {
	for _, condition := range conditions {
		holds, err := c.Test(condition)
		if err != nil {
			return nil, source.At(condition.Pos(), err)
		}
		if !holds {
			return condition, nil
		}
	}
	return nil, nil
}
