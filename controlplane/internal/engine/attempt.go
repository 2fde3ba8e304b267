package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/actions"
	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/controlplane/internal/transport"
	"github.com/musterfleet/muster/proto/action"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// errGuarded ends an action whose first call was skipped by the task's guards.
var errGuarded = errors.New("skipped by a guard")

// attempt evaluates the task once, from its conditions to its notifications.
func (t *turn) attempt() {
	o := t.outcome
	ran, err := t.perform()
	t.place.step(t.calls > 0)
	if t.tempDir != "" {
		_ = os.RemoveAll(t.tempDir) // The task's result stands, whatever is left.
	}
	switch {
	case o.SkippedBy != "":
		o.Status, o.Changed = event.Skipped, false
		o.Result = skipResult("skipped due to "+o.SkippedBy).Set("skipped_by", value.Text(o.SkippedBy))
	case err != nil:
		t.fail(err)
	}
	t.doubtGuess()
	if t.locals != nil {
		o.Result.Update(t.locals)
	}
	t.register()
	if ran && o.Status != event.Skipped && o.Status != event.Unreachable {
		if err := t.judge(); err != nil {
			t.fail(err)
			t.register()
		}
	}
	t.forgive()
}

// doubtGuess owns up when a why-run's task was skipped, or failed before any
// call, on the strength of a command's output that had to be made up.
func (t *turn) doubtGuess() {
	o := t.outcome
	if t.calls > 0 || !t.readGuess.Load() {
		return
	}
	if o.Blind = true; o.Status == event.Failed || o.Status == event.Skipped {
		t.detail = detail{began: t.detail.began, assumptions: []string{"it depends on what a command would have printed, so it cannot be predicted"}}
		o.Status, o.Result = event.Skipped, skipResult("cannot be predicted")
	}
}

// perform does what the task names, and reports whether it got that far.
func (t *turn) perform() (ran bool, err error) {
	if t.outcome.SkippedBy = t.member.skippedBy; t.outcome.SkippedBy != "" {
		return false, nil
	}
	if err := t.wait(); err != nil {
		return false, err
	}
	if condition, err := firstFalse(t.context(), t.task.When); err != nil || condition != nil {
		t.skipFor(condition)
		return false, err
	}
	if t.task.Fault != nil {
		return false, t.task.Fault
	}
	if err := t.nameAction(); err != nil {
		return false, err
	}
	if err := t.readKeywords(); err != nil {
		return false, err
	}
	seconds, err := t.timeLimit()
	if err != nil {
		return false, err
	}
	ctx := t.ctx
	if seconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, duration(seconds), timeoutError(seconds))
		defer cancel()
	}
	ran, err = t.dispatch(ctx)
	if late := errors.Is(context.Cause(ctx), timeoutError(seconds)) || t.detail.timedOut; late && (err != nil || t.outcome.failed()) {
		t.timeOut(timeoutError(seconds), err)
		return ran, nil
	}
	return ran, err
}

// nameAction completes a task whose module is named by a template.
func (t *turn) nameAction() error {
	if t.task.LateAction == nil {
		return nil
	}
	name, err := t.text(t.task.LateAction)
	if err != nil {
		return err
	}
	named, err := t.Compiler.Named(t.task, name)
	if err == nil {
		t.task = named
	}
	return err
}

func (t *turn) dispatch(ctx context.Context) (ran bool, err error) {
	args, argsErr := t.renderArguments()
	if t.guards, err = t.renderGuards(args); err != nil {
		return false, cmp.Or(argsErr, err)
	}
	t.announce()
	if argsErr != nil || !t.carriesGuards() {
		if err := t.passGuards(ctx); err != nil {
			return false, err
		}
	}
	switch {
	case argsErr != nil:
		return false, argsErr
	case t.task.Entry == nil: // The guards of a block.
		t.outcome.Result = &value.Map{}
		return false, nil
	case t.task.Kind == playbook.IncludeTasks || t.task.Kind == playbook.IncludeRole:
		return false, t.resolveInclude(args)
	case t.task.Kind == playbook.Meta:
		return false, t.resolveMeta(args.Text("verb"))
	}
	var result action.Result
	if t.task.Kind == playbook.CustomResource {
		result, err = t.runResource(ctx, args)
	} else {
		result, err = t.invoke(ctx, t.task.Entry, action.Call{Args: args, Forwarded: true}, 0)
	}
	// An action that made no call, or failed before one, has yet to hear its guards.
	if guardErr := t.passGuards(ctx); guardErr != nil {
		return false, guardErr
	}
	if err == nil {
		t.record(result)
	}
	// As in Ansible, failed_when cannot overrule a core action that gave up. Nor is a plugin's fault retried.
	_, fault := errors.AsType[*action.Fault](err)
	return err == nil || t.task.Entry.Plugin != "" && !fault, err
}

func (t *turn) carriesGuards() bool {
	entry := t.task.Entry
	return entry != nil && t.task.Kind == playbook.Ordinary && (entry.Action == nil || entry.CarriesGuards)
}

func (t *turn) resolveMeta(verb string) error {
	t.outcome.Result = value.NewMap(1).Set("msg", value.Text(verb))
	switch {
	case verb == "end_role" && t.task.Role == nil:
		return errors.New("end_role stands outside any role")
	case verb == "flush_handlers" && t.task.Handler:
		return errors.New("a handler cannot flush handlers")
	case verb == "reset_connection" && !t.job.frame.probing:
		conn, err := t.connection()
		if err == nil && conn.target.Kind != transport.Local { // Local hosts share one executor.
			t.World.Reset(conn.target)
		}
		return err
	}
	return nil
}

// wait pauses before a retry, and between the items of a loop.
func (t *turn) wait() error {
	var seconds float64
	var err error
	switch {
	case t.id.Attempt > 1:
		seconds, err = t.number(t.task.Delay, defaultDelay)
	case t.id.Item > 1:
		seconds, err = t.number(t.task.Loop.Pause, 0)
	}
	if err != nil || seconds <= 0 || t.job.frame.probing {
		return err
	}
	t.announce()
	return actions.Sleep(t.ctx, duration(seconds))
}

func duration(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(seconds, century) * float64(time.Second))
}

func (t *turn) readKeywords() error {
	check, checkErr := t.flag(t.task.CheckMode, t.Check)
	_, onceErr := t.flag(t.task.RunOnce, false)
	_, hiddenErr := t.flag(t.task.NoLog, false)
	var diffErr, delegateErr error
	t.diff, diffErr = t.flag(t.task.Diff, t.Diff)
	t.delegate, delegateErr = t.text(t.task.DelegateTo)
	switch predicting := t.WhyRun || t.job.frame.probing; {
	// A task that always runs, and is declared to change nothing, only observes.
	case t.WhyRun && !check && t.neverChanges():
	case predicting && (check == t.Check || !check):
		t.mode = executorv1.Mode_MODE_WHY_RUN
	case check:
		t.mode = executorv1.Mode_MODE_CHECK
	}
	t.connection = sync.OnceValues(t.renderConnection)
	return cmp.Or(checkErr, onceErr, hiddenErr, diffErr, delegateErr)
}

// renderArguments renders and checks the arguments, and registers the secrets among them.
func (t *turn) renderArguments() (*value.Map, error) {
	task := t.task
	if task.Entry == nil {
		return nil, nil
	}
	more, err := t.typed(task.MoreArgs, value.TypeMap, (*value.Map)(nil))
	if err != nil {
		return nil, err
	}
	args := value.NewMap(task.Args.Len() + task.Defaults.Len())
	own := task.Args
	if t.edits != nil {
		own = own.Clone().Update(&t.edits.args)
	}
	for _, layer := range []*value.Map{t.shellDefaults(), task.Defaults, more.(*value.Map), own} {
		if layer.Len() == 0 {
			continue
		}
		rendered, err := t.context().Resolve(layer)
		if err != nil {
			t.registerWhatRenders(layer)
			return nil, err
		}
		args.Update(rendered.(*value.Map))
	}
	for _, e := range task.NamedByTemplate {
		pair, err := t.context().Resolve(value.List{e.Key, e.Value})
		if err != nil {
			return nil, err
		} else if pair := pair.(value.List); len(pair) == 2 {
			args.Set(value.String(pair[0]), pair[1])
		}
	}
	if _, given := task.ArgNodes[task.Entry.Expression]; given {
		args.Set(task.Entry.Expression, actions.Expressions(task.Expressions))
	}
	playbook.RegisterSecrets(task.Entry.Schema, args, t.Secrets)
	checked, faults := task.Entry.Schema.Check(task.Action, args)
	if len(faults) > 0 {
		return nil, source.Errorf(task.ArgPos(faults[0]), "%s", faults[0].Message).WithHint(faults[0].Hint)
	}
	if task.Kind != playbook.Ordinary {
		return checked, nil
	}
	return args, nil // Defaults are for the module to fill in; they need not travel.
}

// shellDefaults names the shell that a variable or ansible.cfg has chosen.
func (t *turn) shellDefaults() *value.Map {
	if t.task.Entry.Name != "shell" {
		return nil
	}
	shell, set := t.scope.Lookup("ansible_shell_executable")
	if !set {
		shell = value.Text(t.Compiler.Behaviour.Shell)
	}
	if !value.Truthy(shell) {
		return nil
	}
	return value.NewMap(1).Set("executable", shell)
}

// registerWhatRenders finds the secret arguments of a task that fails on another one.
func (t *turn) registerWhatRenders(args *value.Map) {
	t.task.Entry.Schema.EachSecret(args, func(v value.Value) {
		if rendered, err := t.context().Resolve(v); err == nil {
			value.EachScalar(rendered, t.Secrets.Add)
		}
	})
}

func skipResult(reason string) *value.Map {
	return value.NewMap(4).Set("changed", value.Bool(false)).Set("skipped", value.Bool(true)).Set("skip_reason", value.Text(reason))
}

func (t *turn) skipFor(condition *jinja.Expr) {
	if condition != nil {
		t.outcome.Status = event.Skipped
		t.outcome.Result = skipResult("Conditional result was False").Set("false_condition", value.Text(condition.Source()))
	}
}

// record makes an action's result the turn's outcome.
func (t *turn) record(result action.Result) {
	o := t.outcome
	o.Result = result.Values.Clone()
	if result.Message != "" {
		o.Result.Set("msg", value.Text(result.Message))
	}
	addLines(o.Result)
	if o.Set = result.Facts; o.Facts.Len()+o.Set.Len() > 0 {
		o.Result.Set("ansible_facts", t.Compiler.Rule.Combine(o.Facts, o.Set))
	}
	if result.Skipped && !result.Failed {
		o.Status = event.Skipped
		o.Result.Set("changed", value.Bool(false)).Set("failed", value.Bool(false)).Set("skipped", value.Bool(true))
		return
	}
	o.setVerdict(result.Changed, result.Failed)
}

func (o *Outcome) setVerdict(changed, failed bool) {
	o.Changed, o.Status = changed, event.OK
	if failed {
		o.Status = event.Failed
	} else if changed {
		o.Status = event.Changed
	}
	o.Result.Set("changed", value.Bool(changed)).Set("failed", value.Bool(failed))
}

// fail makes err the turn's outcome. What the task had already changed stays on record.
func (t *turn) fail(err error) {
	o := t.outcome
	o.Again, o.Notify = false, nil
	if errors.Is(err, context.Canceled) {
		err = errors.New("the task was cancelled")
	}
	o.Result = o.Result.Clone().Set("msg", value.Text(err.Error()))
	o.Result.Delete("skipped")
	o.setVerdict(o.Changed || t.detail.changed, true)
	if isUnreachable(err) {
		o.Status = event.Unreachable
		o.Result.Set("unreachable", value.Bool(true)).Delete("failed")
	} else if _, placed := errors.AsType[*source.Error](err); placed {
		t.detail.fault = err
	}
}

// timeoutError is a task's limit, in seconds.
type timeoutError float64

func (e timeoutError) Error() string {
	return fmt.Sprintf("Task failed: Timed out after %g second(s).", float64(e))
}

func (t *turn) timeOut(limit timeoutError, cause error) {
	said := t.outcome.Result.Text("msg")
	if cause != nil {
		said = cause.Error()
	}
	// Only a plugin or a guard can add to the bare fact.
	fromPlugin := t.task.Entry != nil && t.task.Entry.Plugin != "" && said != limit.Error()
	var err error = limit
	if said != "" && (fromPlugin || len(t.task.Guards) > 0) {
		err = fmt.Errorf("%w %s", limit, said)
	}
	t.fail(err)
	t.outcome.Result.Set("timedout", value.NewMap(1).Set("period", value.Float(limit)))
}

// forgive applies ignore_errors and ignore_unreachable. An interrupt is never ignored.
func (t *turn) forgive() {
	o, keyword := t.outcome, t.task.IgnoreErrors
	if o.Status == event.Unreachable {
		keyword = t.task.IgnoreUnreachable
	}
	if o.failed() && t.ctx.Err() == nil {
		var err error
		if o.Ignored, err = t.flag(keyword, false); err != nil {
			t.say(event.Warning, "%s", err)
		}
	}
}
