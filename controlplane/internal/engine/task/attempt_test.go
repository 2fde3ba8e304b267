package task_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/enginetest"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/action"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// bench holds one task on the host a, and stands in for the walk and the journal.
type bench struct {
	rig     *enginetest.Rig
	env     *task.Env
	site    *task.Site
	earlier map[int]calls.Record
	slept   time.Duration
}

func newBench(t *testing.T, written string) *bench {
	t.Helper()
	site := "- {hosts: all, gather_facts: false, handlers: [{name: restart, note: x}], tasks: [" + written + "]}"
	b := &bench{rig: enginetest.New(t, map[string]string{"site.yml": site})}
	e := b.rig.Engine
	b.env = &task.Env{
		Jinja: e.Jinja, Secrets: e.Secrets, Inventory: e.Inventory, Project: e.Project, Sink: e.Sink,
		Calls: &calls.Layer{Nodes: e.Nodes, Journal: b},
	}
	b.site = &task.Site{Host: "a", Walk: b, Prediction: &task.Prediction{}}
	playbook.Walk(b.rig.Plan.Plays[0].Sections[1], func(found *playbook.Task) { b.site.Task = found })
	return b
}

func (b *bench) attempt(t *testing.T, number int) *task.Outcome {
	input := task.Input{ID: task.ID{Host: "a", Attempt: number}, Store: &vars.Store{}}
	return task.NewAttempt(t.Context(), b.env, b.site, input).Run()
}

func (b *bench) Scope(store *vars.Store, locals *value.Map) *vars.Scope {
	return &vars.Scope{Layers: []vars.Layer{locals, store.Layer(vars.Set)}}
}

func (b *bench) DelegateScope(string, *value.Map) *vars.Scope { return &vars.Scope{} }
func (b *bench) ReadHosts(string) error                       { return nil }
func (b *bench) ReadFiles(string, []string) error             { return nil }
func (b *bench) HasHandler(name string) bool                  { return name == "restart" }
func (b *bench) HandlerNames() []string                       { return []string{"restart"} }
func (b *bench) Announce() *event.Task                        { return &event.Task{} }

func (b *bench) RunResource(context.Context, *task.Attempt, *playbook.Fragment, *value.Map) (action.Result, error) {
	return action.Result{}, errors.ErrUnsupported
}

func (b *bench) Ask(context.Context, task.ID, string, bool) (string, bool, error) {
	return "", false, nil
}

func (b *bench) Sleep(_ context.Context, length time.Duration) error {
	b.slept += length
	return nil
}

func (b *bench) Calls(string) map[int]calls.Record                { return b.earlier }
func (b *bench) RecordCall(calls.Key, calls.Record) error         { return nil }
func (b *bench) RecordResult(calls.Key, *executorv1.Result) error { return nil }

// summary spells the parts of an outcome that the walk acts on.
func summary(o *task.Outcome) string {
	words := []string{o.Status.String()}
	for word, set := range map[string]bool{"again": o.Again, "ignored": o.Ignored} {
		if set {
			words = append(words, word)
		}
	}
	if o.Touched {
		words = append(words, "touched")
	}
	for _, notified := range o.Notify {
		words = append(words, notified.Name)
	}
	return strings.Join(words, " ")
}

func TestAnAttemptDecidesCallsAndJudges(t *testing.T) {
	for _, c := range []struct{ task, calls, outcome string }{
		{`{note: x, notify: restart}`, "a:x", "changed touched restart"},
		{`{note: x, when: false}`, "", "skipped"},
		{`{note: "{{ missing }}"}`, "", "failed"},
		{`{note: "{{ missing }}", when: missing is defined}`, "", "skipped"},
		{`{note: x, delegate_to: "{{ 'b' }}"}`, "b:x", "changed touched"},
		{`{note: x, notify: restart, changed_when: false}`, "a:x", "ok"},
		{`{note: x, register: r, failed_when: r.stdout == 'x'}`, "a:x", "failed touched"},
		{`{note: {text: x, fail: true}, changed_when: false}`, "a:x", "failed touched"},
		{`{note: {text: x, fail: true}, ignore_errors: true}`, "a:x", "failed ignored touched"},
		{`{note: x, register: r, until: r.stdout == 'y', notify: restart}`, "a:x", "changed again touched"},
		{`{note: x, notify: "{{ 'reload' }}"}`, "a:x", "failed touched"},
		{`{note: x, check_mode: true}`, "a:x", "changed"},
	} {
		b := newBench(t, c.task)
		if got := summary(b.attempt(t, 1)); got != c.outcome || b.rig.Notes() != c.calls {
			t.Errorf("%s called %q, and ended as %s", c.task, b.rig.Notes(), got)
		}
	}
}

func TestARetryWaitsAndTheLastOneFails(t *testing.T) {
	b := newBench(t, `{note: x, until: false, retries: 1, delay: 7}`)
	if got := summary(b.attempt(t, 2)); got != "failed touched" || b.slept != 7*time.Second {
		t.Errorf("it slept %s, and ended as %s", b.slept, got)
	}
}

func TestAHostThatCouldNotBeReachedIsNotTouched(t *testing.T) {
	b := newBench(t, `{note: x}`)
	b.rig.Away = func(string, bool) bool { return true }
	if o := b.attempt(t, 1); summary(o) != "unreachable" || o.Called {
		t.Errorf("got %+v", o)
	}
}

func TestAResumedAttemptDecidesNothingAgain(t *testing.T) {
	failed := &executorv1.Result{Failed: true, Changed: true}
	for _, written := range []string{
		`{note: x, when: false}`,
		`{note: x, when: missing}`,
		`{note: "{{ missing }}"}`,
		`{note: x, delegate_to: c}`,
	} {
		b := newBench(t, written)
		b.earlier = map[int]calls.Record{1: {Module: "note", Delegate: "b", Instance: "first", Result: failed}}
		o := b.attempt(t, 1)
		if summary(o) != "failed touched" || !o.Changed || o.Result.Has("msg") || b.rig.Notes() != "" {
			t.Errorf("%s called %q, and ended as %s: %v", written, b.rig.Notes(), summary(o), o.Result)
		}
	}
}

func TestAResumedCallGoesWhereItWentBefore(t *testing.T) {
	b := newBench(t, `{note: x, delegate_to: c}`)
	b.earlier = map[int]calls.Record{1: {Module: "note", Delegate: "b", Instance: "first"}}
	b.attempt(t, 1)
	if b.rig.Notes() != "b:x" {
		t.Errorf("it called %q", b.rig.Notes())
	}
}
