package task

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// Input is what an attempt starts from, besides its site.
type Input struct {
	ID ID
	// Store is the host's, or an overlay that holds what earlier items and attempts learnt.
	Store *vars.Store
	// Locals are the loop's variables.
	Locals *value.Map
	// Slot is set for an item of a loop that may be sent ahead.
	Slot *calls.Slot
	// AddedHosts are those of the loop's earlier items.
	AddedHosts []actions.AddedHost
	// Edits is set when the debugger has the task redone.
	Edits *Edits
	// TimeLeft is the same for all items and tries of the task on the host.
	TimeLeft *TimeLeft
	// Loop is what the loop of an item has resolved to.
	Loop  *Outcome
	Ahead Ahead
}

// Attempt is one evaluation of a task, for one host and item.
type Attempt struct {
	ctx   context.Context
	env   *Env
	site  *Site
	input Input

	render   *Renderer
	sequence *calls.Sequence
	decision decision
	notes    *notes
	// unsupported is set once the task has needed a connection that muster lacks.
	unsupported atomic.Pointer[source.Error]
}

// NewAttempt prepares an attempt. The walk then has it run, resolve a loop or summarise one, and report.
func NewAttempt(ctx context.Context, env *Env, site *Site, input Input) *Attempt {
	return newAttempt(ctx, env, site, input, env.Calls.Begin(input.ID.String()))
}

func newAttempt(ctx context.Context, env *Env, site *Site, input Input, sequence *calls.Sequence) *Attempt {
	render := NewRenderer(ctx, env, site, input.Store, input.Locals)
	render.slot = input.Slot
	if input.Edits != nil {
		render.scope = render.scope.Under(&input.Edits.variables)
	}
	return &Attempt{
		ctx: ctx, env: env, site: site, input: input,
		render:   render,
		sequence: sequence,
		decision: decision{task: site.Task},
		notes:    &notes{outcome: &Outcome{}, began: time.Now(), noLog: render.Hidden()},
	}
}

// Input returns what the attempt has started from.
func (a *Attempt) Input() Input { return a.input }

// Broken returns what must stop the run: a write to the journal that failed, or a connection that muster lacks.
// The attempt's outcome is then void.
func (a *Attempt) Broken() error {
	if err := a.unsupported.Load(); err != nil {
		return err
	}
	return a.sequence.Broken()
}

// Finish follows the journaling of the outcome.
func (a *Attempt) Finish() { a.sequence.Finish() }

// Run evaluates the task once, from its conditions to its notifications.
func (a *Attempt) Run() *Outcome {
	o := a.notes.outcome
	ran, err := a.perform()
	ran, err = a.collectRest(ran, err)
	a.input.Slot.Leave(a.sequence.Count() > 0)
	switch {
	case o.SkippedBy != "":
		o.Changed = false
		o.skip("skipped due to " + o.SkippedBy)
		o.Result.Set("skipped_by", value.Text(o.SkippedBy))
	case err != nil:
		a.notes.fail(err)
	}
	a.keepFiles()
	a.markUnpredictable()
	if a.input.Locals != nil {
		o.Result.Update(a.input.Locals)
	}

	j := a.judge()
	j.register()
	if ran && o.Status != event.Skipped && o.Status != event.Unreachable {
		if err := j.conclude(); err != nil {
			a.notes.fail(err)
			j.register()
		}
	}
	j.applyIgnoreErrors()
	a.markTouched()
	return o
}

// Refuse makes a failure of err, and evaluates nothing.
func (a *Attempt) Refuse(err error) *Outcome {
	a.notes.fail(err)
	return a.notes.outcome
}

// Adopt takes the outcome of a task that has run in an earlier run, and evaluates nothing.
func (a *Attempt) Adopt(earlier *Outcome) *Outcome {
	o := a.notes.outcome
	*o = *earlier
	a.site.Walk.Announce()
	a.env.Say(event.Notice,
		"this task runs once, and has done so before this retry; its result stands, and only a new rollout runs it again")
	if a.input.ID.Item == 0 { // The summary of a loop is made of its items, so those stay as they were.
		o.Status = event.OK
		o.Changed = false
		o.Result = &value.Map{}
	}
	return o
}

// markTouched counts a failure as a change, since the task may have got half way. One that the playbook
// expects, of a task that it says never changes anything, is only an answer.
func (a *Attempt) markTouched() {
	o := a.notes.outcome
	task := a.decision.task
	o.Called = a.sequence.Sent()
	o.Delegate = a.decision.delegate
	if !task.IsResource() || a.decision.mode != executorv1.Mode_MODE_UNSPECIFIED {
		return
	}
	answer := task.NeverChanges() && (o.Ignored || o.Again)
	o.Touched = o.Changed || o.Failed() && o.Called && !answer
}

func (a *Attempt) judge() judge {
	return judge{
		render:   a.render,
		decision: &a.decision,
		notes:    a.notes,
		store:    a.input.Store,
		attempt:  a.input.ID.Attempt,
	}
}

// perform decides and calls. It reports whether there is a result to judge.
func (a *Attempt) perform() (ran bool, err error) {
	o := a.notes.outcome
	o.SkippedBy = a.site.SkippedBy
	if o.SkippedBy != "" {
		a.render.registerUnused()
		return false, nil
	}
	d := decider{
		render:   a.render,
		id:       a.input.ID,
		edits:    a.input.Edits,
		timeLeft: a.input.TimeLeft,
		decision: &a.decision,
	}
	// A task that has made a call has been decided, whatever its conditions would say now.
	earlier, resumed := a.sequence.Interrupted()
	if !resumed {
		unmet, err := d.checkConditions()
		if unmet != nil {
			a.notes.skipFor(unmet)
			a.explainSkippedMeta()
		}
		if unmet != nil || err != nil {
			a.render.registerUnused()
			return false, err
		}
	}
	if err := d.readKeywords(); err != nil {
		a.render.registerUnused()
		return false, err
	}
	if resumed {
		a.decision.delegate = earlier.Delegate
		d.rereadConditions()
	}

	c := newCaller(a)
	defer c.removeTempDir()
	limit, ofRun, err := c.readTimeLimit()
	switch {
	case err != nil:
		return false, err
	case ofRun:
		return a.dispatchInTimeLeft(d, c)
	}
	ran, err = a.dispatchWithin(seconds(limit), timeoutError(limit), d, c)
	if c.polled != nil && o.SkippedBy == "" {
		c.polled.describe(o.Result, limit)
	}
	return ran, err
}

// dispatchWithin fails the task after so long, unless that is 0.
func (a *Attempt) dispatchWithin(left time.Duration, limit timeoutError, d decider, c *caller) (ran bool, err error) {
	ctx := a.ctx
	if left > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, left, limit)
		defer cancel()
	}
	ran, err = a.dispatch(ctx, d, c)
	late := a.notes.timedOut || errors.Is(context.Cause(ctx), limit)
	if late && (err != nil || a.notes.outcome.Failed()) {
		a.timeOut(limit, err)
		return ran, nil
	}
	return ran, err
}

func (a *Attempt) dispatch(ctx context.Context, d decider, c *caller) (ran bool, err error) {
	task := a.decision.task
	args, argsErr := d.renderArguments()
	c.guards, err = d.renderGuards(args)
	if err != nil && argsErr != nil {
		return false, argsErr
	}
	if err != nil {
		return false, err
	}
	a.site.Walk.Announce()
	if argsErr != nil || !carriesGuards(task) {
		if err := c.passGuards(ctx); err != nil {
			return false, err
		}
	}
	switch {
	case isArgumentFault(argsErr) && task.Entry.Module != "" && task.FailedWhen != nil:
		// In Ansible this is the module's own failure, for failed_when to judge. It must not pass unseen.
		a.notes.details.warnings = append(a.notes.details.warnings, "the module did not run: "+argsErr.Error())
		return true, argsErr
	case argsErr != nil:
		return false, argsErr
	case task.Entry == nil: // The guards of a block.
		a.notes.outcome.Result = &value.Map{}
		return false, nil
	case task.IsInclude():
		return false, a.resolveInclude(args)
	case task.Kind == playbook.Meta:
		return false, a.resolveMeta(c, args.Text("verb"))
	}
	return c.run(ctx, args)
}

// collectRest accounts for the calls that an earlier process made, and that this attempt did not get to.
func (a *Attempt) collectRest(ran bool, err error) (bool, error) {
	results, restErr := a.sequence.CollectRest(a.ctx)
	if restErr != nil {
		return false, restErr
	}
	task := a.decision.task
	o := a.notes.outcome
	// The call is all that the task does, so its result stands, though the task could not be rendered again.
	if len(results) == 1 && a.sequence.Count() == 0 && EndsWithItsCall(task) {
		o.SkippedBy = ""
		result, err := a.notes.absorb(results[0], task, a.env.Secrets)
		if err == nil {
			a.notes.record(result, a.env.Rule)
		}
		return err == nil, err
	}
	for _, result := range results {
		a.notes.changed = a.notes.changed || result.GetChanged()
	}
	if len(results) > 0 && err == nil && a.notes.changed && o.Status == event.OK {
		o.setVerdict(true, false)
	}
	return ran, err
}

// keepFiles fails a task whose files would be lost, before a later task relies on them.
func (a *Attempt) keepFiles() {
	if !a.render.mayHaveWritten.Load() {
		return
	}
	if err := a.env.Project.KeepFiles(); err != nil && !a.notes.outcome.Failed() {
		a.notes.refused = true
		a.notes.fail(err)
	}
}

// markUnpredictable corrects a why-run's task that was skipped, or failed before any
// call, because a why-run has no real output for an earlier command.
func (a *Attempt) markUnpredictable() {
	if !a.render.readGuess.Load() || a.sequence.Count() > 0 {
		return
	}
	o := a.notes.outcome
	o.Unpredictable = true
	if o.Status == event.Failed || o.Status == event.Skipped {
		a.notes.details = details{
			assumptions: []string{"it depends on what a command would have printed, so it cannot be predicted"},
		}
		o.skip("cannot be predicted")
	}
}

// timeoutError is a task's limit, in seconds.
type timeoutError float64

func (e timeoutError) Error() string {
	return fmt.Sprintf("Task failed: Timed out after %g second(s).", float64(e))
}

func (a *Attempt) timeOut(limit timeoutError, cause error) {
	task := a.decision.task
	o := a.notes.outcome
	said := o.Result.Text("msg")
	if cause != nil {
		said = cause.Error()
	}
	// Only a plugin or a guard can add to the bare fact.
	fromPlugin := task.Entry != nil && task.Entry.Plugin != "" && said != limit.Error()
	var err error = limit
	if said != "" && (fromPlugin || len(task.Guards) > 0) {
		err = fmt.Errorf("%w %s", limit, said)
	}
	a.notes.fail(err)
	o.Result.Set("timedout", value.NewMap(1).Set("period", value.Float(limit)))
}

func seconds(count float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(count, century) * float64(time.Second))
}
