package lookahead

import (
	"cmp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// onControlPlane lists the actions that never reach a node.
var onControlPlane = strings.Fields(`add_host assert debug fail group_by include_vars pause set_fact set_stats
	validate_argument_spec`)

// checkConnection finds a connection or a become method that a task needs and that muster lacks.
func (w *walker) checkConnection(t *playbook.Task, fr frame) {
	if t.Kind != playbook.Ordinary || slices.Contains(onControlPlane, nameOf(t)) {
		return
	}
	w.eachView(t, frame{params: fr.params[:1]}, w.hosts, func(v *view) {
		runner, known := v.runner()
		if !known {
			return
		}
		fault := cmp.Or(runner.connectionFault(), runner.becomeFault())
		switch {
		case fault == nil || v.skips():
		case t.Conditional || v.host == nil:
			w.warn(t, fault)
		default:
			w.found.Errors = append(w.found.Errors, fault)
			w.mark(t, fault)
		}
	})
}

// runner returns the view of the host that the task's calls go to.
func (v *view) runner() (runner *view, known bool) {
	if v.task.DelegateTo == nil {
		return v, true
	}
	name, err := v.resolve(v.task.DelegateTo.Value)
	if err != nil {
		return nil, false
	}
	if !value.Truthy(name) {
		return v, true
	}
	delegate, _ := v.walker.engine.Inventory.Host(value.String(name))
	return v.walker.view(v.task, delegate, v.params), true
}

// setting reads a connection variable, which outranks a keyword, which outranks the command line. It is nil if only
// the run can tell. All tasks that take it from one place give one position, so that a fault is reported once.
func (v *view) setting(variable string, keyword *playbook.Setting, fallback value.Value) (value.Value, source.Pos) {
	written, defined := v.written(variable)
	pos := v.walker.play.Pos
	switch {
	case defined && written == (onlyInRun{}):
		return nil, pos
	case defined && !value.IsNull(written):
	case keyword != nil:
		written = keyword.Value
		pos = keyword.Pos
	default:
		return fallback, pos
	}
	rendered, err := v.resolve(written)
	if err != nil {
		return nil, pos
	}
	return rendered, pos
}

func (v *view) connectionFault() *source.Error {
	usual := value.Text(v.walker.engine.Options.Login.Kind)
	kind, pos := v.setting("ansible_connection", v.task.Connection, usual)
	if kind == nil || kind.Kind() != value.KindText {
		return nil
	}
	return task.CheckConnection(value.String(kind), pos)
}

func (v *view) becomeFault() *source.Error {
	usual := v.walker.engine.Options.Become
	enabled, _ := v.setting("ansible_become", v.task.Become, value.Bool(usual.Enabled))
	if enabled == nil || !isTrue(enabled) {
		return nil
	}
	method, pos := v.setting("ansible_become_method", v.task.BecomeMethod, value.Text(usual.Method))
	if method == nil || method.Kind() != value.KindText {
		return nil
	}
	return task.CheckBecomeMethod(value.String(method), pos)
}
