package task

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// errGuarded ends an action whose first call was skipped by the task's guards.
var errGuarded = errors.New("skipped by a guard")

// notes is what an attempt has found so far.
type notes struct {
	began time.Time
	noLog bool

	// mu guards what follows while an action runs: a plugin may make calls from several goroutines.
	mu      sync.Mutex
	outcome *Outcome
	changed bool
	// timedOut is set when a node has ended a call for the task's time limit.
	timedOut bool
	// refused is set when a failure is muster's own verdict, which failed_when and retries leave alone.
	refused bool
	details details
}

// details is what an attempt has to say beyond its outcome. It is shown, never stored.
type details struct {
	retriesLeft                    int
	warnings, changes, assumptions []string
	diffs                          []*executorv1.Diff
	guards                         []*executorv1.GuardReport
	// fault is a failure that has a place in the source.
	fault error
	// wholeCommand replaces the words of a command that has split a secret.
	wholeCommand string
	// stepFailure is the result of the step that failed a custom resource.
	stepFailure *value.Map
}

// verdictNames are a result's own fields. A module's return value must not pass for one.
var verdictNames = []string{"changed", "failed", "skipped", "unreachable", "ansible_facts"}

// absorb keeps for the task what a call reported, and returns what the caller sees.
func (n *notes) absorb(result *executorv1.Result, task *playbook.Task, secrets *mask.Set) (action.Result, error) {
	for _, secret := range result.GetSecrets() {
		secrets.Add(string(secret))
	}
	for _, diff := range result.GetUnshownDiffs() {
		secrets.NoteReplaced(diff.GetBeforeHeader(), string(diff.GetBefore()), string(diff.GetAfter()))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	o, d := n.outcome, &n.details
	n.changed = n.changed || result.GetChanged()
	n.timedOut = n.timedOut || result.GetTimedOut()
	n.refused = n.refused || result.GetRefused()
	d.warnings = append(d.warnings, result.GetWarnings()...)
	d.changes = append(d.changes, result.GetChanges()...)
	d.diffs = append(d.diffs, result.GetDiffs()...)
	d.guards = append(d.guards, result.GetGuards()...)
	for _, missing := range slices.Compact(result.GetAssumptions()) {
		d.assumptions = append(d.assumptions, "assuming that an earlier task would have made "+missing)
	}
	o.Unpredictable = o.Unpredictable || result.GetUnpredictable()
	for _, path := range result.GetPaths() {
		o.Paths = append(o.Paths, string(path))
	}
	if result.GetSkippedBy() != "" && task.Guards != nil {
		o.SkippedBy = result.GetSkippedBy()
		return action.Result{}, errGuarded
	}

	returned := result.GetData()
	if returned == nil {
		returned = result.GetDisplay()
	}
	values := value.MapFromProto(returned)
	for _, name := range verdictNames {
		values.Delete(name)
	}
	if result.GetData() != nil {
		addRemarks(values, result)
	}
	if result.GetFacts() != nil {
		facts := value.MapFromProto(result.GetFacts())
		o.Facts = o.Facts.Clone().Update(facts)
		values.Set("ansible_facts", facts)
	}
	return action.Result{
		Changed: result.GetChanged(), Failed: result.GetFailed(), Skipped: result.GetSkipped(),
		Message: values.Text("msg"), Values: values,
	}, nil
}

// addRemarks lets a play read a call's warnings, and its diffs unless the module has given them a shape of its own.
func addRemarks(values *value.Map, result *executorv1.Result) {
	if warnings := result.GetWarnings(); len(warnings) > 0 {
		values.Set("warnings", value.Texts(warnings))
	}
	var diffs value.List
	for _, d := range result.GetDiffs() {
		diffs = append(diffs, module.DiffOf(d).Value())
	}
	switch {
	case values.Has("diff"):
	case len(diffs) == 1:
		values.Set("diff", diffs[0])
	case len(diffs) > 1:
		values.Set("diff", diffs)
	}
}

// record makes the result of a module or an action the outcome.
func (n *notes) record(result action.Result, rule vars.Rule) {
	o := n.outcome
	o.Result = result.Values.Clone()
	if result.Message != "" {
		o.Result.Set("msg", value.Text(result.Message))
	}
	addLines(o.Result)
	o.Set = result.Facts
	if o.Facts.Len()+o.Set.Len() > 0 {
		o.Result.Set("ansible_facts", rule.Combine(o.Facts, o.Set))
	}
	if result.Skipped && !result.Failed {
		o.setVerdict(false, false)
		o.Status = event.Skipped
		o.Result.Set("skipped", value.Bool(true))
		return
	}
	o.setVerdict(result.Changed, result.Failed)
}

func (n *notes) skipFor(condition *jinja.Expr) {
	n.outcome.skip("Conditional result was False")
	n.outcome.Result.Set("false_condition", condition.AsWritten())
}

// fail makes err the outcome. What the task had already changed stays on record.
func (n *notes) fail(err error) {
	o := n.outcome
	o.Again = false
	o.Notify = nil
	if errors.Is(err, context.Canceled) {
		err = errors.New("the task was cancelled")
	}
	o.Result = o.Result.Clone().Set("msg", value.Text(err.Error()))
	o.Result.Delete("skipped")
	o.setVerdict(o.Changed || n.changed, true)
	if jinja.IsUnknowable(err) {
		o.Premature = true
		n.refused = true
	}
	if isUnreachable(err) {
		o.Status = event.Unreachable
		o.Result.Set("unreachable", value.Bool(true))
		o.Result.Delete("failed")
		return
	}
	if _, placed := errors.AsType[*source.Error](err); placed {
		n.details.fault = err
	}
}

// verbatim is an error whose message playbooks compare whole, so the fault with its place is only shown beside it.
type verbatim struct {
	message string
	placed  *source.Error
}

func (v verbatim) Error() string { return v.message }
func (v verbatim) Unwrap() error { return v.placed }

func isUnreachable(err error) bool {
	_, down := errors.AsType[*transport.UnreachableError](err)
	return down
}

// addLines derives stdout_lines and stderr_lines, which need not travel.
func addLines(result *value.Map) {
	for _, name := range []string{"stdout", "stderr"} {
		if v, _ := result.Get(name); v != nil && v.Kind() == value.KindText {
			lines := python.SplitLines(value.String(v), false)
			result.Set(name+"_lines", value.Texts(lines))
		}
	}
}
