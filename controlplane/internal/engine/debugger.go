package engine

import (
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/lazy"
	"github.com/musterfleet/muster/proto/value"
)

const debuggerHelp = `p EXPRESSION                   show task, task.args, task_vars, host, result or any variable
task.args['NAME'] = EXPRESSION  change an argument; del(task.args['NAME']) drops it
task_vars['NAME'] = EXPRESSION  change a variable
r, c, q                         redo the task, continue, quit`

var debuggerEdit = lazy.Regexp(`^(del\s*\(?\s*)?(task\.args|task_vars)\[['"](\w+)['"]\]\s*(?:\)|=(.*))?$`)

// edits are what the debugger has changed for the next try. A dropped argument is [jinja.Omit].
type edits struct{ args, variables value.Map }

// wantsDebugger leaves out rollouts, where nobody is there to answer.
func (t *turn) wantsDebugger(o *Outcome) bool {
	if t.task.Debugger == "" || o.Again || t.quiet() || t.Journal != nil {
		return false
	}
	return map[playbook.Debugger]bool{
		playbook.DebugAlways: true, playbook.DebugFailed: o.Status == event.Failed && !o.Ignored,
		playbook.DebugUnreachable: o.Status == event.Unreachable, playbook.DebugSkipped: o.Status == event.Skipped,
	}[t.task.Debugger]
}

// debug talks to the operator about one outcome, and reports whether to redo the task.
func (t *turn) debug(o *Outcome, changes *edits) (redo bool) {
	t.asking.Lock()
	defer t.asking.Unlock()
	for !t.over(t.ctx) {
		line, answered, err := t.Ask(t.ctx, t.Secrets.Hide("["+t.member.name+"] TASK: "+t.task.Title()+" (debug)> "), false)
		command, expression, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch {
		case err != nil || command == "q" || command == "quit":
			t.abort(ErrQuit)
		case !answered:
			t.say(event.Warning, "%s: there is no terminal for the debugger, so the run goes on", t.task.Pos)
			return false
		case command == "r" || command == "redo":
			return true
		case command == "c" || command == "continue":
			return false
		case command == "p" || command == "pprint":
			if v, ok := t.inspect(o, changes, expression); ok {
				t.say(event.Notice, "%s", value.Repr(t.Secrets.Value(v).Get()))
			}
		case !slices.Contains([]string{"", "u", "update_task"}, command):
			t.edit(o, changes, strings.TrimSpace(line))
		}
	}
	return false
}

// ErrQuit ends a run that the operator has left.
var ErrQuit = errors.New("the run was ended from the debugger")

func (t *turn) inspect(o *Outcome, changes *edits, expression string) (value.Value, bool) {
	if t.noLog {
		t.say(event.Notice, "%s", censored)
		return nil, false
	}
	args, err := t.context().Resolve(t.task.Args.Clone().Update(&changes.args))
	if err != nil {
		args = playbook.AsWritten(t.task.Args)
	}
	scope := t.scope.Under(&changes.variables)
	known := value.NewMap(4).Set("host", value.Text(t.member.name)).Set("task_vars", jinja.Scoped{Scope: scope}).
		Set("result", o.Result.Clone().Set("_result", o.Result)).
		Set("task", value.NewMap(3).Set("name", value.Text(t.task.Title())).Set("action", value.Text(t.task.Action)).Set("args", args))
	v, err := t.contextIn(scope.Under(known)).Eval(jinja.NewExpr(expression, source.Pos{}))
	if err != nil {
		t.say(event.Notice, "%s", err)
	}
	t.RegisterPasswordsIn(v)
	return v, err == nil
}

func (t *turn) edit(o *Outcome, changes *edits, line string) {
	parts := debuggerEdit().FindStringSubmatch(line)
	if parts == nil || (parts[1] == "") == (parts[4] == "") {
		t.say(event.Notice, "%s", debuggerHelp)
		return
	}
	into := map[string]*value.Map{"task.args": &changes.args, "task_vars": &changes.variables}[parts[2]]
	if parts[1] != "" {
		into.Set(parts[3], jinja.Omit)
	} else if v, ok := t.inspect(o, changes, parts[4]); ok {
		into.Set(parts[3], v)
	}
}

// confirmed asks, under --step, whether to run a task.
func (b *batch) confirmed(j *job, first *member) bool {
	if !b.stepping.Load() || j.silent || first.within != nil {
		return true
	}
	b.asking.Lock()
	defer b.asking.Unlock()
	answer, _, err := b.World.Ask(j.frame.ctx, b.Secrets.Hide("Perform task: TASK: "+j.task.Title()+" (N)o/(y)es/(c)ontinue: "), false)
	if answer = strings.ToLower(strings.TrimSpace(answer)); err != nil && j.frame.ctx.Err() == nil {
		b.abort(err)
	}
	if answer == "c" || answer == "continue" {
		b.stepping.Store(false)
	}
	return slices.Contains([]string{"y", "yes", "c", "continue"}, answer)
}
