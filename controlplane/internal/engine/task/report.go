package task

import (
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

const censored = "the output has been hidden due to the fact that 'no_log: true' was specified for this result"

// reporter turns an attempt's outcome into masked events.
type reporter struct {
	env      *Env
	site     *Site
	render   *Renderer
	decision *decision
	notes    *notes
}

// Report shows the attempt's outcome.
func (a *Attempt) Report(part event.Part) {
	reporter{env: a.env, site: a.site, render: a.render, decision: &a.decision, notes: a.notes}.report(part)
}

func (r reporter) report(part event.Part) {
	o := r.notes.outcome
	task := r.decision.task
	secrets := r.env.Secrets
	shown := r.site.Walk.Announce()
	if r.site.Probing || r.site.Early && o.Failed() {
		return
	}
	for _, warning := range r.notes.details.warnings {
		r.env.Say(event.Warning, "%s: %s", task.Pos, warning)
	}
	host := secrets.Host(r.site.Host)
	switch {
	case r.site.Silent && !o.Failed() && r.env.Options.Verbosity == 0:
		return
	case task.IsInclude() && o.Status == event.OK:
		return
	case o.Again:
		r.env.Sink.Emit(event.Retry{Task: shown, Host: host, Left: r.notes.details.retriesLeft})
		return
	}
	result := &event.Result{
		Task:      shown,
		Part:      part,
		Host:      host,
		Status:    o.Status,
		Changed:   o.Changed,
		Ignored:   o.Ignored,
		Resource:  task.IsResource() && !r.site.Silent,
		Custom:    task.Kind == playbook.CustomResource,
		Step:      r.site.Caller != nil,
		Predicted: r.env.Options.Check || r.decision.mode != executorv1.Mode_MODE_UNSPECIFIED,
		Guarded: task.Guards != nil || task.ChangedWhen != nil || task.Args.Has("creates") ||
			task.Args.Has("removes"),
		SkippedBy: secrets.Name(o.SkippedBy),
		Duration:  time.Since(r.notes.began),
	}
	if r.decision.delegate != r.site.Host && !r.notes.noLog {
		result.Delegate = secrets.Host(r.decision.delegate)
	}
	if part == event.Item {
		result.Label = r.render.label(r.notes.noLog)
	}
	for _, notified := range o.Notify {
		result.Notified = append(result.Notified, secrets.Name(notified.Name))
	}
	if r.notes.noLog {
		hidden := value.NewMap(2).Set("censored", value.Text(censored)).Set("changed", value.Bool(o.Changed))
		result.Values = secrets.Value(hidden)
	} else {
		r.describe(result)
	}
	r.env.Sink.Emit(result)
}

// describe adds what no_log hides.
func (r reporter) describe(result *event.Result) {
	o := r.notes.outcome
	d := &r.notes.details
	secrets := r.env.Secrets
	if entry := r.decision.task.Entry; entry != nil && entry.Speaks {
		result.Speaks = o.Status != event.Skipped && result.Part != event.Summary && !o.Effects.Quiet
	}
	if result.Speaks || o.Failed() || r.env.Options.Verbosity > 0 || r.env.Options.WantValues {
		result.Values = r.shownValues(result.Part)
	}
	if d.fault != nil {
		result.Explanation = secrets.Text(source.Explain(d.fault, secrets.Hide))
	}
	result.Changes = r.env.Texts(d.changes)
	result.Assumptions = r.env.Texts(d.assumptions)
	if result.Part != event.Summary {
		result.Paths = r.env.Texts(o.Paths)
	}
	for _, guard := range d.guards {
		result.Guards = append(result.Guards, event.Guard{
			Keyword: secrets.Name(guard.GetKeyword()),
			Test:    secrets.Text(guard.GetTest()),
			Output:  secrets.Text(guard.GetOutput()),
			Answer:  guard.GetAnswer(),
		})
	}
	for _, diff := range d.diffs {
		text := secrets.Diff(diff.GetBeforeHeader(), diff.GetAfterHeader(), string(diff.GetBefore()),
			string(diff.GetAfter()))
		if diff.GetOmitted() != "" {
			text = secrets.Textf("diff skipped: %s\n", diff.GetOmitted())
		}
		if !text.Empty() && o.Changed {
			result.Diffs = append(result.Diffs, text)
		}
	}
}

func (r reporter) shownValues(part event.Part) mask.Value {
	o := r.notes.outcome
	secrets := r.env.Secrets
	entry := r.decision.task.Entry
	RegisterPasswordsIn(secrets, o.Result)
	shown := o.Result.Clone()
	if entry != nil && !entry.Speaks { // These are shown in their own ways.
		shown.Delete("diff")
		shown.Delete("warnings")
	}
	// Lines are split again after masking, and each item has been shown by itself.
	for _, name := range []string{"failed", "skipped", "stdout_lines", "stderr_lines"} {
		shown.Delete(name)
	}
	switch {
	case part == event.Summary:
		shown.Delete("results")
	case entry != nil && entry.Terse && o.Status != event.Skipped:
		r.dropLoopVariables(shown)
	case r.notes.details.wholeCommand != "" && shown.Has("cmd"):
		shown.Set("cmd", value.Text(r.notes.details.wholeCommand))
	}
	if !shown.Has("stdout") && !shown.Has("stderr") {
		return secrets.Value(shown)
	}
	for _, name := range []string{"stdout", "stderr"} {
		if shown.Has(name) {
			shown.Set(name, value.Text(secrets.Hide(shown.Text(name))))
		}
	}
	addLines(shown)
	return secrets.Value(shown)
}

// dropLoopVariables leaves those that the task was asked to show, and the item beside an expression.
func (r reporter) dropLoopVariables(shown *value.Map) {
	expressions := r.decision.task.Expressions
	locals := r.render.locals
	for _, name := range append(locals.Names(), "changed") {
		asked := len(expressions) == 1 && expressions[0].Source() == name
		item := expressions != nil && name == locals.Text("ansible_loop_var")
		if !asked && !item {
			shown.Delete(name)
		}
	}
}

// Label names the loop's item for people.
func (r *Renderer) Label() mask.Text { return r.label(r.Hidden()) }

func (r *Renderer) label(noLog bool) mask.Text {
	secrets := r.env.Secrets
	if noLog {
		return secrets.Name("(censored due to no_log)")
	}
	label, _ := r.locals.Get(r.locals.Text("ansible_loop_var"))
	if written := r.site.Task.Loop.Label; written != nil {
		var err error
		label, err = r.Resolve(written)
		if err != nil {
			label = value.Text(value.String(written.Value))
		}
	}
	RegisterPasswordsIn(secrets, label)
	return secrets.Text(value.String(secrets.Value(label).Get()))
}

// Texts masks each of plain.
func (e *Env) Texts(plain []string) (masked []mask.Text) {
	for _, text := range plain {
		masked = append(masked, e.Secrets.Text(text))
	}
	return masked
}
