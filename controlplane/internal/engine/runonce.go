package engine

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// This file finds the run_once tasks that waves would run at another time, or decide otherwise, than a single pass.

// warnIfAheadOfHosts warns of a task that runs once, and that the playbook puts after work which later waves have yet to do.
func (ps *pass) warnIfAheadOfHosts(j *taskRun, first *playHost) {
	if ps.free || !ps.followed || first.caller != nil {
		return
	}
	if !j.shared && j.task.IsResource() && !j.task.NeverChanges() {
		ps.hostsHaveWorked = true
	}
	if j.shared && j.task.RunOnce != nil && ps.hostsHaveWorked {
		ps.run.env.Say(event.Warning, "%s: this runs once, now, before later waves have run the tasks ahead of it; "+
			"if it must follow them on every host, move it to a later play", j.task.Pos)
	}
}

// checkFirstHost refuses a change whose condition asks which host runs it, if waves have put another host first.
func (ps *pass) checkFirstHost(j *taskRun, runner *playHost) error {
	if !ps.changesOnce(j) || len(j.task.When) == 0 || ps.run.engine.RanOnce[keptName(j, task.Input{})] != nil {
		return nil
	}
	// A host that an earlier wave has taken through the play did not come to this task.
	mayCome := func(h *host) bool { return h == runner.host || !h.out() && h.lastPlay != ps.playRun.play }
	first := ps.batch.hosts[slices.IndexFunc(ps.batch.hosts, mayCome)]
	if first == runner.host {
		return nil
	}
	o := ps.run.outcomes.once(j.frame.ctx, ps.id(j, runner, ":first"), func() *task.Outcome {
		differs := ps.decidesOtherwise(j, runner, first)
		return &task.Outcome{Params: value.NewMap(1).Set("differs", value.Bool(differs))}
	})
	if o == nil || !o.Params.Bool("differs") {
		return nil
	}
	const message = "this runs once, and its condition gives another answer for %s, which has come to it first, " +
		"than for %s, which is first in the play"
	return source.Errorf(j.task.Pos, message, runner.host.name, first.name).
		WithHint("leave the host out of the condition and use delegate_to, or give the task a play of its own")
}

// decidesOtherwise lends the other host the runner's facts and results, since it has none of this play's yet.
func (ps *pass) decidesOtherwise(j *taskRun, runner *playHost, other *host) bool {
	standIn := &playHost{host: other, varsFiles: runner.varsFiles}
	asOther := task.NewRenderer(j.frame.ctx, ps.run.env, ps.site(j, standIn), runner.host.store, nil)
	theirs, theirsKnown := asOther.WouldRun()
	own, ownKnown := ps.renderer(j, runner, nil).WouldRun()
	return ownKnown && theirsKnown && own != theirs
}
