package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// RunResource converges a custom resource's steps on a copy of the host, so that
// what they set stays inside, and they count as one task.
func (v *visit) RunResource(
	ctx context.Context, call *task.Attempt, steps *playbook.Fragment, args *value.Map,
) (action.Result, error) {
	ps := v.pass
	outer := v.member.host
	input := call.Input()
	inner := &host{
		name: outer.name, listed: outer.listed, inventory: outer.inventory,
		store: input.Store.Overlay(), prediction: outer.prediction.Clone(),
	}
	inside := &playHost{host: inner, caller: call, varsFiles: v.member.varsFiles, varsFilesSettled: true}

	fr := v.job.frame.below(fmt.Sprintf("%d.%d", input.ID.Item, input.ID.Attempt))
	fr.ctx = ctx
	fr.position = nil
	fr.handlers = &handlerSet{}
	fr.depth++
	fr.rescuable = false
	fr.params = fr.params.Clone().Update(input.Locals).Set("new_resource", args)
	for name := range v.job.task.OwnVars.All() {
		fr.params.Set(name, call.Variable(name))
	}
	ps.addHandlers(steps.Handlers, fr)

	members := []*playHost{inside}
	ps.steps(steps.Steps, members, fr)
	ps.flush(members, fr)

	for _, name := range fr.handlers.pendingNames(inside) {
		outer.neverRan = append(outer.neverRan, v.job.task.Action+" : "+name)
	}
	switch {
	case inner.unreachable.Load():
		return action.Result{}, &transport.UnreachableError{Err: errors.New(call.StepFailure())}
	case inner.failed.Load():
		return action.Result{Failed: true}, nil
	}
	return action.Result{}, context.Cause(ctx)
}
