package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// detail is what a turn has to say beyond its outcome. It is shown, never stored.
type detail struct {
	began             time.Time
	changed, timedOut bool
	// refused is set when a failure is muster's own verdict, which failed_when and retries leave alone.
	refused     bool
	retriesLeft int

	warnings, changes, assumptions []string
	diffs                          []*executorv1.Diff
	guards                         []*executorv1.GuardReport
	// fault is a failure that has a place in the source.
	fault error
	// wholeCommand replaces the words of a command that has split a secret.
	wholeCommand string
	innerFailure *value.Map
}

// banner announces a task once. The first host names it, after its arguments
// have registered their secrets, and the other hosts wait for that.
type banner struct {
	first *member
	hosts int
	// ready closes when the first host has announced the task, or has finished without.
	ready     chan struct{}
	readyOnce sync.Once
	shownOnce sync.Once
	task      *event.Task
}

func (b *banner) init(members []*member) {
	b.first, b.hosts, b.ready = members[0], len(members), make(chan struct{})
}

func (b *banner) release(m *member) {
	if m == b.first {
		b.readyOnce.Do(func() { close(b.ready) })
	}
}

// quiet reports whether the turn's task goes unannounced.
func (t *turn) quiet() bool { return t.job.silent || t.job.frame.probing || t.member.within != nil }

func (t *turn) announce() *event.Task {
	b := &t.job.banner
	if t.member != b.first {
		<-b.ready
	}
	b.shownOnce.Do(func() {
		name := t.task.Title()
		if t.task.Name != nil && t.task.Name.Value.Kind() == value.KindOpaque {
			// Without the loop's variables: the name stands for all items.
			name = t.task.Qualify(t.newTurn(t.job, t.member).lenient(t.task.Name))
		} else if t.task.Name == nil && t.task.Kind == playbook.IncludeRole {
			name = t.task.Action + " : " + cmp.Or(t.task.Args.Text("name"), t.task.Args.Text("role"))
		}
		b.task = &event.Task{Name: t.Secrets.Text(name), Action: t.Secrets.Text(t.task.Action), Position: t.Secrets.Text(t.task.Pos.String()), Handler: t.task.Handler}
		if !t.quiet() {
			t.emit(event.TaskStart{Task: b.task, Hosts: b.hosts})
		}
	})
	b.release(t.member)
	return b.task
}

const censored = "the output has been hidden due to the fact that 'no_log: true' was specified for this result"

func (t *turn) report(o *Outcome, part event.Part) {
	task, host := t.announce(), t.Secrets.Text(t.member.name)
	included := t.task.Kind == playbook.IncludeTasks || t.task.Kind == playbook.IncludeRole
	if !t.job.frame.probing {
		for _, warning := range t.detail.warnings {
			t.say(event.Warning, "%s: %s", t.task.Pos, warning)
		}
	}
	switch {
	case t.job.frame.probing, t.job.silent && !o.failed() && t.Verbosity == 0, included && o.Status == event.OK:
		return
	case o.Again:
		t.emit(event.Retry{Task: task, Host: host, Left: t.detail.retriesLeft})
		return
	}
	result := &event.Result{
		Task: task, Part: part, Host: host, Status: o.Status, Changed: o.Changed, Ignored: o.Ignored,
		Resource: t.task.IsResource() && !t.job.silent, Custom: t.task.Kind == playbook.CustomResource, Step: t.member.within != nil,
		Predicted: t.Check || t.mode != executorv1.Mode_MODE_UNSPECIFIED, Guarded: t.task.Guards != nil || t.task.ChangedWhen != nil || t.task.Args.Has("creates") || t.task.Args.Has("removes"),
		SkippedBy: t.Secrets.Text(o.SkippedBy), Duration: time.Since(t.detail.began),
	}
	if t.delegate != t.member.name && !t.noLog {
		result.Delegate = t.Secrets.Text(t.delegate)
	}
	if part == event.Item {
		result.Label = t.label()
	}
	for _, notified := range o.Notify {
		result.Notified = append(result.Notified, t.Secrets.Text(notified.Name))
	}
	if t.noLog {
		result.Values = t.Secrets.Value(value.NewMap(2).Set("censored", value.Text(censored)).Set("changed", value.Bool(o.Changed)))
	} else {
		t.describe(o, result)
	}
	t.emit(result)
}

// describe adds what no_log hides.
func (t *turn) describe(o *Outcome, result *event.Result) {
	d := &t.detail
	result.Speaks = t.task.Entry != nil && t.task.Entry.Speaks && o.Status != event.Skipped && result.Part != event.Summary && !o.Effects.Quiet
	if result.Speaks || o.failed() || t.Verbosity > 0 || t.WantValues {
		result.Values = t.shownValues(o, result.Part)
	}
	if d.fault != nil {
		result.Explanation = t.Secrets.Text(source.Explain(d.fault, t.Secrets.Hide))
	}
	if result.Changes, result.Assumptions = t.texts(d.changes), t.texts(d.assumptions); result.Part != event.Summary {
		result.Paths = t.texts(o.Paths)
	}
	for _, guard := range d.guards {
		result.Guards = append(result.Guards, event.Guard{
			Keyword: t.Secrets.Text(guard.GetKeyword()), Test: t.Secrets.Text(guard.GetTest()), Output: t.Secrets.Text(guard.GetOutput()), Answer: guard.GetAnswer(),
		})
	}
	for _, diff := range d.diffs {
		text := t.Secrets.Diff(diff.GetBeforeHeader(), diff.GetAfterHeader(), string(diff.GetBefore()), string(diff.GetAfter()))
		if diff.GetOmitted() != "" {
			text = t.Secrets.Textf("diff skipped: %s\n", diff.GetOmitted())
		}
		if !text.Empty() && o.Changed {
			result.Diffs = append(result.Diffs, text)
		}
	}
}

func (t *turn) shownValues(o *Outcome, part event.Part) mask.Value {
	t.RegisterPasswordsIn(o.Result)
	shown := o.Result.Clone()
	// Lines are split again after masking, and each item has been shown by itself.
	for _, name := range []string{"failed", "skipped", "stdout_lines", "stderr_lines"} {
		shown.Delete(name)
	}
	switch {
	case part == event.Summary:
		shown.Delete("results")
	case t.task.Entry != nil && t.task.Entry.Name == "debug" && o.Status != event.Skipped:
		for _, name := range append(t.locals.Names(), "changed") {
			if !t.shows(name) && (t.task.Expressions == nil || name != t.locals.Text("ansible_loop_var")) {
				shown.Delete(name)
			}
		}
	case t.detail.wholeCommand != "" && shown.Has("cmd"):
		shown.Set("cmd", value.Text(t.detail.wholeCommand))
	}
	if !shown.Has("stdout") && !shown.Has("stderr") {
		return t.Secrets.Value(shown)
	}
	for _, name := range []string{"stdout", "stderr"} {
		if shown.Has(name) {
			shown.Set(name, value.Text(t.Secrets.Hide(shown.Text(name))))
		}
	}
	addLines(shown)
	return t.Secrets.Value(shown)
}

// shows reports whether name is the variable that a debug task was asked to show.
func (t *turn) shows(name string) bool {
	return len(t.task.Expressions) == 1 && t.task.Expressions[0].Source() == name
}

func (t *turn) label() mask.Text {
	if t.noLog {
		return t.Secrets.Text("(censored due to no_log)")
	}
	label, _ := t.locals.Get(t.locals.Text("ansible_loop_var"))
	if t.task.Loop.Label != nil {
		var err error
		if label, err = t.resolve(t.task.Loop.Label); err != nil {
			label = value.Text(value.String(t.task.Loop.Label.Value))
		}
	}
	t.RegisterPasswordsIn(label)
	return t.Secrets.Text(value.String(t.Secrets.Value(label).Get()))
}

func (r *run) texts(plain []string) (masked []mask.Text) {
	for _, text := range plain {
		masked = append(masked, r.Secrets.Text(text))
	}
	return masked
}

func (r *run) recap(interrupted bool, elapsed time.Duration) Verdict {
	verdict := Verdict{Interrupted: interrupted, Hosts: map[string]HostVerdict{}}
	recap := event.Recap{Predicted: r.Check, Interrupted: interrupted, Elapsed: elapsed}
	if r.stats.Len() > 0 {
		recap.Stats = r.Secrets.Value(&r.stats)
	}
	for _, name := range slices.Sorted(maps.Keys(r.hosts)) {
		h := r.hosts[name]
		verdict.Failed, verdict.Unreachable = verdict.Failed || h.failed, verdict.Unreachable || h.unreachable
		recap.Updated, recap.Resources = recap.Updated+h.updated, recap.Resources+h.resources
		if h.played {
			verdict.Hosts[name] = HostVerdict{Failed: h.failed, Unreachable: h.unreachable, Updated: h.updated, Owed: slices.Concat(h.inherited, h.debts)}
		}
		if h.counts != (event.Counts{}) {
			recap.Hosts = append(recap.Hosts, event.HostRecap{Host: r.Secrets.Text(name), Counts: h.counts, Owed: r.texts(h.owed)})
		}
	}
	verdict.Updated = recap.Updated
	r.emit(recap)
	return verdict
}
