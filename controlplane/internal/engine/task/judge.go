package task

import (
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// judge registers a result, and applies the keywords that say what it means. It reaches no node.
type judge struct {
	render   *Renderer
	decision *decision
	notes    *notes
	store    *vars.Store
	// attempt counts from 1.
	attempt int
}

// context is the one in which a task's result is judged.
func (j judge) context() *jinja.Context {
	o := j.notes.outcome
	known := value.NewMap(2).Update(o.Set).Update(o.Registered)
	known.Set("_task", value.NewMap(1).Set("result", o.Result))
	if o.Facts.Len() == 0 {
		return j.render.With(known)
	}
	store := j.store.Overlay()
	store.AddFacts(o.Facts)
	scope := j.render.site.Walk.Scope(store, j.render.locals)
	return j.render.contextIn(scope.Under(known))
}

// allHold evaluates conditions on the result.
func (j judge) allHold(conditions []*jinja.Expr) (bool, error) {
	unmet, err := firstFalse(j.context(), conditions)
	return unmet == nil, err
}

// register names the result, or the values that projections take from it.
func (j judge) register() {
	o := j.notes.outcome
	task := j.decision.task
	if task.Register != "" {
		o.Registered = value.NewMap(1).Set(task.Register, o.Result)
	}
	j.registerSecretResults()
	if task.Projections == nil {
		return
	}
	o.Registered = &value.Map{}
	for _, projection := range task.Projections {
		v, err := j.context().Eval(projection.Expr)
		switch {
		case err == nil:
			o.Registered.Set(projection.Name, v)
		case o.Status == event.Skipped || o.Unpredictable:
		case strings.Contains(projection.Expr.Source(), "register_secret"):
			j.failAndClearResult(err)
		case !o.Failed():
			j.notes.fail(err)
		}
	}
}

// registerSecretResults covers what no executor did: the results of actions.
func (j judge) registerSecretResults() {
	o := j.notes.outcome
	for _, path := range j.decision.task.SecretResults {
		found, ok := value.Dig(o.Result, path)
		if ok {
			value.EachScalar(found, j.render.env.Secrets.Add)
			continue
		}
		if o.Status != event.Skipped && j.decision.mode == executorv1.Mode_MODE_UNSPECIFIED {
			present := strings.Join(o.Result.Names(), ", ")
			j.failAndClearResult(errors.New("secret_results names " + path + ", which the result lacks; it has " +
				present))
			return
		}
	}
}

// harmlessNames are the parts of a result that cannot hold a secret which a task has made.
var harmlessNames = []string{"msg", "rc", "changed", "failed", "unreachable", "timedout", "censored"}

// failAndClearResult fails a task whose secret could not be registered, and empties the
// result, in which that secret may still be.
func (j judge) failAndClearResult(err error) {
	o := j.notes.outcome
	for _, name := range o.Result.Names() {
		if !slices.Contains(harmlessNames, name) && !j.render.locals.Has(name) {
			o.Result.Delete(name)
			o.Result.Set("censored", value.Text("the result may hold a secret that could not be registered"))
		}
	}
	j.notes.refused = true
	if !o.Failed() {
		j.notes.fail(err)
	}
}

// conclude applies changed_when, failed_when and until, and then notifies.
func (j judge) conclude() error {
	r := j.render
	o := j.notes.outcome
	task := j.decision.task
	if o.Failed() && (r.ctx.Err() != nil || j.notes.refused) { // No verdict of a module's, to overrule or to retry.
		return nil
	}
	if o.Unpredictable { // A command that did not run has no output to judge.
		o.setVerdict(o.Changed && !task.NeverChanges(), o.Failed())
	} else if err := j.judgeResult(); err != nil {
		return err
	}
	if task.Projections != nil {
		j.register()
	}
	delegated, err := r.Flag(task.DelegateFacts, false)
	if err != nil {
		return err
	}
	if delegated {
		o.FactsHost = j.decision.delegate
	}
	if refused := vars.ConnectionFacts(o.Facts); refused != nil {
		r.env.Say(event.Warning, "%s reported facts that would change how it is reached, which are ignored: %s",
			r.site.Host, strings.Join(refused, ", "))
	}
	if task.Loop != nil && task.Loop.BreakWhen != nil {
		o.Last, err = j.allHold(task.Loop.BreakWhen)
		if err != nil {
			return err
		}
	}
	if o.Status == event.Changed && !o.Again {
		o.Notify, err = j.notifications(task.Notify)
	}
	return err
}

func (j judge) judgeResult() error {
	o := j.notes.outcome
	task := j.decision.task
	retrying := task.Until != nil || task.Retries != nil
	if retrying {
		o.Result.Set("attempts", value.Int(j.attempt))
	}
	if task.ChangedWhen != nil {
		changed, err := j.allHold(task.ChangedWhen)
		if err != nil {
			o.Result.Set("changed_when_result", value.Text(err.Error()))
			return err
		}
		o.setVerdict(changed, o.Failed())
	}
	if task.FailedWhen != nil && !o.Result.Has("timedout") {
		failed, err := j.allHold(task.FailedWhen)
		if err != nil {
			o.Result.Set("failed_when_result", value.Text(err.Error()))
			return err
		}
		o.setVerdict(o.Changed, failed)
		o.Result.Set("failed_when_result", value.Bool(failed))
	}
	// As in Ansible, a try that has timed out is the last. One that async has bounded has only failed.
	timedOut := o.Result.Has("timedout") && task.Async == nil
	if !retrying || timedOut || j.render.site.Probing {
		return nil
	}
	return j.judgeRetry()
}

func (j judge) judgeRetry() error {
	o := j.notes.outcome
	task := j.decision.task
	retries, err := j.render.Number(task.Retries, defaultRetries)
	if err != nil {
		return err
	}
	done := !o.Failed()
	if task.Until != nil {
		done, err = j.allHold(task.Until)
		if err != nil {
			return err
		}
	}
	left := int(retries) - j.attempt + 1
	j.notes.details.retriesLeft = left
	switch {
	case done || retries < 1:
	case left > 0:
		o.Again = true
		o.setVerdict(o.Changed, o.Failed())
	default:
		// As in Ansible, failed_when has the last word on the host, and the result says failed all the same.
		o.setVerdict(o.Changed, o.Failed() || !o.Result.Has("failed_when_result"))
		o.Result.Set("failed", value.Bool(true))
		o.Result.Set("attempts", value.Int(retries))
	}
	return nil
}

// notifications renders `notify`, and checks that something answers each entry.
func (j judge) notifications(entries []playbook.Notification) (all []Notified, err error) {
	env := j.render.env
	walk := j.render.site.Walk
	for _, entry := range entries {
		names, err := j.render.Resolve(&entry.Handler)
		if err != nil {
			return nil, err
		}
		if value.IsNull(names) && entry.Outer != nil {
			return j.notifications(entry.Outer)
		}
		first := len(all)
		value.EachScalar(names, func(name string) { all = append(all, Notified{name, entry.Timing}) })
		for _, notified := range all[first:] {
			if walk.HasHandler(notified.Name) {
				continue
			}
			missing := source.Errorf(entry.Handler.Pos, "The requested handler '%s' was not found", notified.Name)
			missing = missing.WithHint(suggest.Hint(notified.Name, walk.HandlerNames()))
			if !env.Behaviour.AllowMissingHandlers {
				return nil, missing
			}
			env.Say(event.Warning, "%s", missing)
		}
	}
	return all, nil
}

// applyIgnoreErrors applies ignore_errors and ignore_unreachable. An interrupt is never ignored.
func (j judge) applyIgnoreErrors() {
	o := j.notes.outcome
	task := j.decision.task
	if !o.Failed() || o.Premature || j.render.ctx.Err() != nil {
		return
	}
	keyword := task.IgnoreErrors
	if o.Status == event.Unreachable {
		keyword = task.IgnoreUnreachable
	}
	ignored, err := j.render.Flag(keyword, false)
	if err != nil {
		j.render.env.Say(event.Warning, "%s", err)
	}
	o.Ignored = ignored
}
