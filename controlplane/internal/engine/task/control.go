package task

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// This file evaluates the tasks that the walk carries out: includes, meta and custom resources.

func (a *Attempt) resolveInclude(args *value.Map) error {
	sources := a.env.Project.FindInclude(a.decision.task, args)
	if _, err := a.load(args, sources); err != nil {
		return err
	}
	o := a.notes.outcome
	o.Include = args
	o.Params = a.input.Locals
	o.Sources = sources
	o.Result = value.NewMap(3).Set("changed", value.Bool(false)).Set("include_args", args)
	if file, ok := args.Get("file"); ok {
		o.Result.Set("include", file)
		o.Result.Set("include_args", &value.Map{})
	}
	return nil
}

func (a *Attempt) load(args *value.Map, sources []project.Version) (*playbook.Fragment, error) {
	if a.site.Depth >= playbook.MaxNesting {
		return nil, fmt.Errorf(
			"includes and custom resources nest deeper than the limit of %d; one of them probably includes itself",
			playbook.MaxNesting)
	}
	return a.env.Project.LoadInclude(a.decision.task, args, sources)
}

func (a *Attempt) resolveMeta(c *caller, verb string) error {
	task := a.decision.task
	a.notes.outcome.Result = value.NewMap(1).Set("msg", value.Text(verb))
	switch {
	case verb == "end_role" && task.Role == nil:
		return errors.New("end_role stands outside any role")
	case verb == "flush_handlers" && task.Handler:
		return errors.New("a handler cannot flush handlers")
	case verb == "reset_connection" && !a.site.Probing:
		conn, err := c.connection()
		if err == nil && conn.target.Kind != transport.Local { // Local hosts share one executor.
			a.env.Calls.Nodes.Reset(conn.target)
		}
		return err
	}
	return nil
}

// explainSkippedMeta words the reason as Ansible does, since scripts look for it.
func (a *Attempt) explainSkippedMeta() {
	task := a.decision.task
	if task.Kind != playbook.Meta {
		return
	}
	verb := task.Args.Text("verb")
	reason := verb + " conditional evaluated to False"
	if verb == "end_host" {
		reason += ", continuing execution for " + a.site.Host
	}
	a.notes.outcome.Result.Set("skip_reason", value.Text(reason))
}

func (a *Attempt) runResource(ctx context.Context, args *value.Map) (action.Result, error) {
	steps, err := a.load(nil, nil)
	if err != nil {
		return action.Result{}, err
	}
	if err := a.sequence.NoteBegun(calls.Record{Delegate: a.decision.delegate}); err != nil {
		return action.Result{}, err
	}
	result, err := a.site.Walk.RunResource(ctx, a, steps, args)
	result.Changed = a.notes.changed
	if result.Failed {
		result.Values = a.notes.details.stepFailure
	}
	return result, err
}

// StepFailure says why a step of the custom resource has failed it.
func (a *Attempt) StepFailure() string { return a.notes.details.stepFailure.Text("msg") }

// AbsorbStep takes the outcome of a step inside a custom resource into that of its call.
func (a *Attempt) AbsorbStep(step *playbook.Task, o *Outcome, rescuable bool) {
	own := a.notes.outcome
	a.notes.changed = a.notes.changed || o.Changed
	own.Paths = append(own.Paths, o.Paths...)
	own.Unpredictable = own.Unpredictable || o.Unpredictable
	if o.Premature {
		own.Premature = true
		a.notes.refused = true
	}
	if !o.Failed() || o.Ignored || rescuable {
		return
	}
	failure := o.Result.Clone()
	if step.NoLog != nil && step.NoLog.Value != value.Bool(false) {
		failure = value.NewMap(1).Set("msg", value.Text(censored))
	}
	said := failure.Text("msg")
	if o.Status == event.Failed && !strings.HasPrefix(said, "the step ") {
		failure.Set("msg", value.Text(fmt.Sprintf("the step %q at %s failed: %s", step.Title(), step.Pos, said)))
	}
	a.notes.details.stepFailure = failure
}

// Variable returns one of the call's `vars` for the steps of its custom resource. It
// renders where the call is written, since new_resource means something else inside.
func (a *Attempt) Variable(name string) value.Value { return callerVariable{a.render, name} }

type callerVariable struct {
	render *Renderer
	name   string
}

func (callerVariable) Kind() value.Kind { return value.KindOpaque }

func (v callerVariable) Force() (value.Value, error) { return v.render.Context().Variable(v.name) }
