package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/spell"
	"github.com/musterfleet/muster/proto/value"
)

// turn is one evaluation of a task, for one host, item and attempt.
type turn struct {
	*batch
	job    *job
	task   *playbook.Task
	member *member
	ctx    context.Context
	id     ID

	// store is the host's, or an overlay that holds what earlier items learnt.
	store *vars.Store
	// locals are the loop's variables.
	locals *value.Map
	scope  *vars.Scope
	// place is set for an item of a loop that may be sent ahead.
	place *place
	// edits is set when the debugger has the task redone.
	edits *edits

	noLog    bool
	diff     bool
	mode     executorv1.Mode
	delegate string
	// background is set for a task with poll: 0.
	background *executorv1.Job
	// connection is rendered at the first module call.
	connection func() (*connection, error)

	// unrecorded is the last result of a task that ends with its call. The outcome takes its place in the journal.
	unrecorded *answer

	// readGuess is set once a why-run has read a result that it had to make up.
	readGuess atomic.Bool

	// mu guards what follows: a plugin may make calls from several goroutines.
	mu      sync.Mutex
	outcome *Outcome
	detail  detail
	calls   int
	// guards are those that no call has carried yet.
	guards  *guards
	tempDir string
}

func (b *batch) newTurn(j *job, m *member) *turn {
	t := &turn{batch: b, job: j, task: j.task, member: m, ctx: j.frame.ctx, store: m.store}
	t.setLocals(nil)
	return t
}

func (t *turn) setLocals(locals *value.Map) {
	t.locals = locals
	if t.scope = t.scopeOf(t.member.host, t.store); t.edits != nil {
		t.scope = t.scope.Under(&t.edits.variables)
	}
}

func (t *turn) context() *jinja.Context { return t.contextIn(t.scope) }

func (t *turn) contextIn(scope *vars.Scope) *jinja.Context {
	host := t.World.Templates(t.task.Search)
	if t.place != nil {
		host = patientHost{host, t.place}
	}
	return &jinja.Context{Ctx: t.ctx, Env: t.Compiler.Env, Secrets: t.Secrets, Scope: taskScope{scope, t}, Host: host}
}

// with returns a context in which variables outrank all others.
func (t *turn) with(variables *value.Map) *jinja.Context {
	return t.contextIn(t.scope.Under(variables))
}

// resolve renders a keyword. One that is unset or omitted gives null.
func (t *turn) resolve(s *playbook.Setting) (value.Value, error) {
	if s == nil {
		return value.Null{}, nil
	}
	if s.Value.Kind() < value.KindList {
		return s.Value, nil
	}
	if caller := t.member.within; caller != nil && caller.task.Holds(s) {
		return caller.resolve(s) // As with callerVariable.
	}
	v, err := t.context().Resolve(s.Value)
	if err != nil {
		return value.Null{}, source.At(s.Pos, err)
	}
	if v.Kind() == value.KindOpaque {
		return value.Null{}, nil
	}
	return v, nil
}

func (t *turn) typed(s *playbook.Setting, typ value.Type, absent value.Value) (value.Value, error) {
	v, err := t.resolve(s)
	if value.IsNull(v) {
		return absent, err
	}
	converted, ok := value.Convert(v, typ)
	if !ok {
		return absent, source.Errorf(s.Pos, "this keyword must be %s, not %s", typ.Article(), value.Repr(v))
	}
	return converted, nil
}

func (t *turn) flag(s *playbook.Setting, absent bool) (bool, error) {
	v, err := t.typed(s, value.TypeBool, value.Bool(absent))
	return bool(v.(value.Bool)), err
}

func (t *turn) number(s *playbook.Setting, absent float64) (float64, error) {
	v, err := t.typed(s, value.TypeFloat, value.Float(absent))
	return float64(v.(value.Float)), err
}

func (t *turn) text(s *playbook.Setting) (string, error) {
	v, err := t.typed(s, value.TypeText, value.Text(""))
	return string(v.(value.Text)), err
}

func (t *turn) choice(s *playbook.Setting, keyword string, choices []string) (string, error) {
	text, err := t.text(s)
	if text != "" && !slices.Contains(choices, text) {
		return "", source.Errorf(s.Pos, "%s must be one of %s, not %q", keyword, strings.Join(choices, ", "), text).WithHint(spell.Hint(text, choices))
	}
	return text, err
}

// lenient renders a name, and falls back on how it is written.
func (t *turn) lenient(s *playbook.Setting) string {
	text, err := t.text(s)
	if err != nil {
		return value.String(s.Value)
	}
	return text
}

// hidden reports whether no_log applies. In doubt, it does.
func (t *turn) hidden() bool {
	hidden, err := t.flag(t.task.NoLog, false)
	return hidden || err != nil || t.member.within != nil && t.member.within.noLog
}

// firstFalse returns the first of conditions that does not hold, or nil.
func firstFalse(c *jinja.Context, conditions []*jinja.Expr) (*jinja.Expr, error) {
	for _, condition := range conditions {
		if holds, err := c.Test(condition); err != nil {
			return nil, source.At(condition.Pos(), err)
		} else if !holds {
			return condition, nil
		}
	}
	return nil, nil
}
