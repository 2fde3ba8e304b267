package engine

import (
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

const (
	defaultRetries = 3
	defaultDelay   = 5
)

// addLines derives stdout_lines and stderr_lines, which need not travel.
func addLines(result *value.Map) {
	for _, name := range []string{"stdout", "stderr"} {
		if v, _ := result.Get(name); v != nil && v.Kind() == value.KindText {
			result.Set(name+"_lines", splitLines(value.String(v)))
		}
	}
}

// splitLines breaks lines where Python does.
func splitLines(text string) value.List {
	lines := value.List{}
	for text != "" {
		end := strings.IndexAny(text, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(lines, value.Text(text))
		}
		lines, text = append(lines, value.Text(text[:end])), text[end:]
		for _, ending := range []string{"\r\n", "\u0085", "\u2028", "\u2029", text[:1]} {
			if rest, ok := strings.CutPrefix(text, ending); ok {
				text = rest
				break
			}
		}
	}
	return lines
}

// afterwards is the context in which a task's result is judged.
func (t *turn) afterwards() *jinja.Context {
	o := t.outcome
	known := value.NewMap(2).Update(o.Set).Update(o.Registered).Set("_task", value.NewMap(1).Set("result", o.Result))
	if o.Facts.Len() == 0 {
		return t.with(known)
	}
	store := t.store.Overlay()
	store.AddFacts(o.Facts)
	return t.contextIn(t.scopeOf(t.member.host, store).Under(known))
}

// register names the result, or the values that projections take from it.
func (t *turn) register() {
	o, task := t.outcome, t.task
	if task.Register != "" {
		o.Registered = value.NewMap(1).Set(task.Register, o.Result)
	}
	t.registerSecretResults()
	if task.Projections == nil {
		return
	}
	o.Registered = &value.Map{}
	for _, projection := range task.Projections {
		v, err := t.afterwards().Eval(projection.Expr)
		switch {
		case err == nil:
			o.Registered.Set(projection.Name, v)
		case o.Status == event.Skipped || o.Blind:
		default:
			if strings.Contains(projection.Expr.Source(), "register_secret") {
				t.withhold(err)
			} else if !o.failed() {
				t.fail(err)
			}
		}
	}
}

// registerLoop is register for a whole loop. A projection that has no meaning
// for the summary gives the list of its values for the items.
func (t *turn) registerLoop(items ending) {
	o := t.outcome
	o.Registered = &value.Map{}
	if t.task.Register != "" {
		o.Registered.Set(t.task.Register, o.Result)
	}
	for _, projection := range t.task.Projections {
		v, err := t.afterwards().Eval(projection.Expr)
		if err != nil {
			each := value.List{}
			for _, item := range items {
				if v, ok := item.Registered.Get(projection.Name); ok {
					each = append(each, v)
				}
			}
			v = each
		}
		o.Registered.Set(projection.Name, v)
	}
}

// registerSecretResults covers what no executor did: the results of actions.
func (t *turn) registerSecretResults() {
	o := t.outcome
	for _, path := range t.task.SecretResults {
		if found, ok := value.Dig(o.Result, path); ok {
			value.EachScalar(found, t.Secrets.Add)
		} else if o.Status != event.Skipped && t.mode == executorv1.Mode_MODE_UNSPECIFIED {
			t.withhold(errors.New("secret_results names " + path + ", which the result lacks; it has " + strings.Join(o.Result.Names(), ", ")))
			return
		}
	}
}

// withhold fails a task whose secret could not be registered, and empties the
// result, in which that secret may still be.
func (t *turn) withhold(err error) {
	o := t.outcome
	for _, name := range o.Result.Names() {
		if !slices.Contains([]string{"msg", "rc", "changed", "failed", "unreachable", "timedout", "censored"}, name) && !t.locals.Has(name) {
			o.Result.Delete(name)
			o.Result.Set("censored", value.Text("the result may hold a secret that could not be registered"))
		}
	}
	if t.detail.refused = true; !o.failed() {
		t.fail(err)
	}
}

func (t *turn) neverChanges() bool {
	return slices.ContainsFunc(t.task.ChangedWhen, func(e *jinja.Expr) bool { return strings.EqualFold(e.Source(), "false") })
}

// judge applies changed_when, failed_when and until, and then notifies.
func (t *turn) judge() error {
	o, task := t.outcome, t.task
	if o.failed() && (t.ctx.Err() != nil || t.detail.refused) { // No verdict of a module's, to overrule or to retry.
		return nil
	}
	if o.Blind { // A command that did not run has no output to judge.
		o.setVerdict(o.Changed && !t.neverChanges(), o.failed())
	} else if err := t.judgeResult(); err != nil {
		return err
	}
	if task.Projections != nil {
		t.register()
	}
	if delegated, err := t.flag(task.DelegateFacts, false); err != nil {
		return err
	} else if delegated {
		o.FactsHost = t.delegate
	}
	if refused := vars.Steering(o.Facts); refused != nil {
		t.say(event.Warning, "%s reported facts that would change how it is reached, which are ignored: %s", t.member.name, strings.Join(refused, ", "))
	}
	if task.Loop != nil && task.Loop.BreakWhen != nil {
		condition, err := firstFalse(t.afterwards(), task.Loop.BreakWhen)
		if o.Last = condition == nil; err != nil {
			return err
		}
	}
	var err error
	if o.Status == event.Changed && !o.Again {
		o.Notify, err = t.notifications()
	}
	return err
}

func (t *turn) judgeResult() error {
	o, task := t.outcome, t.task
	retrying := task.Until != nil || task.Retries != nil
	if retrying {
		o.Result.Set("attempts", value.Int(t.id.Attempt))
	}
	if task.ChangedWhen != nil {
		condition, err := firstFalse(t.afterwards(), task.ChangedWhen)
		if err != nil {
			return err
		}
		o.setVerdict(condition == nil, o.failed())
	}
	if task.FailedWhen != nil && !o.Result.Has("timedout") {
		condition, err := firstFalse(t.afterwards(), task.FailedWhen)
		if err != nil {
			return err
		}
		o.setVerdict(o.Changed, condition == nil)
		o.Result.Set("failed_when_result", value.Bool(condition == nil))
	}
	if !retrying || t.job.frame.probing {
		return nil
	}
	return t.judgeRetry()
}

func (t *turn) judgeRetry() error {
	o := t.outcome
	retries, err := t.number(t.task.Retries, defaultRetries)
	if err != nil {
		return err
	}
	done := !o.failed()
	if t.task.Until != nil {
		condition, err := firstFalse(t.afterwards(), t.task.Until)
		if done = condition == nil; err != nil {
			return err
		}
	}
	switch t.detail.retriesLeft = int(retries) - t.id.Attempt + 1; {
	case done || retries < 1:
	case t.detail.retriesLeft > 0:
		o.Again = true
		o.setVerdict(o.Changed, o.failed())
	default:
		o.setVerdict(o.Changed, true)
		o.Result.Set("attempts", value.Int(retries))
	}
	return nil
}

// usesResult reports whether the play reads the task's return values.
func usesResult(task *playbook.Task) bool {
	readsTask := func(e *jinja.Expr) bool { return strings.Contains(e.Source(), "_task") }
	return task.Register != "" || task.Projections != nil ||
		slices.ContainsFunc(slices.Concat(task.ChangedWhen, task.FailedWhen, task.Until), readsTask)
}
