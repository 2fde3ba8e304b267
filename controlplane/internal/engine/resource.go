package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/transport"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// runResource converges a custom resource's steps in one pass, on a stand-in
// for the host: what they set stays inside, and they count as one.
func (t *turn) runResource(ctx context.Context, args *value.Map) (action.Result, error) {
	fragment, err := t.load(nil)
	if err != nil {
		return action.Result{}, err
	}
	outer := t.member
	inside := &member{
		host:   &host{name: outer.name, listed: outer.listed, inventory: outer.inventory, store: t.store.Overlay(), prediction: outer.prediction.clone()},
		within: t, varsFiles: outer.varsFiles, varsFilesSettled: true,
	}
	fr := t.job.frame.below(fmt.Sprintf("%d.%d", t.id.Item, t.id.Attempt))
	fr.ctx, fr.handlers, fr.depth, fr.rescuable = ctx, &handlerSet{}, fr.depth+1, false
	fr.params = fr.params.Clone().Update(t.locals).Set("new_resource", args)
	for name := range t.task.OwnVars.All() {
		fr.params.Set(name, callerVariable{t, name})
	}
	t.addHandlers(fragment.Handlers, fr)

	members := []*member{inside}
	t.steps(fragment.Steps, members, fr)
	t.flush(members, fr)

	for _, name := range fr.handlers.pendingNames(inside) {
		outer.owed = append(outer.owed, t.task.Action+" : "+name)
	}
	result := action.Result{Changed: t.detail.changed, Failed: inside.out()}
	switch failure := t.detail.innerFailure; {
	case inside.unreachable:
		return result, &transport.UnreachableError{Err: errors.New(failure.Text("msg"))}
	case inside.failed:
		result.Values = failure
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	}
	return result, nil
}

// absorb takes the outcome of a step inside a custom resource into the call's own.
func (t *turn) absorb(j *job, e ending) {
	whole := e.whole()
	t.detail.changed = t.detail.changed || whole.Changed
	t.outcome.Paths, t.outcome.Blind = append(t.outcome.Paths, whole.Paths...), t.outcome.Blind || whole.Blind
	if whole.failed() && !whole.Ignored && !j.frame.rescuable {
		failure := whole.Result.Clone()
		if j.task.NoLog != nil && j.task.NoLog.Value != value.Bool(false) {
			failure = value.NewMap(1).Set("msg", value.Text(censored))
		}
		if whole.Status == event.Failed && !strings.HasPrefix(failure.Text("msg"), "the step ") {
			failure.Set("msg", value.Text(fmt.Sprintf("the step %q at %s failed: %s", j.task.Title(), j.task.Pos, failure.Text("msg"))))
		}
		t.detail.innerFailure = failure
	}
}

// callerVariable is one of a call's `vars`. It renders where the call is written,
// since new_resource means something else inside.
type callerVariable struct {
	caller *turn
	name   string
}

func (callerVariable) Kind() value.Kind { return value.KindOpaque }

func (v callerVariable) Force() (value.Value, error) { return v.caller.context().Variable(v.name) }

func isUnreachable(err error) bool {
	_, down := errors.AsType[*transport.UnreachableError](err)
	return down
}
