package task

import (
	"regexp"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

const debuggerHelp = `p EXPRESSION                   show task, task.args, task_vars, host, result or any variable
task.args['NAME'] = EXPRESSION  change an argument; del(task.args['NAME']) drops it
task_vars['NAME'] = EXPRESSION  change a variable
r, c, q                         redo the task, continue, quit`

var debuggerEdit = regexp.MustCompile(`^(del\s*\(?\s*)?(task\.args|task_vars)\[['"](\w+)['"]\]\s*(?:\)|=(.*))?$`)

// Edits are what the debugger has changed for the next try. A dropped argument is [jinja.Omit].
type Edits struct{ args, variables value.Map }

// Debugger looks into an attempt that has ended, and edits the task for the next.
type Debugger struct {
	Attempt *Attempt
	Edits   *Edits
}

// Print shows the value of an expression.
func (d Debugger) Print(expression string) {
	env := d.Attempt.env
	if v, ok := d.evaluate(expression); ok {
		env.Say(event.Notice, "%s", value.Repr(env.Secrets.Value(v).Get()))
	}
}

// Edit carries out an assignment or a deletion, and shows the help for anything else.
func (d Debugger) Edit(line string) {
	parts := debuggerEdit.FindStringSubmatch(line)
	if parts == nil || (parts[1] == "") == (parts[4] == "") {
		d.Attempt.env.Say(event.Notice, "%s", debuggerHelp)
		return
	}
	deleting := parts[1] != ""
	target := parts[2]
	name := parts[3]
	expression := parts[4]
	into := &d.Edits.variables
	if target == "task.args" {
		into = &d.Edits.args
	}
	if deleting {
		into.Set(name, jinja.Omit)
	} else if v, ok := d.evaluate(expression); ok {
		into.Set(name, v)
	}
}

func (d Debugger) evaluate(expression string) (value.Value, bool) {
	a := d.Attempt
	task := a.decision.task
	result := a.notes.outcome.Result
	if a.notes.noLog {
		a.env.Say(event.Notice, "%s", censored)
		return nil, false
	}
	args, err := a.render.Context().Resolve(task.Args.Clone().Update(&d.Edits.args))
	if err != nil {
		args = playbook.AsWritten(task.Args)
	}
	scope := a.render.scope.Under(&d.Edits.variables)
	described := value.NewMap(3).
		Set("name", value.Text(task.Title())).
		Set("action", value.Text(task.Action)).
		Set("args", args)
	known := value.NewMap(4)
	known.Set("host", value.Text(a.site.Host))
	known.Set("task_vars", jinja.Scoped{Scope: scope})
	known.Set("result", result.Clone().Set("_result", result))
	known.Set("task", described)
	v, err := a.render.contextIn(scope.Under(known)).Eval(jinja.NewExpr(expression, source.Pos{}))
	if err != nil {
		a.env.Say(event.Notice, "%s", err)
	}
	RegisterPasswordsIn(a.env.Secrets, v)
	return v, err == nil
}
